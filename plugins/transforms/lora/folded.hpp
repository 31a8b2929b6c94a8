// A fold, seen as bytes that any thread can read at any offset.
#pragma once

#include "ferry/catalog.hpp"
#include "fold.hpp"

namespace ferry::lora {

/// Reads do not end where tiles do, so a tile is kept until all of it has been read.
class Folded final : public ComputedBytes {
 public:
  Folded(std::shared_ptr<const Fold> fold, const Dtype& type, const Session& session)
      : fold_(std::move(fold)), dtype_(type), cast_(session.caster()) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override;

 private:
  Cache::Key key_of(std::uint64_t index) const { return {fold_->owner(), 0, index}; }
  std::shared_ptr<Slot> make(std::uint64_t index, bool may_work_ahead) const;
  void work_ahead() const;
  void copy(std::span<const float> values, std::size_t offset, std::span<std::byte> buffer) const;

  std::shared_ptr<const Fold> fold_;
  Dtype dtype_;
  Caster cast_;
  mutable std::atomic<std::uint64_t> next_tile_ = 0;  ///< The one after the furthest that was begun.
  mutable std::atomic<std::uint64_t> tiles_read_ = 0;
};

}  // namespace ferry::lora
