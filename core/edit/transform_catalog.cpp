#include "edit/transform_catalog.hpp"

namespace ferry::core {
namespace {

bool reads_alike(const Tensor& one, const Tensor& other) {
  const auto alike = [](const Chunk& left, const Chunk& right) {
    return left.source == right.source && left.byte_offset == right.byte_offset && left.flags == right.flags &&
           left.box == right.box && left.strides == right.strides;
  };
  return one.stored_dtype == other.stored_dtype && one.shape == other.shape &&
         std::equal(one.chunks.begin(), one.chunks.end(), other.chunks.begin(), other.chunks.end(), alike);
}

}  // namespace

void TransformCatalog::copy_tensor(const Checkpoint& from, std::size_t index, std::string_view name) {
  Catalog::copy_tensor(from, index, name);
  if (&from == &input_) derive(checkpoint().tensors().size() - 1, index, 0);
}

void TransformCatalog::derive(std::size_t tensor, std::size_t input_tensor, std::uint32_t actions) {
  // A cast that was pending may still be. Both calls fail for an index that is out of range.
  checkpoint().tensor(tensor).on_overflow = input_.tensor(input_tensor).on_overflow;
  derivations_.push_back({input_tensor, tensor, actions});
}

const Source& TransformCatalog::open_named(const std::string& path) {
  const Origin origin{path};
  return within([&] { return "cannot open " + origin.label(); },
                [&]() -> const Source& {
                  Session reading{checkpoint().context(), FERRY_OPTION_READ, {}};
                  const Source* file = origin.open(checkpoint().arena(), reading)->source();
                  if (file == nullptr) throw Error(Errc::invalid_argument, "it is a folder", "name a file");
                  return *named_files_.emplace_back(file);
                });
}

void TransformCatalog::derive_the_rest(bool has_operands) {
  std::vector<bool> is_derived(checkpoint().tensors().size());
  for (const Derivation& derivation : derivations_) is_derived[derivation.output] = true;
  for (std::size_t index = 0; index < is_derived.size(); ++index) {
    Tensor& tensor = checkpoint().tensor(index);
    const std::size_t namesake = is_derived[index] ? FERRY_NO_TENSOR : input_.find(tensor.name);
    if (namesake == FERRY_NO_TENSOR) continue;
    const Tensor& old = input_.tensor(namesake);
    const std::uint32_t change = has_operands ? FERRY_ACTION_FOLDED : FERRY_ACTION_TRANSFORMED;
    derivations_.push_back({namesake, index, reads_alike(old, tensor) ? 0 : change});
    if (has_operands && !tensor.is_dtype_final && is_castable(old.dtype) && is_castable(tensor.dtype))
      tensor.dtype = old.dtype;
  }
}

}  // namespace ferry::core
