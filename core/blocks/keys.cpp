#include "blocks/keys.hpp"

#include <set>

#include "models/names.hpp"

namespace ferry::core {
namespace {

std::vector<std::string> usual_prefixes() { return {models::wrapper_prefixes.begin(), models::wrapper_prefixes.end()}; }

std::string_view prefix_of(std::string_view name, std::string_view key) {
  return name.substr(0, std::size_t(key.data() - name.data()));
}

}  // namespace

Keys::Keys(std::vector<std::string> names, const std::optional<std::vector<std::string>>& prefixes,
           const Context& context)
    : names_(std::move(names)), prefixes_(prefixes ? *prefixes : usual_prefixes()) {
  std::erase(prefixes_, "");
  for (std::size_t index = 0; index < names_.size(); ++index) {
    by_name_.emplace(names_[index], index);
    const auto [entry, is_new] = by_normalised_.emplace(keys_.emplace_back(normalised(names_[index])), index);
    if (!is_new) entry->second = FERRY_NO_TENSOR;
  }
  // Two names that meet mean two models, so each keeps its prefix on all its tensors and has blocks of its own.
  std::set<std::string_view> kept;
  for (std::size_t index = 0; index < names_.size(); ++index) {
    if (by_normalised_.at(keys_[index]) == FERRY_NO_TENSOR) kept.insert(prefix_of(names_[index], keys_[index]));
  }
  for (std::size_t index = 0; index < names_.size(); ++index) {
    if (!kept.contains(prefix_of(names_[index], keys_[index]))) continue;
    by_normalised_.at(keys_[index]) = FERRY_NO_TENSOR;
    keys_[index] = names_[index];
  }
  kept.erase("");
  if (kept.empty()) return;
  context.notice(FERRY_NOTICE_NOTE, concat("keys keep the prefix ", quote_some(kept, 4), ", since they would clash"));
}

std::string_view Keys::normalised(std::string_view name) const {
  std::string_view key = name;
  for (auto prefix = prefixes_.begin(); prefix != prefixes_.end();) {
    if (key.size() > prefix->size() && key.starts_with(*prefix)) {
      key.remove_prefix(prefix->size());
      prefix = prefixes_.begin();
    } else {
      ++prefix;
    }
  }
  return models::without_wrapper_suffix(prefix_of(name, key), key);
}

std::size_t Keys::find(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const auto found = by_normalised_.find(normalised(name));
  return found == by_normalised_.end() ? FERRY_NO_TENSOR : found->second;
}

}  // namespace ferry::core
