// Finding the pickles in .npy data. NumPy stores an array that holds Python objects as one.
#pragma once

#include "ferry/session.hpp"
#include "ferry/source.hpp"
#include "pickle/allowance.hpp"

namespace ferry::numpy {

/// Passes the globals of every array in the source to the session, and fails unless it accounts for every byte.
/// Returns false if the source does not start with an array.
bool scan_arrays(const Source& source, pickle::Unpacking& unpacking, const Session& session);

}  // namespace ferry::numpy
