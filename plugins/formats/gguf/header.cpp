#include "header.hpp"

#include <unordered_set>

#include "ferry/cursor.hpp"
#include "ferry/value_limit.hpp"
#include "format.hpp"
#include "ggml/tensor_types.hpp"

namespace ferry::gguf {
namespace {

constexpr std::uint64_t least_pair_bytes = 13;
constexpr std::uint64_t least_entry_bytes = 24;

std::uint64_t alignment_of(const Value& metadata) {
  const Value* given = metadata.find(alignment_key);
  if (given == nullptr) return default_alignment;
  if (!given->is(Value::Kind::unsigned_integer) || given->width != 32 || !std::has_single_bit(given->bits))
    malformed("metadata ", quote(alignment_key), " is not a u32 that is a power of two");
  return given->bits;
}

class Parser {
 public:
  Parser(const Source& file, const Session& session) : cursor_(file), session_(session) {}

  Header read() && {
    read_version();
    const std::uint64_t tensor_count = number(8, "the number of tensors");
    const std::uint64_t pair_count = number(8, "the number of metadata entries");
    // A count that the file has no room for is damage, and is reported as that.
    if (tensor_count <= cursor_.remaining() / least_entry_bytes)
      session_.check_limit(Limit::tensors, tensor_count, "the number of tensors");
    read_metadata(pair_count);
    expect(tensor_count, least_entry_bytes, "the table of tensors");
    for (std::uint64_t index = 0; index < tensor_count; ++index) header_.entries.push_back(entry());
    header_.alignment = alignment_of(header_.metadata);
    header_.data_start = cursor_.position() + padding_to(cursor_.position(), header_.alignment);
    return std::move(header_);
  }

 private:
  void read_version() {
    if (const std::string_view first = cursor_.read(magic.size(), "the signature"); first != magic) {
      throw Error(Errc::unknown_format,
                  "it is not GGUF, nor in any other known format; its first bytes are " + hex(first),
                  "the download may be damaged; fetch the file again");
    }
    // Only the version shows the byte order.
    auto version = cursor_.read_le<std::uint32_t>("the version");
    header_.is_big_endian = version != 0 && (version & 0xFFFFU) == 0;
    if (header_.is_big_endian) version = __builtin_bswap32(version);
    if (version >= oldest_version && version <= newest_version) return;
    throw Error(
        Errc::unsupported,
        concat("it is GGUF version ", version, ", and only ", oldest_version, " and ", newest_version, " can be read"),
        version < oldest_version ? "get a newer file of the model" : "look for a newer TensorFerry");
  }

  void read_metadata(std::uint64_t count) {
    expect(count, least_pair_bytes, "the metadata");
    count_values(2 * count);
    std::unordered_set<std::string> keys;
    for (std::uint64_t index = 0; index < count; ++index) {
      const std::string key{text("a metadata key")};
      if (!keys.insert(key).second) malformed("the metadata key ", quote(key), " appears twice");
      within([&] { return "metadata " + quote(key); }, [&] { header_.metadata.append(key, value(value_type(), 0)); });
    }
  }

  Entry entry() {
    Entry read{std::string{text("a tensor's name")}, {}, {}, 0};
    within_tensor(read.name, [&] {
      const std::uint64_t rank = number(4, "its rank");
      expect(rank, 8, "its shape");
      session_.check_limit(Limit::rank, rank, "its rank");
      read.shape.resize(rank);
      for (std::size_t axis = rank; axis-- > 0;) read.shape[axis] = number(8, "its shape");
      read.dtype = tensor_type();
      read.offset = number(8, "its offset");
      if (!ggml::has_whole_rows(read.dtype, read.shape)) {
        malformed("the rows of shape ", shape_text(read.shape), " do not fill whole ", read.dtype.name, " blocks of ",
                  read.dtype.block_elements);
      }
    });
    return read;
  }

  Dtype tensor_type() {
    const auto type_number = std::uint32_t(number(4, "its type"));
    if (const auto type = ggml::dtype_of(type_number)) return *type;
    throw Error(Errc::unsupported, concat("ggml type ", type_number, " is not known, so neither is its size"),
                "it may be withdrawn, new, or a fork's own; get the model in another quantisation");
  }

  ValueType value_type() {
    const std::uint64_t type = number(4, "its type");
    if (type >= value_types.size()) malformed("value type ", type, " is not known");
    return ValueType(type);
  }

  Value value(ValueType type, std::uint64_t depth) {
    if (type == ValueType::string) return Value::string(text("a string"));
    if (type == ValueType::array) return array(depth + 1);
    const ValueTypeInfo& info = info_of(type);
    const std::uint64_t bits = number(info.least_bytes, "a number");
    const auto width = std::uint16_t(8 * info.least_bytes);
    if (type == ValueType::boolean) return Value::boolean(bits != 0);
    if (type == ValueType::f32) return Value::real(std::bit_cast<float>(std::uint32_t(bits)), width);
    if (info.kind == Value::Kind::integer) return Value::integer(sign_extended(bits, info.least_bytes), width);
    return {info.kind, width, bits, {}, {}};
  }

  Value array(std::uint64_t depth) {
    session_.check_limit(Limit::depth, depth, "the depth of its arrays");
    const ValueType type = value_type();
    const std::uint64_t count = number(8, "an array's length");
    expect(count, info_of(type).least_bytes, "an array");
    count_values(count);
    Value list = Value::with_text(Value::Kind::list, count == 0 ? info_of(type).name : "");
    list.items.reserve(count);
    for (std::uint64_t index = 0; index < count; ++index) list.items.push_back(value(type, depth));
    return list;
  }

  std::string_view text(std::string_view what) {
    const std::uint64_t size = number(8, what);
    expect(size, 1, what);
    return cursor_.read(size, what);
  }

  std::uint64_t number(unsigned bytes, std::string_view what) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, cursor_.read(bytes, what).data(), bytes);
    return header_.is_big_endian ? __builtin_bswap64(bits) >> (64 - 8 * bytes) : bits;
  }

  /// Checks a count from the file, before anything is allocated for it.
  void expect(std::uint64_t count, std::uint64_t least_bytes_each, std::string_view what) const {
    const std::uint64_t size = checked_mul(count, least_bytes_each);
    if (size > cursor_.remaining()) cursor_.source().require(cursor_.position(), size, what);
    session_.check_limit(Limit::header_bytes, cursor_.position() + size, "the header's size");
  }

  // One byte of an array becomes a whole Value, so the size in the file is no bound on memory.
  void count_values(std::uint64_t count) {
    value_count_ += count;
    check_value_count(value_count_, cursor_.position(), session_.limit(Limit::objects),
                      "the number of metadata values");
    session_.check_limit(Limit::header_bytes, value_count_ * sizeof(Value), "the metadata's size in memory");
  }

  Cursor cursor_;
  const Session& session_;
  Header header_;
  std::uint64_t value_count_ = 0;
};

}  // namespace

Header read_header(const Source& file, const Session& session) { return Parser{file, session}.read(); }

}  // namespace ferry::gguf
