#include "context/policy_chain.hpp"

namespace ferry::core {

std::uint32_t PolicyChain::ask_plugins(std::string_view module, std::string_view name) const {
  for (const Extension* extension : registry_.of_kind(ExtensionKind::policy)) {
    const auto policy = extension->bind<ferry_policy>();
    std::uint32_t verdict = FERRY_VERDICT_NONE;
    check(policy.judge(policy.self, to_c(module), to_c(name), &verdict));
    if (verdict > FERRY_VERDICT_CODE) {
      throw Error(Errc::plugin, concat("policy ", quote(extension->name), " gave the unknown verdict ", verdict));
    }
    if (verdict != FERRY_VERDICT_NONE) return verdict;
  }
  return FERRY_VERDICT_INERT;
}

std::uint32_t PolicyChain::judge(std::string_view module, std::string_view name) const {
  const std::uint32_t verdict = ask_plugins(module, name);
  if (verdict == FERRY_VERDICT_INERT && is_listed(concat(module, '.', name))) return FERRY_VERDICT_ALLOW;
  return verdict;
}

bool PolicyChain::is_denied(std::string_view dotted_name) const {
  const std::size_t dot = dotted_name.rfind('.');
  const std::uint32_t verdict = ask_plugins(dotted_name.substr(0, dot), dotted_name.substr(dot + 1));
  return verdict == FERRY_VERDICT_DENY || verdict == FERRY_VERDICT_CODE;
}

bool PolicyChain::is_listed(std::string_view dotted_name) const {
  const std::lock_guard lock{mutex_};
  return allowed_.contains(dotted_name);
}

// A policy that denies the name may have been added since it was allowed.
bool PolicyChain::user_allows(std::string_view dotted_name) const {
  return is_listed(dotted_name) && !is_denied(dotted_name);
}

void PolicyChain::allow(std::string_view dotted_name) {
  const std::size_t dot = dotted_name.rfind('.');
  if (dot == std::string_view::npos || dot == 0 || dot + 1 == dotted_name.size() ||
      printable(dotted_name) != dotted_name) {
    throw Error(Errc::invalid_argument, concat("cannot allow ", quote(dotted_name)), "spell it module.Name");
  }
  if (is_denied(dotted_name)) {
    throw Error(Errc::denied, concat("cannot allow ", quote(dotted_name), ": it is denied, because it can run code"));
  }
  const std::lock_guard lock{mutex_};
  allowed_.emplace(dotted_name);
}

void PolicyChain::disallow(std::string_view dotted_name) {
  const std::lock_guard lock{mutex_};
  if (const auto found = allowed_.find(dotted_name); found != allowed_.end()) allowed_.erase(found);
}

void PolicyChain::clear() {
  const std::lock_guard lock{mutex_};
  allowed_.clear();
}

std::vector<std::string> PolicyChain::allowed() const {
  const std::lock_guard lock{mutex_};
  std::vector<std::string> names;
  std::unique_copy(allowed_.begin(), allowed_.end(), std::back_inserter(names));
  return names;
}

}  // namespace ferry::core
