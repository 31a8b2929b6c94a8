#include "safetensors/contents.hpp"

namespace ferry::safetensors {
namespace {

std::string read_json(const Source& file, const Session& session) {
  file.require(0, length_bytes, "the header's length");
  const auto length = load_le<std::uint64_t>(file.read(0, length_bytes).data());
  file.require(length_bytes, length, "the header");
  session.check_limit(Limit::header_bytes, length, "the header's size");
  return file.read(length_bytes, length);
}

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

}  // namespace

bool starts_like_header(std::string_view head) {
  const std::size_t start = head.find_first_not_of(" \t\r\n", length_bytes);
  return start != std::string_view::npos && head[start] == '{';
}

Contents::Contents(Source file, const Session& session)
    : file_(file),
      json_(read_json(file, session)),
      header_(parse_header(json_, session)),
      data_size_(require_tiling(header_)) {
  const std::uint64_t present = file.size() - data_start();
  if (present <= data_size_) return;
  const std::string finding = concat(present - data_size_, " bytes follow the last tensor");
  if (session.option(trailing_bytes_option.name) != "ignore") {
    throw Error(Errc::malformed, finding, "if the file is otherwise sound, convert it with -i trailing-bytes=ignore");
  }
  session.warn(finding + ", and were ignored");
}

const std::string* Contents::find_metadata(std::string_view key) const {
  const auto found = std::find_if(header_.metadata.rbegin(), header_.metadata.rend(),
                                  [key](const auto& entry) { return entry.first == key; });
  return found == header_.metadata.rend() ? nullptr : &found->second;
}

void Contents::require_complete() const {
  const std::uint64_t present = file_.size() - data_start();
  if (data_size_ <= present) return;
  const auto cut = std::find_if(header_.entries.begin(), header_.entries.end(),
                                [&](const Entry& entry) { return entry.begin <= present && entry.end > present; });
  throw Error(Errc::truncated, concat("truncated inside tensor ", quote(cut->name), ": ", data_size_ - present, " of ",
                                      data_size_, " bytes of data are missing"));
}

}  // namespace ferry::safetensors
