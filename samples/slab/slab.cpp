// A format that is read and written. Numbers are little-endian, and a text is a u32 length and that many bytes.
//
//   "SLAB", u32 alignment
//   u32 count, then for each metadata entry: text key, text value
//   u32 count, then for each tensor: text name, text dtype, u32 rank, u64 extents, zeros up to the alignment, data
#include "ferry/plugin.hpp"

namespace {

constexpr std::string_view magic = "SLAB";

class Loader final : public ferry::TensorLoader {
 public:
  ferry::Match probe(const ferry::Input& input) const override {
    return input.head.starts_with(magic) ? ferry::Match::certain : ferry::Match::no;
  }

  // Says where the bytes are. The core reads them, when and if they are needed.
  void load(const ferry::Input& input, ferry::Catalog& catalog) const override {
    ferry::Cursor cursor{input.source};
    const auto read_text = [&](const char* what) {
      const auto size = cursor.read_le<std::uint32_t>(what);
      catalog.check_limit(ferry::Limit::header_bytes, size, what);
      return std::string{cursor.read(size, what)};
    };
    if (cursor.read(magic.size(), "the magic number") != magic) ferry::malformed("it does not start with SLAB");
    const auto alignment = cursor.read_le<std::uint32_t>("the alignment");
    if (alignment == 0) ferry::malformed("its alignment is 0");

    for (auto left = cursor.read_le<std::uint32_t>("the metadata count"); left > 0; --left) {
      const std::string key = read_text("a metadata key");
      catalog.set_metadata(key, ferry::Value::string(read_text("a metadata value")));
    }
    for (auto left = cursor.read_le<std::uint32_t>("the tensor count"); left > 0; --left) {
      const std::string name = read_text("a tensor's name");
      const std::string dtype_name = read_text("a dtype");
      const auto dtype = ferry::standard_dtype(dtype_name);
      if (!dtype) ferry::malformed("tensor ", ferry::quote(name), " has the unknown dtype ", ferry::quote(dtype_name));
      const auto rank = cursor.read_le<std::uint32_t>("a rank");
      catalog.check_limit(ferry::Limit::rank, rank, "a rank");
      ferry::Shape shape(rank);
      for (std::uint64_t& extent : shape) extent = cursor.read_le<std::uint64_t>("a shape");
      cursor.skip(ferry::padding_to(cursor.position(), alignment), "padding");
      catalog.add_dense(name, *dtype, shape, input.source, cursor.position());
      cursor.skip(ferry::byte_size(*dtype, shape), "a tensor's data");
    }
    if (cursor.remaining() > 0) ferry::malformed(cursor.remaining(), " bytes follow the last tensor");
  }
};

template <class Number>
void append_number(ferry::Output& file, std::uint64_t value) {
  if (Number(value) != value) throw ferry::Error(ferry::Errc::unsupported, "a text or a count is too large for slab");
  std::string bytes;
  ferry::append_le(bytes, Number(value));
  file.append(bytes);
}

void append_text(ferry::Output& file, std::string_view text) {
  append_number<std::uint32_t>(file, text.size());
  file.append(text);
}

class Writer final : public ferry::TensorWriter {
 public:
  // Says what goes where. The core then casts and copies the tensors in parallel, and publishes the file.
  void lay_out(ferry::Layout& layout) override {
    const std::uint64_t alignment = layout.number_option("slab-alignment", 64, 1, 1 << 20);
    const ferry::CheckpointView checkpoint = layout.checkpoint();
    ferry::Output file = layout.create_file();
    file.append(magic);
    append_number<std::uint32_t>(file, alignment);

    // The traits below promise strings only, so the core has already put all else into strings.
    const ferry::Value metadata = checkpoint.metadata();
    append_number<std::uint32_t>(file, metadata.entry_count());
    for (const ferry::Value& key_or_value : metadata.items) append_text(file, key_or_value.text);

    append_number<std::uint32_t>(file, checkpoint.size());
    for (std::size_t index = 0; index < checkpoint.size(); ++index) {
      const ferry::TensorInfo tensor = checkpoint.tensor(index);
      if (!ferry::standard_dtype(tensor.dtype.name)) {
        throw ferry::Error(ferry::Errc::unsupported, "slab has no dtype for tensor " + ferry::quote(tensor.name),
                           "dequantise it with --dtype");
      }
      append_text(file, tensor.name);
      append_text(file, tensor.dtype.name);
      append_number<std::uint32_t>(file, tensor.shape.size());
      for (const std::uint64_t extent : tensor.shape) append_number<std::uint64_t>(file, extent);
      file.append_zeros(ferry::padding_to(file.size(), alignment));
      file.append_tensor(index);
    }
  }
};

}  // namespace

FERRY_PLUGIN(plugin) {
  plugin.add_format<Loader, Writer>(
      {.name = "slab",
       .summary = "A sample format",
       .options = {{"slab-alignment", "BYTES", "Start each tensor on a multiple of this", FERRY_OPTION_WRITE}}},
      {.suffixes = ".slab", .traits = FERRY_HOLDS_METADATA});
}
