// One array as one tensor, in either direction. An .npz record is an .npy file.
#pragma once

#include "ferry/catalog.hpp"

namespace ferry::numpy {

/// Returns false if the source is not an .npy file.
bool add_array(std::string_view name, const Source& source, Catalog& catalog);

/// What goes before the tensor's bytes. Fails if NumPy cannot hold the tensor.
std::string header_for(const TensorInfo& tensor);

}  // namespace ferry::numpy
