// Tensors that go through codecs, whose size is known only once they have.
#pragma once

#include "fill/executor.hpp"
#include "io/arena.hpp"

namespace ferry::core {

struct Encoding {
  struct Step {
    const Extension* codec;
    std::int64_t parameter;
  };
  std::vector<Step> steps;
  double max_ratio;
};

/// Encodes and writes those segments, by index, in parallel, and gives every segment its final offset and size.
/// One that does not shrink enough stays plain and unwritten.
void encode_and_place(const Target& target, const std::map<std::size_t, Encoding>& encodings, Arena& arena,
                      const os::Path& scratch_folder, Workers& workers);

}  // namespace ferry::core
