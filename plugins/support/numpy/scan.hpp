// Finding the pickles in .npy data. NumPy stores an array that holds Python objects as one.
#pragma once

#include "ferry/session.hpp"
#include "ferry/source.hpp"

namespace ferry::numpy {

/// Passes the globals of every array in the source to the session, and fails unless it accounts for every byte.
/// Returns false if the source does not start with an array. `stored_bytes` is the size of the file that holds it.
bool scan_arrays(const Source& source, std::uint64_t stored_bytes, const Session& session);

}  // namespace ferry::numpy
