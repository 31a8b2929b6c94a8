#include "safetensors/compact_header.hpp"

namespace ferry::safetensors {
namespace {

constexpr std::string_view after_name = R"(:{"dtype":)";

class Scanner {
 public:
  Scanner(std::string_view text, Header& header, const Session& session)
      : rest_(text),
        header_(header),
        most_entries_(session.limit(Limit::tensors)),
        highest_rank_(session.limit(Limit::rank)) {}

  bool take_entries() {
    do {
      if (header_.entries.size() == most_entries_ || !take_entry(header_.entries.emplace_back())) return false;
    } while (take(","));
    return take("}") && rest_.find_first_not_of(' ') == std::string_view::npos;
  }

 private:
  bool take(std::string_view literal) {
    if (!rest_.starts_with(literal)) return false;
    rest_.remove_prefix(literal.size());
    return true;
  }

  bool take_string(std::string_view& text) {
    if (!take("\"")) return false;
    const auto is_special = [](char byte) { return byte == '"' || byte == '\\' || std::uint8_t(byte) < ' '; };
    text = {rest_.begin(), std::find_if(rest_.begin(), rest_.end(), is_special)};
    rest_.remove_prefix(text.size());
    return take("\"") && is_utf8(text);
  }

  bool take_number(std::uint64_t& number) {
    const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    const auto length = std::size_t(end - rest_.data());
    if (failure != std::errc{} || (length > 1 && rest_.front() == '0')) return false;
    rest_.remove_prefix(length);
    return true;
  }

  bool take_dtype(Dtype& type) {
    std::string_view name;
    const auto known = take_string(name) ? standard_dtype(name) : std::nullopt;
    if (known) type = *known;
    return known && is_supported(type);
  }

  bool take_shape(Entry& entry) {
    entry.first_extent = header_.extents.size();
    if (take("]")) return true;
    do {
      if (++entry.rank > highest_rank_ || !take_number(header_.extents.emplace_back())) return false;
    } while (take(","));
    return take("]");
  }

  bool take_entry(Entry& entry) {
    return take_string(entry.name) && entry.name != metadata_key && take(after_name) && take_dtype(entry.dtype) &&
           take(R"(,"shape":[)") && take_shape(entry) && take(R"(,"data_offsets":[)") && take_number(entry.begin) &&
           take(",") && take_number(entry.end) && take("]}") && entry.begin <= entry.end;
  }

  std::string_view rest_;
  Header& header_;
  std::uint64_t most_entries_;
  std::uint64_t highest_rank_;
};

}  // namespace

std::optional<std::string_view> take_compact_entries(std::string_view json, Header& header, const Session& session) {
  const std::size_t name_end = json.find(after_name);
  const std::size_t start =
      name_end == std::string_view::npos || name_end < 2 ? std::string_view::npos : json.rfind('"', name_end - 2);
  if (start == std::string_view::npos) return std::nullopt;
  std::string_view before = json.substr(0, start);
  if (before != "{" && !before.ends_with("},")) return std::nullopt;
  if (before != "{") before.remove_suffix(1);
  return Scanner{json.substr(start), header, session}.take_entries() ? std::optional{before} : std::nullopt;
}

}  // namespace ferry::safetensors
