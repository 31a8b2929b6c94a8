#include "safetensors/sharding.hpp"

#include <unordered_map>

#include "common/json_reader.hpp"
#include "ferry/names.hpp"
#include "pieces/numbered_name.hpp"

namespace ferry::safetensors {

bool has_offset_above_zero(std::string_view json) {
  for (std::size_t at = json.find(offsets_key); at != std::string_view::npos;) {
    const std::size_t end = json.find(']', at);
    if (json.substr(at, end - at).find_first_of("123456789") != std::string_view::npos) return true;
    at = json.find(offsets_key, end);
  }
  return false;
}

std::optional<ShardName> ShardName::parse(std::string_view file_name) {
  const auto numbers = pieces::numbers_in(file_name, "shard-#-model-#-of-#.safetensors");
  if (!numbers || numbers->front() == 0) return std::nullopt;
  return ShardName{(*numbers)[0] - 1, (*numbers)[1], (*numbers)[2]};
}

std::string ShardName::text() const {
  return concat("shard-", five_digits(rank + 1), "-model-", five_digits(index), "-of-", five_digits(index_count),
                ".safetensors");
}

std::optional<Shape> naturals_of(const Value& list) {
  if (!list.is(Value::Kind::list)) return std::nullopt;
  Shape numbers;
  numbers.reserve(list.items.size());
  for (const Value& item : list.items) {
    if (!item.is(Value::Kind::integer) || item.as_integer() < 0) return std::nullopt;
    numbers.push_back(item.bits);
  }
  return numbers;
}

Origins::Origins(const Contents& contents, const Session& session) : origins_(contents.header().extents.size()) {
  const std::string* json = contents.find_metadata(sharding_key);
  if (json == nullptr) return;
  const Value info = within([] { return "metadata " + quote(sharding_key); },
                            [&] { return ferry::read_json(*json, session.limit(Limit::objects)); });
  std::unordered_map<std::string_view, const Value*> offsets_of{info.entry_count()};
  for (std::size_t at = 0; info.is(Value::Kind::dict) && at < info.entry_count(); ++at)
    offsets_of[info.key_at(at).text] = info.value_at(at).find(offsets_key);

  for (const Entry& entry : contents.header().entries) {
    const Value* offsets = offsets_of[entry.name];
    std::optional<Shape> origin = offsets == nullptr ? std::nullopt : naturals_of(*offsets);
    if (!origin || origin->size() != entry.rank) {
      malformed("tensor ", quote(entry.name), ": ", sharding_key, " does not say where its piece of shape ",
                shape_text(contents.header().shape_of(entry)), " starts");
    }
    if (entry.rank > 0) origin->back() = checked_mul(origin->back(), entry.dtype.block_elements);
    std::copy(origin->begin(), origin->end(), origins_.begin() + std::ptrdiff_t(entry.first_extent));
  }
}

}  // namespace ferry::safetensors
