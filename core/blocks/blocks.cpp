#include "blocks/blocks.hpp"

#include "context/abi.hpp"
#include "fill/expectation.hpp"
#include "read/boxes.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t most_prefetches = 2;

std::shared_ptr<const Keys> keys_of(const Checkpoint& checkpoint,
                                    const std::optional<std::vector<std::string>>& prefixes) {
  std::vector<std::string> names;
  for (const Tensor& tensor : checkpoint.tensors()) names.push_back(tensor.name);
  return std::make_shared<Keys>(std::move(names), prefixes, checkpoint.context());
}

std::pair<const Source*, std::uint64_t> start_of(const Tensor& tensor) {
  if (tensor.chunks.empty()) return {};
  const Address start = resolve(*tensor.chunks.front().source, tensor.chunks.front().byte_offset);
  return {start.source, start.offset};
}

}  // namespace

Blocks::Blocks(const Checkpoint& checkpoint, const BlockRequest& request)
    : request_(request),
      checkpoint_(checkpoint.copy()),
      keys_(keys_of(checkpoint, request.prefixes)),
      grouping_(group(*keys_, request.patterns)) {
  if (!request.patterns.empty() && grouping_.blocks.empty()) {
    throw Error(Errc::not_found, concat("no key matches the block pattern ", quote(request.patterns)),
                "patterns are matched against names without their wrapper prefixes");
  }
  list_members();
}

Blocks::Blocks(std::unique_ptr<const Checkpoint> checkpoint, Grouping grouping, BlockRequest request)
    : request_(std::move(request)),
      checkpoint_(std::move(checkpoint)),
      keys_(keys_of(*checkpoint_, std::vector<std::string>{})),
      grouping_(std::move(grouping)) {
  list_members();
}

void Blocks::list_members() {
  members_.resize(grouping_.blocks.size() + 1);
  for (std::size_t tensor = 0; tensor < keys_->size(); ++tensor) {
    std::vector<std::size_t>& block = members_[std::min(grouping_.block_of[tensor], grouping_.blocks.size())];
    position_of_.push_back(block.size());
    block.push_back(tensor);
  }
}

const std::vector<std::size_t>& Blocks::members(std::size_t index) const {
  if (index == FERRY_PERIPHERAL) return members_.back();
  if (index < grouping_.blocks.size()) return members_[index];
  throw Error(Errc::invalid_argument, concat("there is no block at index ", index, " among ", grouping_.blocks.size()));
}

ferry_block Blocks::block(std::size_t index) const {
  const std::vector<std::size_t>& tensors = members(index);
  ferry_block block{sizeof block, {}, 0, tensors.data(), tensors.size(), 0};
  if (index != FERRY_PERIPHERAL) {
    block.stack = to_c(grouping_.blocks[index].stack);
    block.number = grouping_.blocks[index].number;
  }
  for (const std::size_t tensor : tensors)
    block.byte_size = checked_add(block.byte_size, checkpoint_->tensor(tensor).byte_size());
  return block;
}

ferry_block_place Blocks::place(std::size_t tensor) const {
  checkpoint_->tensor(tensor);
  return {sizeof(ferry_block_place), to_c((*keys_)[tensor]), grouping_.block_of[tensor], position_of_[tensor]};
}

// Loading goes by a checkpoint's order, so it gets one that has the block's tensors as they lie in their files.
std::vector<Blocks::Held> Blocks::load_now(std::size_t index) const {
  std::vector<std::size_t> in_file_order = members(index);
  std::sort(in_file_order.begin(), in_file_order.end(), [this](std::size_t one, std::size_t other) {
    return std::pair{start_of(checkpoint_->tensor(one)), one} < std::pair{start_of(checkpoint_->tensor(other)), other};
  });
  Checkpoint sorted{checkpoint_->shared_arena()};
  std::vector<std::size_t> wanted(in_file_order.size());
  for (const std::size_t tensor : in_file_order) {
    wanted[position_of_[tensor]] = sorted.tensors().size();
    expect(sorted.add(checkpoint_->tensor(tensor)));
  }
  sorted.find_ties();
  std::vector<Held> tensors;
  tensors.reserve(wanted.size());
  for (const ferry_buffer& buffer : load_tensors(sorted, wanted, {request_.mapping, request_.location}))
    tensors.push_back({buffer.data, buffer.size, owning(buffer.owner, buffer.release)});
  return tensors;
}

void Blocks::prefetch(std::size_t index) const {
  if (members(index).empty()) return;
  Prefetch displaced;  // Waited for once the lock is free.
  const std::lock_guard lock{prefetches_.get().mutex};
  std::deque<Prefetch>& prefetches = prefetches_.get().oldest_first;
  if (std::any_of(prefetches.begin(), prefetches.end(), [index](const Prefetch& one) { return one.block == index; }))
    return;
  if (prefetches.size() == most_prefetches) {
    displaced = std::move(prefetches.front());
    prefetches.pop_front();
  }
  prefetches.push_back({index, std::async(std::launch::async, [this, index] { return load_now(index); })});
}

std::optional<std::vector<Blocks::Held>> Blocks::take_prefetched(std::size_t index) const {
  std::unique_lock lock{prefetches_.get().mutex};
  std::deque<Prefetch>& prefetches = prefetches_.get().oldest_first;
  const auto found =
      std::find_if(prefetches.begin(), prefetches.end(), [index](const Prefetch& one) { return one.block == index; });
  if (found == prefetches.end()) return std::nullopt;
  std::future<std::vector<Held>> tensors = std::move(found->tensors);
  prefetches.erase(found);
  lock.unlock();
  return tensors.get();
}

void Blocks::prefetch_after(std::size_t index) const {
  if (request_.prefetches_next && index != FERRY_PERIPHERAL && index + 1 < grouping_.blocks.size()) prefetch(index + 1);
}

std::vector<ferry_buffer> Blocks::load(std::size_t index) const {
  std::optional<std::vector<Held>> tensors = take_prefetched(index);
  if (!tensors) tensors = load_now(index);
  prefetch_after(index);
  std::vector<ferry_buffer> buffers;
  for (Held& tensor : *tensors) buffers.push_back(make_buffer(tensor.data, tensor.size, std::move(tensor.owner)));
  return buffers;
}

// Only what was loaded for the host can be copied from, since a location need not recognise its own memory.
bool Blocks::loads_to_host(std::size_t index) const {
  const std::vector<std::size_t>& tensors = members(index);
  return std::all_of(tensors.begin(), tensors.end(), [this](std::size_t tensor) {
    const std::string_view tag = request_.location.empty() ? checkpoint_->tensor(tensor).location : request_.location;
    return tag.empty() || tag == "cpu";
  });
}

void Blocks::read(std::size_t index, std::span<const Bytes> memory) const {
  std::vector<BoxRead> reads;
  for (const std::size_t tensor : members(index))
    reads.push_back({&checkpoint_->tensor(tensor), {}, memory[reads.size()]});
  const auto fits = [](const BoxRead& read) { return read.memory.size() == read.tensor->byte_size(); };
  const bool can_copy = loads_to_host(index) && std::all_of(reads.begin(), reads.end(), fits);
  Workers workers{checkpoint_->context().budget};
  if (const auto prefetched = can_copy ? take_prefetched(index) : std::nullopt) {
    workers.for_each(memory.size(), [&](std::size_t at) {
      if (!memory[at].empty()) std::memcpy(memory[at].data(), (*prefetched)[at].data, memory[at].size());
    });
  } else {
    read_boxes(*checkpoint_, reads, workers);
  }
  if (can_copy) prefetch_after(index);
}

}  // namespace ferry::core
