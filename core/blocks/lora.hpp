// Adapters' entries in blocks. ferry/lora.h has the rules, and a plugin knows the adapters' dialects.
#pragma once

#include "blocks/blocks.hpp"
#include "edit/transforms.hpp"
#include "ferry/lora.h"

struct ferry_lora {};

namespace ferry::core {

struct LoraRequest {
  std::vector<OperandRequest> adapters;
  const Blocks* base;  ///< May be null.
  bool skips_unmatched;
  BlockRequest blocks;
};

class Lora : public ferry_lora {
 public:
  Lora(std::shared_ptr<Context> context, const LoraRequest& request);

  const Blocks& blocks() const { return *blocks_; }
  const ferry_lora_entry& entry(std::size_t index) const;
  ferry_lora_range entries_of_block(std::size_t block) const;
  ferry_lora_range entries_of_key(std::string_view key) const;

 private:
  std::shared_ptr<const Keys> parameters_;
  std::optional<Blocks> blocks_;
  std::vector<ferry_lora_entry> entries_;
  std::unordered_map<std::string_view, ferry_lora_range> entries_by_key_;
};

}  // namespace ferry::core
