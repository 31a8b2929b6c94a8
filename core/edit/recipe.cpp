#include "edit/recipe.hpp"

#include "ferry/tree.hpp"
#include "io/digest.hpp"
#include "tree_metadata/typed_text.hpp"

namespace ferry::core {
namespace {

template <class... Parts>
void add_line(std::string& recipe, std::string_view edit, const Parts&... parts) {
  recipe += edit;
  (append_json_string(recipe, parts), ...);
  recipe += '\n';
}

/// The bytes count, and not the file's version, since a server may give none.
void add_bytes(std::string& recipe, const Source& file) {
  std::vector<std::byte> block(std::min<std::uint64_t>(file.size(), file.arena().context().budget.block_bytes));
  Crc32Sum sum;
  for (std::uint64_t at = 0; at < file.size(); at += block.size()) {
    const Bytes bytes = Bytes{block}.first(std::min<std::uint64_t>(block.size(), file.size() - at));
    file.read(at, bytes);
    sum.add(bytes, file.size() - at - bytes.size());
  }
  add_line(recipe, "bytes", concat(file.size()), concat(sum.value()));
}

void add_opened_companions(std::string& recipe, const Checkpoint& checkpoint) {
  for (const auto& [name, file] : checkpoint.companions_given_to_plugins()) {
    add_line(recipe, "companion", name);
    add_bytes(recipe, *file);
  }
}

}  // namespace

std::string recipe_of(const EditRequest& request) {
  std::string recipe;
  for (const std::string& glob : request.naming.includes) add_line(recipe, "include", glob);
  for (const std::string& glob : request.naming.excludes) add_line(recipe, "exclude", glob);
  for (const std::string& prefix : request.naming.stripped_prefixes) add_line(recipe, "strip-prefix", prefix);
  for (const auto& [pattern, replacement] : request.naming.renames) add_line(recipe, "rename", pattern, replacement);
  add_line(recipe, "add-prefix", request.naming.added_prefix);
  for (const Step& step : request.steps) {
    add_line(recipe, "transform", step.transform);
    for (const auto& [name, value] : step.settings) add_line(recipe, "step option", name, value);
  }
  const auto& [from, to, reversed_map, map] = request.layouts;
  // The line is left out where it says nothing, so that what release 1.0 began can be resumed.
  if (!(from + to + reversed_map + map).empty()) add_line(recipe, "layouts", from, to, reversed_map, map);
  add_line(recipe, "tied", request.drops_ties ? "drop" : "keep");
  if (const Casting& casting = request.casting; casting.dtype) {
    add_line(recipe, "cast", casting.dtype->name, casting.casts_all ? "all" : "", concat(int(casting.on_overflow)));
    for (const std::string& glob : casting.kept) add_line(recipe, "keep", glob);
  }
  for (const auto& [key, value] : request.metadata) add_line(recipe, "metadata", key, value);
  for (const auto& [name, value] : request.settings) add_line(recipe, "option", name, value);
  return recipe;
}

std::string recipe_of_transform(const Checkpoint& input, std::span<const ferry_operand> operands,
                                const std::vector<const Source*>& named_files) {
  std::string recipe;
  add_opened_companions(recipe, input);
  for (const ferry_operand& operand : operands) {
    const auto& checkpoint = static_cast<const Checkpoint&>(*operand.checkpoint);
    add_line(recipe, "operand", real_text(operand.strength), checkpoint.recipe);
    add_opened_companions(recipe, checkpoint);
    for (const FilePool::Member* file : checkpoint.arena().files())
      add_line(recipe, "file", file->path().filename().native(), concat(file->status().modified_ns));
  }
  for (const Source* file : named_files) add_bytes(recipe, *file);
  return recipe;
}

}  // namespace ferry::core
