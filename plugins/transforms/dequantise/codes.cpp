#include "codes.hpp"

#include "fp8_codes.hpp"
#include "rows.hpp"

namespace ferry::dequantise {
namespace {

class FieldReader final : public Tiled {
 public:
  FieldReader(Source bytes, std::uint64_t row_bytes, std::uint64_t columns, Fields fields, const Kernels& kernels)
      : bytes_(bytes), row_bytes_(row_bytes), columns_(columns), fields_(std::move(fields)), kernels_(kernels) {
    // Rows with no padding between them are one long row.
    if (row_bytes * 8 == columns * fields_.bits) columns_ = bytes.size() * 8 / fields_.bits;
  }

  std::vector<Source> inputs() const override {
    return fields_.stored_table ? std::vector{bytes_, fields_.stored_table} : std::vector{bytes_};
  }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    const std::uint64_t begin = bit_of(tile.first) / 8;
    const std::uint64_t end = (bit_of(tile.first + tile.count - 1) + fields_.bits + 7) / 8;
    // A field is cut out of two bytes, of which the last may lie beyond.
    std::vector<std::uint8_t> bytes(end - begin + 1);
    bytes_.read(begin, bytes.data(), end - begin);
    const Table table = make_table();
    for (std::span<float> rest = as_span<float>(out); !rest.empty();) {
      const std::uint64_t element = tile.first + tile.count - rest.size();
      const std::size_t count = std::min<std::uint64_t>(rest.size(), columns_ - element % columns_);
      expand(bytes.data(), bit_of(element) - 8 * begin, table, rest.first(count));
      rest = rest.subspan(count);
    }
  }

 private:
  using Table = std::array<float, 256>;

  std::uint64_t bit_of(std::uint64_t element) const {
    return element / columns_ * row_bytes_ * 8 + element % columns_ * fields_.bits;
  }
  int flip() const { return fields_.is_signed ? 0x80 : 0; }
  int offset() const { return fields_.offset + flip(); }

  Table make_table() const {
    Table table{};
    for (int field = 0; field < 1 << fields_.bits; ++field) table[field] = float((field ^ flip()) - offset());
    std::copy(fields_.table.begin(), fields_.table.end(), table.begin());
    if (fields_.stored_table) fields_.stored_table.read(0, table.data(), sizeof(float) << fields_.bits);
    return table;
  }

  void expand(const std::uint8_t* bytes, std::uint64_t bit, const Table& table, std::span<float> out) const {
    const unsigned bits = fields_.bits;
    if (bits == 8 && fields_.table.empty() && !fields_.stored_table)
      return kernels_.widen_bytes(bytes + bit / 8, out.size(), flip(), offset(), out.data());
    for (std::size_t at = 0; at < out.size();) {
      if (const std::size_t words = (out.size() - at) / 8; bits == 4 && bit % 8 == 0 && words > 0) {
        NibbleTable nibbles{};
        std::copy_n(table.begin(), nibbles.size(), nibbles.begin());
        kernels_.expand_nibbles(bytes + bit / 8, words, fields_.is_high_first, nibbles, &out[at]);
        at += 8 * words;
        bit += 32 * words;
        continue;
      }
      const unsigned shift = bit % 8 ^ (fields_.is_high_first ? 4U : 0U);
      out[at++] = table[load_le<std::uint16_t>(bytes + bit / 8) >> shift & ((1U << bits) - 1)];
      bit += bits;
    }
  }

  Source bytes_;
  std::uint64_t row_bytes_;
  std::uint64_t columns_;
  Fields fields_;
  Kernels kernels_;
};

class NibbleRowReader final : public Tiled {
 public:
  NibbleRowReader(Source words, std::uint64_t columns, const NibbleOrder& order, const NibbleTable& table,
                  const Kernels& kernels)
      : words_(words), columns_(columns), order_(order), table_(table), kernels_(kernels) {}

  std::vector<Source> inputs() const override { return {words_}; }

  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    HeldRow<std::uint32_t> words{words_, std::min<std::uint64_t>(columns_, tile.count)};
    for_each_row(tile, columns_, as_span<float>(out),
                 [&](std::uint64_t row, std::uint64_t column, std::span<float> values) {
                   words.move_to(row / 8 * columns_ + column, values.size());
                   kernels_.pick_nibbles(words.data(), values.size(), 4 * order_[row % 8], table_, values.data());
                 });
  }

 private:
  Source words_;
  std::uint64_t columns_;
  NibbleOrder order_;
  NibbleTable table_;
  Kernels kernels_;
};

class Fp8Reader final : public Tiled {
 public:
  Fp8Reader(Source codes, const Dtype& type) : codes_(codes), expand_(expander_for(type)) {}

  TileSizes sizes() const override { return {.scratch_bytes = 1}; }
  std::vector<Source> inputs() const override { return {codes_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> scratch) const override {
    codes_.read(tile.first, scratch.data(), tile.count);
    expand_(as_span<std::uint8_t>(scratch).data(), tile.count, out.data());
  }

 private:
  Source codes_;
  ExpandCodes expand_;
};

}  // namespace

std::unique_ptr<Tiled> read_fields(Source bytes, std::uint64_t row_bytes, std::uint64_t columns, Fields fields,
                                   const Kernels& kernels) {
  return std::make_unique<FieldReader>(bytes, row_bytes, columns, std::move(fields), kernels);
}

std::unique_ptr<Tiled> read_nibble_rows(Source words, std::uint64_t columns, const NibbleOrder& order,
                                        const NibbleTable& table, const Kernels& kernels) {
  return std::make_unique<NibbleRowReader>(words, columns, order, table, kernels);
}

std::unique_ptr<Tiled> read_fp8(Source codes, const Dtype& type) { return std::make_unique<Fp8Reader>(codes, type); }

}  // namespace ferry::dequantise
