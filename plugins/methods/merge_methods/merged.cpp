#include "merged.hpp"

#include <cmath>

namespace ferry::methods {
namespace {

constexpr std::uint64_t longest_row = 1 << 20;

class FunctionMethod final : public MergeMethod {
 public:
  explicit FunctionMethod(std::function<Source(const MergeInput&, Catalog&)> merge) : merge_(std::move(merge)) {}
  Source merge(const MergeInput& input, Catalog& catalog) const override { return merge_(input, catalog); }

 private:
  std::function<Source(const MergeInput&, Catalog&)> merge_;
};

}  // namespace

std::uint64_t Merged::row_length() const {
  const std::uint64_t length = input_.shape.empty() ? 1 : input_.shape.back();
  if (length <= longest_row) return length;
  throw Error(Errc::limit, concat("the method works on whole rows, and takes none longer than ", longest_row));
}

Strips Merged::read_differences(std::uint64_t first, std::span<float> base, std::span<float> memory) const {
  const Strips strips{memory, model_count(), base.size()};
  if (is_bf16()) {
    // Each input is read into the second half of its floats, and widened in place.
    const auto read = [&](std::size_t input, std::span<float> values, const float* subtracted) {
      const auto narrow = std::as_writable_bytes(values).subspan(values.size_bytes() / 2);
      input_.as_bf16[input].read(first * sizeof(std::uint16_t), narrow.data(), narrow.size());
      kernels_.widen_bf16(values.data(), subtracted, values.size());
    };
    if (input_.base) read(0, base, nullptr);
    for (std::size_t model = 0; model < model_count(); ++model)
      input_.base ? read(model + 1, strips[model], base.data()) : read(model, strips[model], nullptr);
    return strips;
  }
  if (input_.base) input_.base->read(first, base);
  for (std::size_t model = 0; model < model_count(); ++model) {
    input_.models[model].read(first, strips[model]);
    if (input_.base) kernels_.subtract(strips[model].data(), base.data(), base.size());
  }
  return strips;
}

Bf16Stack Merged::read_bf16(std::uint64_t first, std::size_t count, std::span<std::byte> memory) const {
  const std::size_t bytes = count * sizeof(std::uint16_t);
  return read_bf16(first, memory.first(bytes), memory.subspan(bytes));
}

Bf16Stack Merged::read_bf16(std::uint64_t first, std::span<std::byte> leading, std::span<std::byte> others) const {
  for (std::size_t at = 0; at < input_.as_bf16.size(); ++at) {
    std::byte* place = at == 0 ? leading.data() : &others[(at - 1) * leading.size()];
    input_.as_bf16[at].read(first * sizeof(std::uint16_t), place, leading.size());
  }
  const std::span<std::uint16_t> values = as_span<std::uint16_t>(leading);
  return {values.data(), as_span<std::uint16_t>(others).data(), input_.as_bf16.size(), values.size()};
}

TileSizes Merged::sizes_for(std::uint64_t unit, std::uint64_t passes, std::uint64_t partial_bytes,
                            std::size_t extra) const {
  const std::uint64_t strip = strip_for(unit);
  return {.tile_elements = unit,
          .scratch_bytes = (model_count() + extra) * unit * sizeof(float),
          .pass_count = passes,
          .pass_tile_elements = std::max(pass_tile / strip, std::uint64_t{1}) * strip,
          .pass_scratch_bytes = (1 + model_count() + extra) * strip * sizeof(float),
          .partial_bytes = partial_bytes};
}

void add_method(Plugin& plugin, const char* name, const char* summary, MergeRules rules,
                std::function<Source(const MergeInput&, Catalog&)> merge) {
  add_merge_method(plugin, {.name = name, .summary = summary, .priority = 100}, std::move(rules),
                   std::make_shared<FunctionMethod>(std::move(merge)));
}

void require_finite_sums(std::span<const double> sums) {
  if (std::all_of(sums.begin(), sums.end(), [](double sum) { return std::isfinite(sum); })) return;
  throw Error(Errc::invalid_argument,
              "a model has a NaN, an infinity or a huge value there, which this method would spread to other values",
              "'ferry inspect --stats' shows which model; leave it out, or the tensor with --exclude");
}

void refuse_parameters(std::string_view cause, std::string_view hint) {
  throw Error(Errc::invalid_argument, std::string{cause}, std::string{hint});
}

}  // namespace ferry::methods
