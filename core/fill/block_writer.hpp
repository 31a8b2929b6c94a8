// Writing one thread's blocks without waiting for the other threads' writes.
#pragma once

#include "fill/tensor_reader.hpp"
#include "fill/workers.hpp"
#include "io/sink.hpp"

namespace ferry::core {

/// A file takes one write at a time, and a thread that finds it taken spins in the kernel. So a block whose file is
/// taken waits here while its thread fills the next, and all that wait are written when the file is free or room runs
/// out.
class BlockWriter {
 public:
  explicit BlockWriter(Workers& workers) : workers_(workers), blocks_(1 + workers.budget().waiting_blocks) {}

  /// Memory for the next block. It is valid until `write`.
  Bytes memory(std::size_t size) { return blocks_[waiting_.size()].get(size); }
  /// Writes the block now or later. If it is not in `memory`, it must stay as it is until then.
  void write(Sink& sink, std::uint64_t offset, ConstBytes block);
  void flush();
  bool is_flushed() const { return waiting_.empty(); }

 private:
  struct Write {
    Sink* sink;
    std::uint64_t offset;
    ConstBytes block;
  };

  Workers& workers_;
  std::vector<Scratch> blocks_;
  std::vector<Write> waiting_;
};

}  // namespace ferry::core
