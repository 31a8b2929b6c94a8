#include "zip/builder.hpp"

#include <zlib.h>

#include "zip/records.hpp"

namespace ferry::zip {
namespace {

constexpr std::uint16_t plain_version = 20;
constexpr std::uint16_t zip64_version = 45;
constexpr std::uint16_t utf8_flag = 0x800;
// 1 January 1980, the earliest there is, so that equal input gives equal files.
constexpr std::uint16_t fixed_date = 0x21;
constexpr std::uint64_t crc_offset_in_header = 14;
constexpr std::uint64_t field_header_bytes = 4;
constexpr std::uint64_t most_padding_in_header = 60'000;

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (append_le(bytes, numbers), ...);
  return bytes;
}

std::uint32_t narrowed(std::uint64_t value) { return std::uint32_t(std::min<std::uint64_t>(value, see_zip64)); }

/// Holds those values that do not fit their own fields.
std::string zip64_extra(std::initializer_list<std::uint64_t> values) {
  std::string body;
  for (const std::uint64_t value : values) {
    if (value >= see_zip64) append_le(body, value);
  }
  return body.empty() ? body : packed(zip64_field, std::uint16_t(body.size())) + body;
}

/// The part that local and central headers share.
std::string common_fields(std::string_view name, std::uint32_t crc, std::uint64_t size, bool is_zip64,
                          std::size_t extra_size) {
  return packed(is_zip64 ? zip64_version : plain_version, utf8_flag, method_stored, std::uint16_t{0}, fixed_date, crc,
                narrowed(size), narrowed(size), std::uint16_t(name.size()), std::uint16_t(extra_size));
}

std::string end_records(std::uint64_t count, std::uint64_t size, std::uint64_t offset) {
  const auto few = std::uint16_t(std::min<std::uint64_t>(count, UINT16_MAX));
  constexpr std::uint32_t first_disk = 0;
  constexpr std::uint32_t disk_count = 1;
  return concat(
      end64_signature,
      packed(end64_bytes - 12, zip64_version, zip64_version, first_disk, first_disk, count, count, size, offset),
      locator_signature, packed(first_disk, offset + size, disk_count), end_signature,
      packed(first_disk, few, few, narrowed(size), narrowed(offset), std::uint16_t{0}));
}

}  // namespace

Builder::Record& Builder::start_record(std::string name, std::uint64_t size, std::string_view first_bytes) {
  if (name.size() > UINT16_MAX) throw Error(Errc::unsupported, "a zip archive cannot store the name " + quote(name));
  const auto crc = with_crc_ ? crc32_z(0, reinterpret_cast<const Bytef*>(first_bytes.data()), first_bytes.size()) : 0;
  std::string extra = zip64_extra({size, size});
  const bool is_zip64 = !extra.empty();
  const std::uint64_t header_size = local_header_bytes + name.size() + extra.size();
  if (padding_to(file_.size() + header_size, alignment_) != 0) {
    // Padding goes into an extra field, as torch's does. What would not fit there goes between the records,
    // except before the first, by which the archive is recognised.
    std::uint64_t padding = padding_to(file_.size() + header_size + field_header_bytes, alignment_);
    if (padding > most_padding_in_header) file_.append_zeros(records_.empty() ? 0 : padding);
    if (padding > most_padding_in_header) padding = 0;
    extra += concat("FB", packed(std::uint16_t(padding)), std::string(padding, 'Z'));
  }
  Record& record = records_.emplace_back(Record{std::move(name), size, std::uint32_t(crc), file_.size() - start_});
  file_.append(concat(local_signature, common_fields(record.name, record.crc, size, is_zip64, extra.size()),
                      record.name, extra, first_bytes));
  return record;
}

void Builder::add_bytes(std::string name, std::string_view bytes) {
  start_record(std::move(name), bytes.size(), bytes);
}

void Builder::add_tensor(std::string name, std::size_t tensor, std::uint64_t byte_size, std::string_view prefix) {
  add_piece(std::move(name), {tensor, {}, {}}, byte_size, prefix);
}

void Builder::add_piece(std::string name, const Piece& piece, std::uint64_t byte_size, std::string_view prefix) {
  Record& record = start_record(std::move(name), prefix.size() + byte_size, prefix);
  const std::size_t extent = file_.append_tensor(
      piece.tensor, {.checksum = with_crc_ ? "crc32" : nullptr, .origin = piece.origin, .extent = piece.extent});
  if (with_crc_) record.extent = extent;
}

std::string Builder::directory_at(std::uint64_t file_offset) const {
  std::string directory;
  for (const Record& record : records_) {
    const std::string extra = zip64_extra({record.size, record.size, record.header_offset});
    const std::string no_comment_disk_or_attributes(10, '\0');
    directory += concat(central_signature, packed(zip64_version),
                        common_fields(record.name, record.crc, record.size, !extra.empty(), extra.size()),
                        no_comment_disk_or_attributes, packed(narrowed(record.header_offset)), record.name, extra);
  }
  return directory + end_records(records_.size(), directory.size(), file_offset - start_);
}

void Builder::fill_in_crcs() {
  for (Record& record : records_) {
    if (!record.extent) continue;
    const Extent extent = file_.extent(*record.extent);
    record.crc = std::uint32_t(
        crc32_combine64(record.crc, load_le<std::uint32_t>(extent.checksum.data()), z_off64_t(extent.size)));
    file_.patch(start_ + record.header_offset + crc_offset_in_header, packed(record.crc));
  }
}

void Builder::finish() {
  fill_in_crcs();
  file_.append(directory_at(file_.size()));
}

void Series::add(Builder archive) {
  const std::uint64_t directory_offset = archive.file_.size();
  archive.file_.append_zeros(archive.directory_at(directory_offset).size());
  std::optional<std::size_t> first_extent;
  for (Builder::Record& record : archive.records_) {
    if (!first_extent) first_extent = record.extent;
    if (record.extent) *record.extent -= first_extent.value_or(0);
  }
  archives_.push_back({archive.file_, archive.start_, directory_offset, first_extent.value_or(0),
                       &*record_lists_.insert(std::move(archive.records_)).first});
}

void Series::finish() {
  for (Archive& kept : archives_) {
    Builder archive{kept.file, 1, true};
    archive.start_ = kept.start;
    archive.records_ = *kept.records;
    for (Builder::Record& record : archive.records_) {
      if (record.extent) *record.extent += kept.first_extent;
    }
    archive.fill_in_crcs();
    kept.file.patch(kept.directory_offset, archive.directory_at(kept.directory_offset));
  }
}

}  // namespace ferry::zip
