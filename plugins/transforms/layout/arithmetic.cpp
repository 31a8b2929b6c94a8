#include "arithmetic.hpp"

#include "common/finite.hpp"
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

class FiniteValues final : public Tiled {
 public:
  FiniteValues(std::string_view name, const Source& source, const Dtype& type)
      : name_(name), source_(source), type_(type) {}

  std::vector<Source> inputs() const override { return {source_}; }
  void compute(const Tile& tile, std::span<std::byte> out, std::span<std::byte> /*scratch*/) const override {
    source_.read(tile.first * type_.block_bytes, out.data(), out.size());
    const auto found = find_not_finite(type_, out);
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
