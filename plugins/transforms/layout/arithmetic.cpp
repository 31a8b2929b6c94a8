#include "arithmetic.hpp"

#include "ferry/tiled.hpp"

namespace ferry::layout {
namespace {

class Sum final : public Tiled {
 public:
  Sum(const Floats& values, float number) : values_(values), number_(number) {}

  std::vector<Source> inputs() const override { return {values_.source()}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    for (float& value : values_.read(tile.first, as_span<float>(out))) value += number_;
  }

 private:
  Floats values_;
  float number_;
};

/// The index of the first value with all bits of its exponent set. The first loop has no branch, so it is vectorised.
template <class Word>
std::optional<std::size_t> find_not_finite(std::span<const std::byte> bytes, Word exponent) {
  const std::size_t count = bytes.size() / sizeof(Word);
  // Adding one to a full exponent carries into the sign bit.
  const auto lowest_bit = Word(exponent & (~exponent + 1));
  const auto carried = [&](std::size_t at) {
    return Word((load_le<Word>(bytes.data() + at * sizeof(Word)) & exponent) + lowest_bit);
  };
  constexpr int sign_bit = 8 * sizeof(Word) - 1;
  Word all = 0;
  for (std::size_t at = 0; at < count; ++at) all |= carried(at);
  if (all >> sign_bit == 0) return std::nullopt;
  std::size_t at = 0;
  while (carried(at) >> sign_bit == 0) ++at;
  return at;
}

class FiniteValues final : public Tiled {
 public:
  FiniteValues(std::string_view name, const Source& source, const Dtype& type)
      : name_(name), source_(source), type_(type) {}

  std::vector<Source> inputs() const override { return {source_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    source_.read(tile.first * type_.block_bytes, out.data(), out.size());
    const auto found = type_ == dtype::bf16  ? find_not_finite<std::uint16_t>(out, 0x7F80)
                       : type_ == dtype::f16 ? find_not_finite<std::uint16_t>(out, 0x7C00)
                       : type_ == dtype::f32 ? find_not_finite<std::uint32_t>(out, 0x7F800000)
                                             : find_not_finite<std::uint64_t>(out, 0x7FF0000000000000);
    if (!found) return;
    throw Error(
        Errc::malformed,
        concat("element ", tile.first + *found, " of ", quote(name_), " is not finite, so the model cannot run"),
        "'ferry verify --finite' lists all such tensors; take an earlier checkpoint, or write a plain container "
        "with --layout keep");
  }

 private:
  std::string name_;
  Source source_;
  Dtype type_;
};

class HeldValues final : public ComputedBytes {
 public:
  explicit HeldValues(std::vector<float> values) : values_(std::move(values)) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    std::ranges::copy(std::as_bytes(std::span{values_}).subspan(offset, buffer.size()), buffer.begin());
  }

 private:
  std::vector<float> values_;
};

}  // namespace

Operation add(float number, Catalog& catalog) {
  const auto adding = [&catalog](float term) {
    return [term, &catalog](const View& view) {
      auto sum = std::make_unique<Sum>(Floats{view.rounded_to(dtype::f32).bytes()}, term);
      const Source source = compute_tiles(catalog, dtype::f32, element_count(view.shape()), std::move(sum));
      return View{catalog, dtype::f32, view.shape(), source}.rounded_to(view.dtype());
    };
  };
  return item_by_item(adding(number), adding(-number));
}

View checked_to_be_finite(const CheckpointView& checkpoint, std::size_t index, Catalog& catalog) {
  const TensorInfo tensor = checkpoint.tensor(index);
  if (!is_castable(tensor.dtype) || !tensor.has_data || tensor.byte_size == 0) return {catalog, checkpoint, index};
  const auto [stored, type] = checkpoint.float_source(index);
  const Source checked = compute_tiles(catalog, type, element_count(tensor.shape),
                                       std::make_unique<FiniteValues>(tensor.name, stored, type));
  return View{catalog, type, {tensor.shape.begin(), tensor.shape.end()}, checked}.rounded_to(tensor.dtype);
}

View view_of_values(std::vector<float> values, Catalog& catalog) {
  const std::uint64_t count = values.size();
  const Source source = catalog.compute(count * sizeof(float), {}, std::make_unique<HeldValues>(std::move(values)));
  return {catalog, dtype::f32, {count}, source};
}

}  // namespace ferry::layout
