#include "blocks/lora.hpp"

namespace ferry::core {
namespace {

// It gives the adapters' tensors, and as its tree a list of entries: dicts with the keys that this file reads.
constexpr std::string_view parser_name = FERRY_LORA_ENTRIES_TRANSFORM;

constexpr std::array<std::pair<std::string_view, std::size_t ferry_lora_entry::*>, 8> tensor_fields{{
    {"A", &ferry_lora_entry::a},
    {"B", &ferry_lora_entry::b},
    {"B_bias", &ferry_lora_entry::b_bias},
    {"diff", &ferry_lora_entry::diff},
    {"diff_b", &ferry_lora_entry::diff_b},
    {"magnitude", &ferry_lora_entry::magnitude},
    {"weight", &ferry_lora_entry::weight},
    {"bias", &ferry_lora_entry::bias},
}};

[[noreturn]] void ill_formed(std::string_view field) {
  throw Error(Errc::plugin, concat("transform ", quote(parser_name), " gave an entry with a bad ", quote(field)));
}

std::unique_ptr<Checkpoint> parse_adapters(std::shared_ptr<Context> context, const LoraRequest& request) {
  Settings settings;
  if (request.skips_unmatched) settings.emplace("lora-unmatched", "skip");
  const Extension& parser = context->registry.require(ExtensionKind::transform, parser_name);
  Session session{*context, FERRY_OPTION_WRITE, settings};
  // In an arena of its own, so that the adapters are closed with the reader and not with the base.
  const auto arena = std::make_shared<Arena>(std::move(context));
  if (request.base != nullptr) arena->depend_on(request.base->checkpoint().shared_arena());
  const auto base =
      request.base != nullptr ? request.base->checkpoint().copy(arena) : std::make_unique<Checkpoint>(arena);
  const Operands operands{*base, parser, request.adapters};
  auto parsed = run_transform(parser, *base, operands, "", session);
  if (!parsed) throw Error(Errc::plugin, concat("transform ", quote(parser_name), " gave no entries"));
  return parsed;
}

const std::string& parameter_of(const Value& entry) {
  const Value* name = entry.find("parameter");
  if (name == nullptr) ill_formed("parameter");
  return name->text;
}

/// Each once.
std::vector<std::string> parameters_of(const std::vector<Value>& entries) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Value& entry : entries) {
    if (seen.insert(parameter_of(entry)).second) names.push_back(parameter_of(entry));
  }
  return names;
}

/// With its tensors as indices of the checkpoint, and without its key and block.
ferry_lora_entry entry_of(const Value& listed, const Checkpoint& tensors,
                          const std::vector<std::size_t>& used_adapters) {
  const Value zero;
  const auto number = [&](std::string_view field) -> const Value& {
    const Value* value = listed.find(field);
    return value == nullptr ? zero : *value;
  };
  if (number("adapter").bits >= used_adapters.size()) ill_formed("adapter");
  auto entry = sized<ferry_lora_entry>();
  entry.is_transposed = number("transposed").bits != 0 ? 1 : 0;
  entry.adapter = used_adapters[number("adapter").bits];
  entry.strength = number("strength").as_real();
  entry.rank = number("rank").bits;
  entry.alpha = number("alpha").as_real();
  entry.scale = number("scale").as_real();
  for (const auto& [field, member] : tensor_fields) {
    const Value* name = listed.find(field);
    entry.*member = name == nullptr ? FERRY_NO_TENSOR : tensors.find(name->text);
    if (name != nullptr && entry.*member == FERRY_NO_TENSOR) ill_formed(field);
  }
  return entry;
}

}  // namespace

Lora::Lora(std::shared_ptr<Context> context, const LoraRequest& request) {
  std::unique_ptr<Checkpoint> tensors = parse_adapters(std::move(context), request);
  const std::vector<Value>& listed = tensors->tree().items;
  parameters_ = request.base != nullptr
                    ? request.base->keys()
                    : std::make_shared<Keys>(parameters_of(listed), request.blocks.prefixes, tensors->context());
  const Grouping of_parameters =
      request.base != nullptr ? request.base->grouping() : group(*parameters_, request.blocks.patterns);
  std::vector<std::size_t> used_adapters;
  for (std::size_t index = 0; index < request.adapters.size(); ++index) {
    if (request.adapters[index].strength != 0) used_adapters.push_back(index);
  }

  Grouping of_tensors{of_parameters.blocks, std::vector<std::size_t>(tensors->tensors().size(), FERRY_PERIPHERAL)};
  std::unordered_map<std::string_view, std::size_t> rank_of_key;
  for (const Value& one : listed) {
    ferry_lora_entry& entry = entries_.emplace_back(entry_of(one, *tensors, used_adapters));
    // An adapter may bring a weight that the base lacks, such as a head that was tied.
    const std::size_t parameter = parameters_->find(parameter_of(one));
    entry.key = to_c(parameter == FERRY_NO_TENSOR ? std::string_view{parameter_of(one)} : (*parameters_)[parameter]);
    entry.block = parameter == FERRY_NO_TENSOR ? FERRY_PERIPHERAL : of_parameters.block_of[parameter];
    rank_of_key.try_emplace(view(entry.key), rank_of_key.size());
    for (const auto& [field, member] : tensor_fields) {
      if (entry.*member != FERRY_NO_TENSOR) of_tensors.block_of[entry.*member] = entry.block;
    }
  }
  blocks_.emplace(std::move(tensors), std::move(of_tensors), request.blocks);

  const auto order = [&](const ferry_lora_entry& entry) {
    return std::tuple{entry.block, rank_of_key.at(view(entry.key)), entry.adapter};
  };
  std::sort(entries_.begin(), entries_.end(),
            [&](const ferry_lora_entry& one, const ferry_lora_entry& other) { return order(one) < order(other); });
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    ferry_lora_entry& entry = entries_[index];
    ++entries_by_key_.try_emplace(view(entry.key), ferry_lora_range{index, 0}).first->second.count;
    for (const auto& [field, member] : tensor_fields) {
      if (entry.*member != FERRY_NO_TENSOR) entry.*member = blocks_->place(entry.*member).position;
    }
  }
}

const ferry_lora_entry& Lora::entry(std::size_t index) const {
  if (index < entries_.size()) return entries_[index];
  throw Error(Errc::invalid_argument, concat("there is no entry ", index, " among ", entries_.size()));
}

ferry_lora_range Lora::entries_of_block(std::size_t block) const {
  blocks_->block(block);
  const auto first = std::partition_point(entries_.begin(), entries_.end(),
                                          [block](const ferry_lora_entry& entry) { return entry.block < block; });
  const auto end = std::partition_point(first, entries_.end(),
                                        [block](const ferry_lora_entry& entry) { return entry.block == block; });
  return {std::size_t(first - entries_.begin()), std::size_t(end - first)};
}

ferry_lora_range Lora::entries_of_key(std::string_view key) const {
  auto found = entries_by_key_.find(key);
  if (const std::size_t parameter = parameters_->find(key);
      found == entries_by_key_.end() && parameter != FERRY_NO_TENSOR)
    found = entries_by_key_.find((*parameters_)[parameter]);
  return found == entries_by_key_.end() ? ferry_lora_range{} : found->second;
}

}  // namespace ferry::core
