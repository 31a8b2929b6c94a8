#include "rank_name.hpp"

#include <charconv>

#include "ferry/text.hpp"

namespace ferry::dtensor {
namespace {

struct Number {
  std::size_t start;
  std::size_t stop;
  std::uint64_t value;
};

/// After the last `word`, with or without one separator.
std::optional<Number> number_after(std::string_view name, std::string_view word) {
  std::size_t start = lower_case(name).rfind(word);
  if (start == std::string::npos) return std::nullopt;
  start += word.size();
  if (name.find_first_of("_-.=", start) == start) ++start;
  std::uint64_t value = 0;
  const auto [end, failure] = std::from_chars(name.data() + start, name.data() + name.size(), value);
  if (failure != std::errc{}) return std::nullopt;
  return Number{start, std::size_t(end - name.data()), value};
}

}  // namespace

std::optional<RankName> RankName::of(std::string_view name) {
  const auto rank = number_after(name, "rank");
  if (!rank) return std::nullopt;
  const auto world = number_after(name, "world_size");
  return RankName{std::string{name.substr(0, rank->start)}, std::string{name.substr(rank->stop)},
                  name[rank->start] == '0' ? rank->stop - rank->start : 1, rank->value,
                  world ? std::optional{world->value} : std::nullopt};
}

std::string RankName::for_rank(std::uint64_t other) const {
  const std::string digits = std::to_string(other);
  return concat(before, std::string(least_digits - std::min(least_digits, digits.size()), '0'), digits, after);
}

}  // namespace ferry::dtensor
