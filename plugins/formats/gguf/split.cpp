#include "split.hpp"

#include "format.hpp"

namespace ferry::gguf {
namespace {

constexpr std::size_t digit_count = 5;

std::string padded(std::uint64_t number) {
  const std::string digits = std::to_string(number);
  return std::string(digit_count - std::min(digits.size(), digit_count), '0') + digits;
}

std::string ending_of(std::uint64_t index, std::uint64_t count) {
  return concat('-', padded(index + 1), "-of-", padded(count), ".gguf");
}

std::optional<std::uint64_t> natural_in(const Value& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is(Value::Kind::unsigned_integer) || (value->is(Value::Kind::integer) && value->as_integer() >= 0))
    return value->bits;
  malformed("metadata ", quote(key), " is not a natural number");
}

}  // namespace

std::optional<std::string> Split::name_of(std::uint64_t other_index, std::string_view own_name) const {
  const std::string ending = ending_of(index, count);
  if (!own_name.ends_with(ending)) return std::nullopt;
  return concat(own_name.substr(0, own_name.size() - ending.size()), ending_of(other_index, count));
}

Split split_of(const Value& metadata) {
  // Merging a split model leaves a count of 0 behind.
  const std::uint64_t count = natural_in(metadata, split_count_key).value_or(0);
  if (count <= 1) return {};
  const Split split{natural_in(metadata, split_index_key).value_or(0), count, natural_in(metadata, split_tensors_key)};
  if (split.index >= split.count) malformed("its metadata calls it ", split.text());
  return split;
}

bool is_named_as_part(std::string_view file_name) {
  constexpr std::string_view form = "-#####-of-#####.gguf";
  const auto fits = [](char wanted, char letter) {
    return wanted == '#' ? letter >= '0' && letter <= '9' : letter == wanted;
  };
  return file_name.size() >= form.size() && std::equal(form.rbegin(), form.rend(), file_name.rbegin(), fits) &&
         !file_name.ends_with(ending_of(0, 1));
}

}  // namespace ferry::gguf
