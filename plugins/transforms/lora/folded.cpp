#include "folded.hpp"

namespace ferry::lora {

std::shared_ptr<Slot> Folded::make(std::uint64_t index, bool may_work_ahead) const {
  for (std::uint64_t next = next_tile_; next <= index && !next_tile_.compare_exchange_weak(next, index + 1);) {
  }
  const Tile tile = fold_->tile(index);
  auto slot = fold_->workshop().tiles.slot(key_of(index), tile.size());
  slot->fill([&](std::span<float> values) { fold_->compute(tile, values); },
             [&] {
               if (may_work_ahead) work_ahead();
             });
  return slot;
}

// Threads take neighbouring ranges, and would otherwise spend their time waiting for one tile.
void Folded::work_ahead() const {
  const std::uint64_t index = next_tile_++;
  // A failure is for the read that needs this tile, which will meet it again.
  if (index < fold_->tile_count()) ferry_error_release(guard([&] { make(index, false); }));
}

void Folded::copy(std::span<const float> values, std::size_t offset, std::span<std::byte> buffer) const {
  const std::size_t size = dtype_.block_bytes;
  const std::size_t lead = offset % size;
  values = values.subspan(offset / size, (lead + buffer.size() - 1) / size + 1);
  const auto* bytes = reinterpret_cast<const std::byte*>(values.data());
  std::vector<std::byte> rounded;
  if (dtype_ != dtype::f32) {
    rounded.resize(values.size() * size);
    cast_(dtype::f32.name, dtype_.name, bytes, values.size(), rounded.data());
    bytes = rounded.data();
  }
  std::memcpy(buffer.data(), bytes + lead, buffer.size());
}

void Folded::read(std::uint64_t offset, std::span<std::byte> buffer) const {
  const std::size_t size = dtype_.block_bytes;
  while (!buffer.empty()) {
    const std::uint64_t index = fold_->tile_with(offset / size);
    const Tile tile = fold_->tile(index);
    const std::size_t inside = offset - tile.first * size;
    const std::size_t count = std::min(buffer.size(), tile.size() * size - inside);
    const auto slot = make(index, true);
    copy(slot->values(), inside, buffer.first(count));
    offset += count;
    buffer = buffer.subspan(count);

    if (slot->serve(count) < tile.size() * size) continue;
    fold_->workshop().tiles.drop(key_of(index));
    if (++tiles_read_ % fold_->tile_count() != 0) continue;
    fold_->workshop().panels.drop_all_of(fold_->owner());
    next_tile_ = 0;
  }
}

}  // namespace ferry::lora
