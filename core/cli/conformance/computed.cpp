#include "conformance/computed.hpp"

#include <cmath>
#include <random>

#include "conformance/trial.hpp"

namespace ferry::cli::conformance {
namespace {

void require_same_ranges(const Checkpoint& fresh, std::size_t index, const std::string& expected) {
  const Source source = fresh.tensor_source(index);
  std::mt19937_64 random{index};
  for (std::size_t attempt = 0; attempt < 48 && !expected.empty(); ++attempt) {
    // The last byte comes first, as it does for the last process of a shared conversion.
    const std::size_t offset = attempt == 0 ? expected.size() - 1 : random() % expected.size();
    const std::size_t count = std::min(expected.size() - offset, 1 + random() % (std::size_t{4} << attempt % 18));
    if (source.read(offset, count) == std::string_view{expected}.substr(offset, count)) continue;
    fail("tensor ", quote(fresh.tensor(index).name), " has other values when its ", count_of(count, "byte"),
         " at offset ", offset, " are read alone");
  }
}

}  // namespace

Case weights_of_several_tiles(std::size_t variant) {
  const Shape shape{523, 768};
  std::vector<float> values(element_count(shape));
  for (std::size_t at = 0; at < values.size(); ++at)
    values[at] = std::sin(float(at) + float(variant * (at % 7)) / 16) / float(1 + at % 61);
  const std::string_view bytes{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
  Case made = small_model();
  made.tensors.push_back({"large.weight", dtype::f32, shape, std::make_shared<const std::string>(bytes)});
  return made;
}

void require_same_at_any_offset(const Checkpoint& fresh, const Checkpoint& expected) {
  for (std::size_t index = 0; index < expected.size(); ++index) {
    if (expected.tensor(index).has_data) require_same_ranges(fresh, index, expected.tensor_source(index).read_all());
  }
}

void require_same_as_bf16(const Checkpoint& computed) {
  const Edits narrowing{.dtype = "bf16", .cast_all = true, .on_overflow = OnOverflow::infinity};
  const Checkpoint narrowed = edit(computed, narrowing);
  for (std::size_t index = 0; index < computed.size(); ++index) {
    const TensorInfo tensor = computed.tensor(index);
    const auto twin = narrowed.find(tensor.name);
    if (tensor.dtype != dtype::f32 || !tensor.has_data || !twin || narrowed.tensor(*twin).dtype != dtype::bf16)
      continue;
    const std::string floats = computed.tensor_source(index).read_all();
    // In a context without plugins, so that no transform sees it.
    Checkpoint stored = empty_context().create();
    stored.add_tensor({"values", dtype::f32, tensor.shape}, floats.data());
    if (!has_same_bytes(narrowed.tensor_source(*twin), edit(stored, narrowing).tensor_source(0)))
      fail("tensor ", quote(tensor.name), " has other values as BF16 than its F32 values give when they are rounded");
  }
}

}  // namespace ferry::cli::conformance
