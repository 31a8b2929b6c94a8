#include "tar.hpp"

#include "ferry/cursor.hpp"

namespace ferry::tar {
namespace {

constexpr std::uint64_t block_bytes = 512;
constexpr std::size_t size_offset = 124;
constexpr std::size_t checksum_offset = 148;
constexpr std::size_t type_offset = 156;
constexpr std::size_t magic_offset = 257;
constexpr std::size_t prefix_offset = 345;

std::string_view up_to_nul(std::string_view field) { return field.substr(0, field.find('\0')); }

std::uint64_t digits(std::string_view text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find(' '));
  if (text.empty()) return 0;
  if (const auto value = parse_number<std::uint64_t>(text, base)) return *value;
  malformed("a tar header has the invalid number ", quote(text));
}

/// Octal, or big-endian after a first byte of 0x80.
std::uint64_t number(std::string_view field) {
  if (field.front() != '\x80') return digits(up_to_nul(field), 8);
  std::uint64_t value = 0;
  for (const char byte : field.substr(1)) value = checked_mul(value, 256) + std::uint8_t(byte);
  return value;
}

void require_checksum(std::string header) {
  const std::uint64_t expected = number(header.substr(checksum_offset, 8));
  header.replace(checksum_offset, 8, 8, ' ');
  std::uint64_t sum = 0;
  for (const char byte : header) sum += std::uint8_t(byte);
  if (sum != expected)
    throw Error(Errc::checksum, "a tar header fails its checksum", "the file is damaged; fetch it again");
}

/// A PAX header's records are "<length> <key>=<value>\n", and override the next member's fields.
std::map<std::string, std::string> pax_fields(std::string_view records) {
  std::map<std::string, std::string> fields;
  while (!records.empty()) {
    const std::size_t space = records.find(' ');
    const std::size_t equals = records.find('=');
    const std::uint64_t length = digits(records.substr(0, space), 10);
    if (space >= equals || equals >= length || length - equals < 2 || length > records.size())
      malformed("a tar header has an invalid PAX record");
    fields[std::string{records.substr(space + 1, equals - space - 1)}] =
        records.substr(equals + 1, length - equals - 2);
    records.remove_prefix(length);
  }
  return fields;
}

}  // namespace

bool has_magic(std::string_view head) {
  return head.size() >= block_bytes && head.substr(magic_offset).starts_with("ustar");
}

std::map<std::string, Source> read_members(const Source& archive, const Session& session) {
  std::map<std::string, Source> members;
  std::map<std::string, std::string> pax;
  for (Cursor cursor{archive}; cursor.remaining() > 0;) {
    const std::string block{cursor.read(block_bytes, "a tar header")};
    const std::string_view header = block;
    if (header.find_first_not_of('\0') == std::string_view::npos) break;
    require_checksum(block);
    const std::string_view prefix = up_to_nul(header.substr(prefix_offset, 155));
    const std::string name = pax.contains("path")
                                 ? pax["path"]
                                 : concat(prefix, prefix.empty() ? "" : "/", up_to_nul(header.substr(0, 100)));
    const std::uint64_t size = pax.contains("size") ? digits(pax["size"], 10) : number(header.substr(size_offset, 12));
    const std::uint64_t start = cursor.position();
    cursor.skip(size, "tar member " + quote(name));
    cursor.skip(std::min(padding_to(size, block_bytes), cursor.remaining()), "padding");

    pax.clear();
    if (header[type_offset] == 'x') {
      session.check_limit(Limit::header_bytes, size, "the size of a tar header");
      pax = pax_fields(archive.read(start, size));
    } else if (header[type_offset] != '0' && header[type_offset] != '\0') {
      // Links and long names could make Python's reader see other members than this one does.
      if (header[type_offset] != '5')
        throw Error(Errc::unsupported, concat("tar member ", quote(name), " is not a plain file"),
                    "if a checkpoint is inside, unpack it first");
    } else if (!members.emplace(name, archive.window(start, size)).second) {
      malformed("the archive has two members called ", quote(name));
    }
    session.check_limit(Limit::objects, members.size(), "the number of tar members");
  }
  return members;
}

}  // namespace ferry::tar
