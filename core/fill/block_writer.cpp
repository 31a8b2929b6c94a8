#include "fill/block_writer.hpp"

namespace ferry::core {

void BlockWriter::write(Sink& sink, std::uint64_t offset, ConstBytes block) {
  waiting_.push_back({&sink, offset, block});
  if (waiting_.size() == blocks_.size() || !sink.is_being_written()) flush();
}

void BlockWriter::flush() {
  // The last block is the one that is still in the processor's cache.
  for (; !waiting_.empty(); waiting_.pop_back()) {
    const Write& last = waiting_.back();
    last.sink->write(last.offset, last.block);
    workers_.advance(last.block.size());
  }
}

}  // namespace ferry::core
