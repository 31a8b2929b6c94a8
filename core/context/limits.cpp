#include "context/limits.hpp"

#include "ferry/spelling.hpp"
#include "ferry/value.hpp"

namespace ferry::core {
namespace {

struct Definition {
  std::string_view name;
  std::uint64_t preset;
  std::uint64_t highest;
};

// In the order of the FERRY_LIMIT_* constants. Depth and rank bound recursion, so they have a ceiling.
constexpr std::array<Definition, 6> definitions{{
    {"header-bytes", 256 << 20, UINT64_MAX},
    {"tensors", 4'000'000, UINT64_MAX},
    {"rank", 64, 256},
    {"depth", 100, deepest_value / 4},
    {"objects", 2'500'000, UINT32_MAX / 2},
    {"expansion", 1100, UINT64_MAX},
}};

constexpr std::uint64_t free_expansion_bytes = 1 << 30;

}  // namespace

Limits::Limits() {
  for (std::size_t which = 0; which < values_.size(); ++which) values_.at(which) = definitions.at(which).preset;
}

std::uint64_t Limits::get(std::uint32_t which) const { return which < values_.size() ? values_.at(which) : UINT64_MAX; }

void Limits::set(std::string_view name, std::uint64_t value) {
  std::vector<std::string> names;
  for (const Definition& definition : definitions) {
    if (definition.name == name) {
      if (value > definition.highest) {
        throw Error(Errc::invalid_argument, concat("the limit ", quote(name), " cannot be above ", definition.highest));
      }
      values_.at(names.size()) = value;
      return;
    }
    names.emplace_back(definition.name);
  }
  throw Error(Errc::invalid_argument, "there is no limit " + quote(name), choice_hint(name, names));
}

void Limits::check(std::uint32_t which, std::uint64_t amount, std::string_view what) const {
  if (amount <= get(which)) return;
  throw Error(Errc::limit, concat(what, " is ", amount, ", above the limit of ", get(which)),
              concat("if you trust the file, raise it with --limit ", definitions.at(which).name, "=N"));
}

void Limits::check_expansion(std::uint64_t tensor_bytes, std::uint64_t input_bytes) const {
  if (tensor_bytes <= free_expansion_bytes) return;
  check(FERRY_LIMIT_EXPANSION, (tensor_bytes - free_expansion_bytes) / std::max<std::uint64_t>(input_bytes, 1),
        concat("the expansion from ", input_bytes, " stored bytes to ", tensor_bytes, " bytes of tensors"));
}

}  // namespace ferry::core
