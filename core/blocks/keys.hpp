// Names without their wrapper prefixes.
#pragma once

#include <unordered_map>

#include "context/context.hpp"

namespace ferry::core {

class Keys {
 public:
  /// The names must differ. Unset `prefixes` mean the usual ones.
  Keys(std::vector<std::string> names, const std::optional<std::vector<std::string>>& prefixes, const Context& context);
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;
  ~Keys() = default;

  std::size_t size() const { return keys_.size(); }
  std::string_view operator[](std::size_t index) const { return keys_[index]; }
  /// By name, by key, or by key under any prefixes. Or FERRY_NO_TENSOR.
  std::size_t find(std::string_view name) const;

 private:
  std::string_view normalised(std::string_view name) const;

  std::vector<std::string> names_;
  std::vector<std::string> prefixes_;
  std::vector<std::string_view> keys_;
  std::unordered_map<std::string_view, std::size_t> by_name_;
  std::unordered_map<std::string_view, std::size_t> by_normalised_;  // FERRY_NO_TENSOR where several have it.
};

}  // namespace ferry::core
