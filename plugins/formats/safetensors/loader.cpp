#include "loader.hpp"

#include "header.hpp"

namespace ferry::safetensors {
namespace {

/// Checks that the ranges leave no holes and share no bytes, and returns where they end.
std::uint64_t require_tiling(const Header& header) {
  std::vector<const Entry*> in_order;
  in_order.reserve(header.entries.size());
  for (const Entry& entry : header.entries) in_order.push_back(&entry);
  const auto lies_before = [](const Entry* one, const Entry* other) {
    return std::pair{one->begin, one->end} < std::pair{other->begin, other->end};
  };
  if (!std::is_sorted(in_order.begin(), in_order.end(), lies_before))
    std::sort(in_order.begin(), in_order.end(), lies_before);
  std::uint64_t position = 0;
  for (const Entry* entry : in_order) {
    within_tensor(entry->name, [&] {
      if (const std::uint64_t size = byte_size(entry->dtype, header.shape_of(*entry));
          size != entry->end - entry->begin) {
        malformed(entry->dtype.name, shape_text(header.shape_of(*entry)), " takes ", size, " bytes, but its range has ",
                  entry->end - entry->begin);
      }
      if (entry->begin == position) return;
      malformed("its data starts at ", entry->begin, ", not at ", position, ", which ",
                entry->begin < position ? "overlaps another tensor's" : "leaves a hole");
    });
    position = entry->end;
  }
  return position;
}

void require_size(const Header& header, std::uint64_t described, std::uint64_t present, const Session& session) {
  if (described > present) {
    const auto cut = std::find_if(header.entries.begin(), header.entries.end(),
                                  [&](const Entry& entry) { return entry.begin <= present && entry.end > present; });
    throw Error(Errc::truncated, concat("truncated inside tensor ", quote(cut->name), ": ", described - present, " of ",
                                        described, " bytes of data are missing"));
  }
  if (described == present) return;
  const std::string finding = concat(present - described, " bytes follow the last tensor");
  if (session.option("trailing-bytes") != "ignore") {
    throw Error(Errc::malformed, finding, "if the file is otherwise sound, convert it with -i trailing-bytes=ignore");
  }
  session.warn(finding + ", and were ignored");
}

}  // namespace

Match Loader::probe(const Input& input) const {
  const std::size_t start = input.head.find_first_not_of(" \t\r\n", length_bytes);
  if (start == std::string_view::npos || input.head[start] != '{') return Match::no;
  const auto length = load_le<std::uint64_t>(input.head.data());
  if (length < 2) return Match::no;
  if (length <= input.source.size() - length_bytes) return Match::certain;
  return length <= longest_header ? Match::likely : Match::no;
}

void Loader::load(const Input& input, Catalog& catalog) const {
  const Source& file = input.source;
  file.require(0, length_bytes, "the header's length");
  const auto length = load_le<std::uint64_t>(input.head.data());
  if (length > longest_header && probe(input) == Match::no) {
    throw Error(
        Errc::unknown_format,
        "it is not safetensors, nor in any other known format; its first bytes are " + hex(input.head.substr(0, 8)),
        "the download may be damaged; fetch the file again");
  }
  file.require(length_bytes, length, "the header");
  catalog.check_limit(Limit::header_bytes, length, "the header's size");
  const std::string json = file.read(length_bytes, length);
  const Header header = parse_header(json, catalog);

  const std::uint64_t data_start = length_bytes + length;
  require_size(header, require_tiling(header), file.size() - data_start, catalog);
  for (const auto& [key, value] : header.metadata) catalog.set_metadata(key, Value::string(value));
  for (const Entry& entry : header.entries) {
    catalog.add_chunk(catalog.add_tensor({entry.name, entry.dtype, header.shape_of(entry)}),
                      {file, data_start + entry.begin});
  }
}

}  // namespace ferry::safetensors
