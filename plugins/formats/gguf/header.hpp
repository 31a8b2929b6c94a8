// Parsing all that comes before the tensors' data.
#pragma once

#include "ferry/dtype.hpp"
#include "ferry/session.hpp"
#include "ferry/source.hpp"
#include "ferry/value.hpp"

namespace ferry::gguf {

struct Entry {
  std::string name;
  Dtype dtype;
  Shape shape;           ///< Slowest axis first, which is the reverse of the file's order.
  std::uint64_t offset;  ///< From the start of the data.
};

struct Header {
  bool is_big_endian = false;
  Value metadata = Value::dict();
  std::vector<Entry> entries;
  std::uint64_t alignment = 0;
  std::uint64_t data_start = 0;
};

Header read_header(const Source& file, const Session& session);

}  // namespace ferry::gguf
