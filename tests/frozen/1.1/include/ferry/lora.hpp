// Reading LoRA adapters one transformer block at a time in C++. lora.h has the rules.
//
//   const ferry::LoraReader lora{context, {{"style.safetensors", 0.8}}, {.base = &blocks}};
//   for (const ferry::LoraEntry& entry : lora.load(index)) apply(entry);
#pragma once

#include "ferry/blocks.hpp"
#include "ferry/edits.hpp"
#include "ferry/lora.h"

namespace ferry {

struct LoraOptions {
  const BlockReader* base = nullptr;  ///< The model, whose keys and block indices are then the adapters' too.
  bool skip_unmatched = false;
  BlockOptions blocks = {};  ///< With a base, its pattern and prefixes are not used.
};

/// What one adapter does to one weight and the bias beside it. Its views are valid while the reader lives.
struct LoraEntry {
  std::string_view key;
  std::size_t adapter;
  double strength;
  std::uint64_t rank;
  double alpha;
  double scale;  ///< Of B A, without the strength.
  bool is_transposed;
  std::optional<BlockTensor> a, b, b_bias, diff, diff_b, magnitude, weight, bias;
};

class LoraReader {
 public:
  LoraReader(const Context& context, const std::vector<EditOperand>& adapters, const LoraOptions& options = {}) {
    const std::vector<ferry_edit_operand> given = detail::operands_to_c(adapters);
    const detail::CBlockOptions blocks{options.blocks};
    auto described = sized<ferry_lora_options>();
    described.skip_unmatched = options.skip_unmatched ? 1 : 0;
    described.adapters = given.data();
    described.adapter_count = given.size();
    described.base = options.base == nullptr ? nullptr : options.base->handle();
    described.blocks = &blocks.described;
    ferry_lora* made = nullptr;
    check(ferry_lora_open(context.handle(), &described, &made));
    owner_.reset(made, ferry_lora_release);
  }

  const ferry_lora* handle() const { return owner_.get(); }
  /// The adapters' tensors, by the blocks of their parameters: to count, find and prefetch blocks.
  BlockReader blocks() const {
    return BlockReader{std::shared_ptr<const ferry_blocks>{owner_, ferry_lora_blocks(handle())}};
  }

  /// Of a block or of `peripheral`, without their tensors.
  std::vector<ferry_lora_entry> entries(std::size_t block) const {
    ferry_lora_range range{};
    check(ferry_lora_block_entries(handle(), block, &range));
    return entries_in(range);
  }
  /// Of one weight, without their tensors.
  std::vector<ferry_lora_entry> find(std::string_view key) const {
    return entries_in(ferry_lora_find_entries(handle(), to_c(key)));
  }

  /// The entries of a block or of `peripheral`, with their tensors.
  std::vector<LoraEntry> load(std::size_t block) const {
    std::vector<BlockTensor> tensors = blocks().load(block);
    const auto take = [&tensors](std::size_t position) {
      return position == FERRY_NO_TENSOR ? std::nullopt : std::optional{std::move(tensors.at(position))};
    };
    std::vector<LoraEntry> loaded;
    for (const ferry_lora_entry& entry : entries(block)) {
      loaded.push_back({view(entry.key), entry.adapter, entry.strength, entry.rank, entry.alpha, entry.scale,
                        entry.is_transposed != 0, take(entry.a), take(entry.b), take(entry.b_bias), take(entry.diff),
                        take(entry.diff_b), take(entry.magnitude), take(entry.weight), take(entry.bias)});
    }
    return loaded;
  }

 private:
  std::vector<ferry_lora_entry> entries_in(ferry_lora_range range) const {
    std::vector<ferry_lora_entry> all(range.count, sized<ferry_lora_entry>());
    for (std::size_t at = 0; at < all.size(); ++at) check(ferry_get_lora_entry(handle(), range.first + at, &all[at]));
    return all;
  }

  std::shared_ptr<const ferry_lora> owner_;
};

}  // namespace ferry
