#include "documents.hpp"

#include <openssl/sha.h>
#include <zlib.h>

#include <numeric>

#include "ferry/json.hpp"
#include "ferry/source.hpp"

namespace ferry::fuzz {
namespace {

using Documents = std::vector<Document>;

template <class Number>
std::size_t number_at(std::string_view bytes, std::size_t offset) {
  return load_le<Number>(std::string{bytes.substr(offset, sizeof(Number))}.append(sizeof(Number), '\0').data());
}

template <class Number, class... Values>
std::string numbers(Values... values) {
  std::string bytes;
  (append_le(bytes, Number(values)), ...);
  return bytes;
}

std::string spliced(std::string whole, std::size_t offset, std::size_t size, std::string_view part) {
  return whole.replace(offset, size, part);
}

/// The header, and each string in it that is JSON itself, as `ferry.tree` is.
Documents in_safetensors(const std::string& file) {
  const std::string header = file.substr(8, number_at<std::uint64_t>(file, 0));
  const auto with_header = [data = file.substr(8 + header.size())](std::string_view text) {
    return concat(numbers<std::uint64_t>(text.size()), text, data);
  };
  Documents found{{"header", header, with_header}};
  for (std::size_t start = 0; (start = header.find("\"{", start + 1)) != std::string::npos;) {
    std::size_t end = start + 1;
    while (header.at(end) != '"') end += header[end] == '\\' ? 2 : 1;
    const std::size_t size = end + 1 - start;
    found.push_back({"json", parse_json(header.substr(start, size), 1).text, [=](std::string_view text) {
                       std::string quoted;
                       append_json_string(quoted, text);
                       return with_header(spliced(header, start, size, quoted));
                     }});
    start = end;
  }
  return found;
}

Documents in_npy(const std::string& file) {
  const std::size_t size = number_at<std::uint16_t>(file, 8);
  return {{"header", file.substr(10, size), [=](std::string_view text) {
             return spliced(file, 8, 2 + size, concat(numbers<std::uint16_t>(text.size()), text));
           }}};
}

using Records = std::vector<std::pair<std::string, std::string>>;

std::string inflated(std::string stored, std::size_t size) {
  std::string bytes(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(stored.data());
  stream.avail_in = uInt(stored.size());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = uInt(size);
  const bool is_whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
  inflateEnd(&stream);
  if (!is_whole) malformed("a record does not inflate");
  return bytes;
}

Records unzipped(const std::string& file) {
  const auto u16 = [&file](std::size_t offset) { return number_at<std::uint16_t>(file, offset); };
  const auto u32 = [&file](std::size_t offset) { return number_at<std::uint32_t>(file, offset); };
  Records records;
  for (std::size_t at = u32(file.rfind("PK\5\6") + 16); file.compare(at, 4, "PK\1\2") == 0;
       at += 46 + u16(at + 28) + u16(at + 30) + u16(at + 32)) {
    const std::size_t local = u32(at + 42);
    const std::string stored = file.substr(local + 30 + u16(local + 26) + u16(local + 28), u32(at + 20));
    records.emplace_back(file.substr(at + 46, u16(at + 28)),
                         u16(at + 10) == 0 ? stored : inflated(stored, u32(at + 24)));
  }
  return records;
}

/// Every CRC is 0, which stands for none.
std::string zipped(const Records& records) {
  std::string file;
  std::string directory;
  for (const auto& [name, bytes] : records) {
    const std::string fields = numbers<std::uint16_t>(20, 0, 0, 0, 0) +
                               numbers<std::uint32_t>(0, bytes.size(), bytes.size()) +
                               numbers<std::uint16_t>(name.size(), 0);
    directory += concat("PK\1\2", numbers<std::uint16_t>(20), fields, std::string(10, '\0'),
                        numbers<std::uint32_t>(file.size()), name);
    file += concat("PK\3\4", fields, name, bytes);
  }
  return concat(file, directory, "PK\5\6", numbers<std::uint16_t>(0, 0, records.size(), records.size()),
                numbers<std::uint32_t>(directory.size(), file.size()), numbers<std::uint16_t>(0));
}

Documents in_zip(const std::string& file) {
  const Records records = unzipped(file);
  Documents found;
  for (std::size_t at = 0; at < records.size(); ++at) {
    found.push_back({records[at].first, records[at].second, [=](std::string_view bytes) {
                       Records changed = records;
                       changed[at].second = bytes;
                       return zipped(changed);
                     }});
  }
  return found;
}

constexpr std::size_t tar_block = 512;

std::string octal(std::size_t value, std::size_t digits) {
  std::string text(digits, '0');
  for (; value != 0 && digits != 0; value /= 8) text[--digits] = char('0' + value % 8);
  return text;
}

std::string with_tar_checksum(std::string header) {
  header.resize(tar_block);
  header.replace(148, 8, 8, ' ');
  const auto add = [](std::size_t sum, char byte) { return sum + std::uint8_t(byte); };
  return header.replace(148, 7, octal(std::accumulate(header.begin(), header.end(), std::size_t{0}, add), 7));
}

/// Each member, and each member's header.
Documents in_tar(const std::string& file) {
  Documents found;
  for (std::size_t at = 0; file.at(at) != '\0';) {
    const std::string header = file.substr(at, tar_block);
    const std::size_t size = std::stoul(header.substr(124, 12), nullptr, 8);
    const std::size_t span = tar_block + size + padding_to(size, tar_block);
    found.push_back({"header", header, [=](std::string_view bytes) {
                       return spliced(file, at, tar_block, with_tar_checksum(std::string{bytes}));
                     }});
    found.push_back({"member", file.substr(at + tar_block, size), [=](std::string_view bytes) {
                       return spliced(file, at, span,
                                      concat(with_tar_checksum(spliced(header, 124, 11, octal(bytes.size(), 11))),
                                             bytes, std::string(padding_to(bytes.size(), tar_block), '\0')));
                     }});
    at += span;
  }
  return found;
}

/// The footer overlay, and TensorPlay's JSON texts, which an overlay replaces so that the payload stays where it is.
Documents in_mega(const std::string& file) {
  constexpr std::size_t trailer_bytes = 68;
  const std::string trailer = file.substr(file.size() - trailer_bytes);
  const auto field = [&trailer](std::size_t index) { return number_at<std::uint64_t>(trailer, 4 + 8 * index); };
  const bool has_overlay = trailer.starts_with("MGTF");
  const auto with_overlay = [base = has_overlay ? file.substr(0, field(3)) : file](std::string_view block) {
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    SHA256(reinterpret_cast<const unsigned char*>(block.data()), block.size(),
           reinterpret_cast<unsigned char*>(digest.data()));
    return concat(base, block, "MGTF", numbers<std::uint64_t>(1, base.size(), block.size(), base.size()), digest);
  };
  Documents found;
  if (has_overlay) found.push_back({"footer", file.substr(field(1), field(2)), with_overlay});
  for (const std::string_view key : {"tensorplay.layout", "tensorplay.tensor_devices", "tensorplay.tensor_checksums"}) {
    const std::size_t at = file.find(key);
    if (at == std::string::npos) continue;
    const std::string key_and_type = file.substr(at - 8, 8 + key.size() + 4);
    const std::size_t text_at = at + key.size() + 12;
    found.push_back(
        {"json", file.substr(text_at, number_at<std::uint64_t>(file, text_at - 8)), [=](std::string_view text) {
           return with_overlay(
               concat("MGTF", numbers<std::uint64_t>(1), key_and_type, numbers<std::uint64_t>(text.size()), text));
         }});
  }
  return found;
}

Documents parts_of(const std::string& name, const std::string& file) {
  if (name.ends_with(".safetensors")) return in_safetensors(file);
  if (name.ends_with(".tar")) return in_tar(file);
  if (name.ends_with(".mega")) return in_mega(file);
  if (file.starts_with("\x93NUMPY\1")) return in_npy(file);
  // A .distcp is many archives end to end, at offsets that its metadata records.
  if (file.starts_with("PK\3\4") && !name.ends_with(".distcp")) return in_zip(file);
  return {};
}

}  // namespace

std::vector<Document> documents_in(const std::string& name, const std::string& file) {
  Documents all{{name, file, [](std::string_view bytes) { return std::string{bytes}; }}};
  for (Document& part : parts_of(name, file)) {
    part.label = concat(name, '#', part.label);
    all.push_back(std::move(part));
  }
  return all;
}

}  // namespace ferry::fuzz
