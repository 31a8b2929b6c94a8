// The verdict on a pickle global: the policy plugins by priority, then what the user allowed.
#pragma once

#include <atomic>
#include <mutex>

#include "context/registry.hpp"

namespace ferry::core {

/// Thread-safe. Verdicts are FERRY_VERDICT_* constants.
class PolicyChain {
 public:
  explicit PolicyChain(const Registry& registry) : registry_(registry) {}

  std::uint32_t judge(std::string_view module, std::string_view name) const;
  bool user_allows(std::string_view dotted_name) const;

  void allow(std::string_view dotted_name);
  void disallow(std::string_view dotted_name);
  void clear();
  std::vector<std::string> allowed() const;

  std::atomic<bool> strict = false;

 private:
  std::uint32_t ask_plugins(std::string_view module, std::string_view name) const;
  bool is_denied(std::string_view dotted_name) const;
  bool is_listed(std::string_view dotted_name) const;

  const Registry& registry_;
  mutable std::mutex mutex_;
  std::multiset<std::string, std::less<>> allowed_;
};

}  // namespace ferry::core
