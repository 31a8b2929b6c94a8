#include "zip/archive.hpp"

#include "ferry/cursor.hpp"
#include "zip/records.hpp"

namespace ferry::zip {
namespace {

// The longest comment, and room for bytes that were appended after it.
constexpr std::uint64_t tail_bytes = 128 << 10;
constexpr std::uint64_t likely_tail_bytes = 128;
constexpr std::uint64_t most_peeked_bytes = 256 << 20;
constexpr std::uint64_t deflate_best_ratio = 1032;
constexpr std::uint16_t encrypted_flag = 1;

template <class Number>
Number field(std::string_view record, std::size_t offset) {
  return load_le<Number>(record.data() + offset);
}

struct Directory {
  std::uint64_t count;
  std::uint64_t size;
  std::uint64_t offset;
};

/// Empty unless the end record at `offset` leads to a directory that ends right before it.
std::optional<Directory> directory_from_end(const Source& file, std::uint64_t offset) {
  const std::string end = file.read(offset, end_bytes);
  Directory directory{field<std::uint16_t>(end, 10), field<std::uint32_t>(end, 12), field<std::uint32_t>(end, 16)};
  if (const std::string locator = offset < locator_bytes ? "" : file.read(offset - locator_bytes, locator_bytes);
      locator.starts_with(locator_signature)) {
    const auto end64_offset = field<std::uint64_t>(locator, 8);
    if (end64_offset > offset || offset - end64_offset < end64_bytes) return std::nullopt;
    const std::string end64 = file.read(end64_offset, end64_bytes);
    if (!end64.starts_with(end64_signature)) return std::nullopt;
    directory = {field<std::uint64_t>(end64, 32), field<std::uint64_t>(end64, 40), field<std::uint64_t>(end64, 48)};
    offset = end64_offset;
  }
  // This is what tells the real record from one in a comment, a nested archive or tensor data.
  return directory.offset <= offset && directory.size == offset - directory.offset ? std::optional{directory}
                                                                                   : std::nullopt;
}

Directory find_directory(const Source& file) {
  for (const std::uint64_t wanted : {likely_tail_bytes, tail_bytes}) {
    const std::uint64_t start = file.size() - std::min(file.size(), wanted);
    const std::string tail = file.read(start, file.size() - start);
    for (std::size_t at = tail.size(); at > 0 && (at = tail.rfind(end_signature, at - 1)) != std::string::npos;) {
      if (tail.size() - at < end_bytes) continue;
      if (const auto directory = directory_from_end(file, start + at)) return *directory;
    }
  }
  throw Error(Errc::truncated,
              concat("truncated: the zip archive has no central directory at its end, after ", file.size(), " bytes"));
}

void apply_zip64(std::string_view extra, Entry& entry) {
  while (extra.size() >= 4) {
    std::string_view body = extra.substr(4, field<std::uint16_t>(extra, 2));
    const bool is_zip64 = field<std::uint16_t>(extra, 0) == zip64_field;
    extra.remove_prefix(4 + body.size());
    if (!is_zip64) continue;
    for (std::uint64_t* value : {&entry.size, &entry.stored_size, &entry.header_offset}) {
      if (*value != see_zip64) continue;
      if (body.size() < 8) malformed("record ", quote(entry.name), " has a short zip64 field");
      *value = field<std::uint64_t>(body, 0);
      body.remove_prefix(8);
    }
    return;
  }
}

Entry read_entry(Cursor& cursor) {
  constexpr std::string_view place = "the zip's central directory";
  const std::string header{cursor.read(central_header_bytes, place)};
  if (!header.starts_with(central_signature)) malformed(place, " is damaged");
  Entry entry{std::string{cursor.read(field<std::uint16_t>(header, 28), place)},
              field<std::uint16_t>(header, 8),
              field<std::uint16_t>(header, 10),
              field<std::uint32_t>(header, 16),
              field<std::uint32_t>(header, 20),
              field<std::uint32_t>(header, 24),
              field<std::uint32_t>(header, 42)};
  apply_zip64(cursor.read(field<std::uint16_t>(header, 30), place), entry);
  cursor.skip(field<std::uint16_t>(header, 32), place);
  return entry;
}

std::vector<Entry> read_entries(const Source& file, const Directory& directory) {
  Cursor cursor{file.window(directory.offset, directory.size)};
  std::vector<Entry> entries;
  entries.reserve(std::min(directory.count, directory.size / central_header_bytes));
  while (cursor.remaining() > 0) entries.push_back(read_entry(cursor));
  if (entries.size() != directory.count)
    malformed("the zip's central directory has ", entries.size(), " records, not ", directory.count);
  return entries;
}

}  // namespace

std::optional<std::string_view> first_name(std::string_view head) {
  if (!head.starts_with(local_signature)) return std::nullopt;
  return head.size() < local_header_bytes ? "" : head.substr(local_header_bytes, field<std::uint16_t>(head, 26));
}

Archive::Archive(Source file, const Session& session) : file_(file) {
  const Directory directory = find_directory(file);
  session.check_limit(Limit::header_bytes, directory.size, "the size of the zip's central directory");
  entries_ = read_entries(file, directory);
  // Opening a record reads its local header, which over a network would be one round trip after another.
  for (const Entry& entry : entries_) file.expect(entry.header_offset, local_header_bytes + entry.name.size());
}

std::vector<Entry> Archive::peek(const Source& file) try {
  const Directory directory = find_directory(file);
  return directory.size > most_peeked_bytes ? std::vector<Entry>{} : read_entries(file, directory);
} catch (const Error&) {
  return {};
}

Source Archive::open(const Entry& entry) const {
  const std::string label = "record " + quote(entry.name);
  if ((entry.flags & encrypted_flag) != 0 || (entry.method != method_stored && entry.method != method_deflate)) {
    throw Error(Errc::unsupported, concat(label, " is encrypted, or compressed by another method than deflate"),
                "unpack the archive and zip it again");
  }
  file_.require(entry.header_offset, local_header_bytes + entry.name.size(), label);
  const std::string header = file_.read(entry.header_offset, local_header_bytes + entry.name.size());
  // Nothing checks the directory, so a flipped bit in an offset must not lead to another record's bytes.
  if (!header.starts_with(local_signature) || field<std::uint16_t>(header, 26) != entry.name.size() ||
      !header.ends_with(entry.name)) {
    malformed(label, " is not where the central directory says");
  }
  const std::uint64_t start = entry.header_offset + header.size() + field<std::uint16_t>(header, 28);
  file_.require(start, entry.stored_size, label);

  const auto checksum = entry.crc == 0 ? std::nullopt : std::optional{Checksum::crc32(entry.crc, label)};
  const bool is_stored = entry.method == method_stored;
  if (is_stored ? entry.size != entry.stored_size : entry.size / deflate_best_ratio > entry.stored_size) {
    malformed(label, " cannot hold ", entry.size, " bytes in ", entry.stored_size);
  }
  if (is_stored) return file_.window(start, entry.size, checksum);
  return file_.window(start, entry.stored_size).decoded("deflate", entry.size).window(0, entry.size, checksum);
}

}  // namespace ferry::zip
