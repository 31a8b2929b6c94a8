#include "edit/scales.hpp"

#include "kernels/cast.hpp"

namespace ferry::core {

std::vector<std::size_t> find_scaled_weights(const Checkpoint& checkpoint) {
  const models::Lookup lookup = [&checkpoint](std::string_view name) {
    const std::size_t index = checkpoint.find(name);
    if (index == FERRY_NO_TENSOR) return models::Stored::nothing;
    return is_castable(checkpoint.tensor(index).dtype) ? models::Stored::floats : models::Stored::quantised;
  };
  std::vector<std::size_t> weights;
  weights.reserve(checkpoint.tensors().size());
  for (const Tensor& tensor : checkpoint.tensors()) {
    const std::optional<std::string> weight = models::weight_of_scale(tensor.name, lookup);
    weights.push_back(weight ? checkpoint.find(*weight) : FERRY_NO_TENSOR);
  }
  return weights;
}

}  // namespace ferry::core
