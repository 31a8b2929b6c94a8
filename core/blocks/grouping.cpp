#include "blocks/grouping.hpp"

#include <charconv>
#include <map>

#include "models/names.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view separators = "._/";

/// What stands before the number.
struct Pattern {
  std::string_view text;
  bool may_end_a_word;

  bool ends(std::string_view before) const {
    if (!before.ends_with(text)) return false;
    before.remove_suffix(text.size());
    return may_end_a_word || before.empty() || before.ends_with('.') || before.ends_with('/');
  }
};

std::vector<Pattern> parse(std::string_view patterns) {
  std::vector<Pattern> parsed;
  for (std::string_view text : split(patterns, ' ')) {
    const bool is_open = text.starts_with('*');
    if (!text.ends_with('N') || text.find('*', 1) != std::string_view::npos) {
      throw Error(Errc::invalid_argument, quote(text) + " is no block pattern",
                  "end it with N where the number stands, as in 'double_blocks.N' or '*_blocks.N'");
    }
    text.remove_prefix(is_open ? 1 : 0);
    text.remove_suffix(1);
    parsed.push_back({text, is_open});
  }
  return parsed;
}

/// By the first number that a pattern leads to.
std::optional<BlockName> block_of(std::string_view key, const std::vector<Pattern>& patterns) {
  for (std::size_t begin = key.find_first_of(digits); begin != std::string_view::npos;) {
    const std::size_t end = std::min(key.find_first_not_of(digits, begin), key.size());
    std::string_view before = key.substr(0, begin);
    const auto fits = [before](const Pattern& pattern) { return pattern.ends(before); };
    std::uint64_t number = 0;
    if ((end == key.size() || separators.find(key[end]) != std::string_view::npos) &&
        std::any_of(patterns.begin(), patterns.end(), fits) &&
        std::from_chars(key.data() + begin, key.data() + end, number).ec == std::errc{}) {
      if (!before.empty() && separators.find(before.back()) != std::string_view::npos) before.remove_suffix(1);
      return BlockName{std::string{before}, number};
    }
    begin = key.find_first_of(digits, end);
  }
  return std::nullopt;
}

}  // namespace

Grouping group(const Keys& keys, std::string_view patterns) {
  const std::vector<Pattern> parsed = parse(patterns.empty() ? models::block_patterns : patterns);
  std::unordered_map<std::string, std::size_t> rank_of_stack;
  std::map<std::pair<std::size_t, std::uint64_t>, std::pair<BlockName, std::vector<std::size_t>>> found;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    const std::optional<BlockName> name = block_of(keys[index], parsed);
    if (!name) continue;
    const std::size_t rank = rank_of_stack.try_emplace(name->stack, rank_of_stack.size()).first->second;
    auto& block = found[{rank, name->number}];
    if (block.second.empty()) block.first = *name;
    block.second.push_back(index);
  }
  Grouping grouping{{}, std::vector<std::size_t>(keys.size(), FERRY_PERIPHERAL)};
  for (auto& [order, block] : found) {
    for (const std::size_t index : block.second) grouping.block_of[index] = grouping.blocks.size();
    grouping.blocks.push_back(std::move(block.first));
  }
  return grouping;
}

std::size_t find_block(const std::vector<BlockName>& blocks, std::string_view stack, std::uint64_t number) {
  const bool has_one_stack = blocks.empty() || blocks.front().stack == blocks.back().stack;
  const auto found = std::find_if(blocks.begin(), blocks.end(), [&](const BlockName& block) {
    return block.number == number && (block.stack == stack || (stack.empty() && has_one_stack));
  });
  if (found != blocks.end()) return std::size_t(found - blocks.begin());
  std::vector<std::string_view> stacks;
  for (const BlockName& block : blocks) {
    if (stacks.empty() || stacks.back() != block.stack) stacks.emplace_back(block.stack);
  }
  const std::string hint = stacks.empty() ? "give the pattern of its blocks' names" : "it has " + quote_some(stacks, 8);
  if (stack.empty() && !has_one_stack)
    throw Error(Errc::invalid_argument, "the model has several stacks of blocks, so name one", hint);
  throw Error(Errc::not_found, concat("there is no block ", number, stack.empty() ? "" : " in " + quote(stack)), hint);
}

}  // namespace ferry::core
