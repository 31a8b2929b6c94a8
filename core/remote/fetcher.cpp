#include "remote/fetcher.hpp"

#include "io/waiting.hpp"
#include "os/signals.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t least_capacity = 1 << 20;
constexpr std::uint64_t largest_block = 16 << 20;
// Room beside the requests in flight, for the blocks that are being read.
constexpr unsigned spare_blocks = 4;
constexpr std::size_t most_cached_blocks = 1024;
constexpr std::size_t most_blocks_ahead = 128;
constexpr std::chrono::milliseconds poll_interval{50};

bool is_at_hand(const Block& block) { return block.data != nullptr || block.spilled_at.has_value(); }

}  // namespace

Fetcher::Fetcher(unsigned most_requests, std::uint64_t memory_bytes)
    : most_requests_(most_requests),
      capacity_(std::max(memory_bytes, least_capacity)),
      map_(std::min(capacity_ / (most_requests + spare_blocks), largest_block)) {}

void Fetcher::expect(DistantFile& file, std::uint64_t offset, std::uint64_t count) {
  const std::lock_guard lock{mutex_};
  map_.expect(file, offset, count);
  looked_ahead_from_ = nullptr;
}

void Fetcher::read(DistantFile& file, std::uint64_t offset, Bytes buffer) {
  for (std::size_t done = 0; done < buffer.size();) done += read_some(file, offset + done, buffer.subspan(done));
}

std::size_t Fetcher::read_some(DistantFile& file, std::uint64_t offset, Bytes buffer) {
  std::unique_lock lock{mutex_};
  Block& block = map_.holding(file, offset, buffer.size());
  wait_for(block, lock);
  const std::uint64_t skipped = offset - block.begin;
  const Bytes piece = buffer.first(std::min<std::uint64_t>(buffer.size(), block.size - skipped));
  block.served += piece.size();
  block.last_use = clock_ += piece.size();
  std::shared_ptr<std::byte[]> data = block.data;
  const std::optional<std::uint64_t> spilled_at = block.spilled_at;
  if (looked_ahead_from_ != &block) fetch_ahead_of(block);
  lock.unlock();
  if (data) {
    std::memcpy(piece.data(), data.get() + skipped, piece.size());
  } else {
    spill_->read_at(*spilled_at + skipped, piece);
  }
  // Under the lock, so that `evict` can tell who still uses the memory.
  lock.lock();
  data.reset();
  return piece.size();
}

void Fetcher::wait_for(Block& block, std::unique_lock<std::mutex>& lock) {
  while (!is_at_hand(block)) {
    if (block.failure) std::rethrow_exception(std::exchange(block.failure, nullptr));
    if (block.is_in_flight || start(block, Need::now)) fetch_ahead_of(block);
    ++block.waiters;
    arrived_.wait_for(lock, poll_interval);
    --block.waiters;
    if (is_at_hand(block)) return;
    lock.unlock();
    WhileWaiting::poll();
    lock.lock();
  }
}

void Fetcher::fetch_ahead_of(Block& block) {
  looked_ahead_from_ = &block;
  Block* ahead = &block;
  std::uint64_t bytes = 0;
  for (std::size_t count = 0; count < most_blocks_ahead && bytes < capacity_; ++count) {
    ahead = map_.after(*ahead, bytes);
    if (ahead == nullptr) return;
    bytes += ahead->size;
    if (is_at_hand(*ahead) || ahead->is_in_flight || ahead->failure || ahead->is_used_up()) continue;
    if (!start(*ahead, Need::soon)) return;
  }
}

bool Fetcher::start(Block& block, Need need) {
  if (in_flight_ == most_requests_ || !make_room(block.size, need)) return false;
  std::erase_if(requests_, [](const std::future<void>& request) {
    return request.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
  });
  requests_.reserve(most_requests_ + requests_.size());
  cached_.reserve(most_cached_blocks + most_requests_);
  std::shared_ptr<std::byte[]> data = std::move(spare_);
  if (!data || spare_size_ != block.size) data = std::make_unique_for_overwrite<std::byte[]>(block.size);
  const os::BlockedSignals blocked;
  requests_.push_back(std::async(std::launch::async, &Fetcher::fetch, this, std::ref(block), std::move(data)));
  ++in_flight_;
  held_bytes_ += block.size;
  block.is_in_flight = true;
  block.served = 0;
  ++block.fetches;
  return true;
}

void Fetcher::fetch(Block& block, std::shared_ptr<std::byte[]> data) {
  std::exception_ptr failure;
  try {
    block.file->fetch(block.begin, {data.get(), block.size});
  } catch (...) {
    failure = std::current_exception();
  }
  const std::lock_guard lock{mutex_};
  --in_flight_;
  block.is_in_flight = false;
  block.last_use = clock_;
  block.failure = failure;
  if (failure) {
    held_bytes_ -= block.size;
  } else {
    block.data = std::move(data);
    cached_.push_back(&block);
  }
  looked_ahead_from_ = nullptr;
  arrived_.notify_all();
}

// What was used up goes first, then what has lain longest. A block that may still be read makes way for one that is
// only wanted soon if the readers seem to have passed it by.
bool Fetcher::make_room(std::uint64_t size, Need need) {
  const auto rank = [](const Block* block) {
    return std::tuple{block->waiters > 0, !block->is_used_up(), block->last_use};
  };
  while (held_bytes_ + size > capacity_ || cached_.size() >= most_cached_blocks) {
    const auto first = std::min_element(cached_.begin(), cached_.end(),
                                        [&](const Block* one, const Block* other) { return rank(one) < rank(other); });
    if (first == cached_.end() || (*first)->waiters > 0) return false;
    Block& block = **first;
    if (need == Need::soon && !block.is_used_up() && clock_ - block.last_use < 2 * capacity_) return false;
    evict(block);
    cached_.erase(first);
  }
  return true;
}

// A tensor that is read across its stored order, and is larger than the cache, would be fetched over and over. So a
// block that has to go half read for the second time goes to a temporary file.
void Fetcher::evict(Block& block) {
  if (block.fetches > 1 && !block.is_used_up()) {
    if (!spill_) spill_.emplace(os::File::temporary(os::temporary_folder()));
    spill_->write_at(spill_size_, {block.data.get(), block.size});
    block.spilled_at = std::exchange(spill_size_, spill_size_ + block.size);
  }
  if (block.data.use_count() == 1) {
    spare_ = block.data;
    spare_size_ = block.size;
  }
  block.data.reset();
  held_bytes_ -= block.size;
}

}  // namespace ferry::core
