// torch's names for element types.
#pragma once

#include "ferry/dtype.hpp"

namespace ferry::torch {

inline constexpr std::string_view untyped_storage = "torch.storage.UntypedStorage";

struct ElementType {
  std::string_view name;    ///< "float32"
  std::string_view family;  ///< "Float", as in FloatStorage and FloatTensor; empty for types in untyped storage.
  Dtype dtype;
};

/// From "torch.float32".
const ElementType* type_for_global(std::string_view dotted_name);
/// From "torch.FloatStorage" or "torch.cuda.FloatTensor", with `suffix` "Storage" or "Tensor".
const ElementType* type_for_class(std::string_view dotted_name, std::string_view suffix);
const ElementType* type_for_dtype(const Dtype& dtype);

/// The type in which a storage class counts its elements. Fails for an unknown class.
Dtype storage_dtype(std::string_view dotted_name);

/// "torch.per_tensor_affine" and its kin.
bool is_quantisation_scheme(std::string_view dotted_name);

}  // namespace ferry::torch
