#include "common/json_reader.hpp"

#include "ferry/json.hpp"

namespace ferry {

Value read_json(std::string_view text, std::uint64_t most_values) { return parse_json(text, most_values); }

}  // namespace ferry
