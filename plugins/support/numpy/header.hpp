// The header of an .npy file: a signature, a version, a length, and a Python dict as text. The data follows it.
#pragma once

#include "ferry/dtype.hpp"
#include "ferry/session.hpp"
#include "ferry/source.hpp"
#include "ferry/value.hpp"

namespace ferry::numpy {

inline constexpr std::string_view magic = "\x93NUMPY";

struct Header {
  Value descr;  ///< A type code, or a list of fields.
  bool is_fortran_order;
  Shape shape;
  std::uint64_t data_start;
};

/// Empty if no array starts there. Reads each byte once and none of the data, which suits a compressed source.
std::optional<Header> read_header(const Source& source, std::uint64_t start, const Session& session);

/// For a row-major array; the bytes that numpy.save writes.
std::string header_bytes(std::string_view descr, ShapeView shape);

}  // namespace ferry::numpy
