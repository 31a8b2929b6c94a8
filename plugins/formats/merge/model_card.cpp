#include "model_files.hpp"
#include "references.hpp"

namespace ferry::merge {
namespace {

constexpr std::string_view card_file = "README.md";
constexpr std::string_view recipe_file = "mergekit_config.yml";

/// More backticks in a row than the text has, so that nothing in it can end the code that they mark.
std::string fence_for(std::string_view text, std::size_t least) {
  std::string fence(least, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string as_code(std::string_view text) {
  const std::string fence = fence_for(text, 1);
  const char* space = fence.size() > 1 ? " " : "";
  return concat(fence, space, printable(text), space, fence);
}

/// With the flags that decide the values, which a recipe has no keys for.
std::string command_for(const Session& session) {
  std::string command = concat("ferry merge ", recipe_file, " merged/ --random-seed ",
                               session.number_option("random-seed", 0, 0, UINT64_MAX));
  if (session.flag_option("truncate-embeddings", false)) command += " --unsafe-truncate-embeddings";
  if (session.flag_option("mix-architectures", false)) command += " --allow-crimes";
  if (const auto root = session.option("model-root")) command += concat(" --root ", *root);
  return command;
}

}  // namespace

void write_model_card(const Recipe& recipe, Catalog& catalog) {
  // The base's own card describes another model.
  for (const std::string_view name : {card_file, recipe_file}) catalog.remove_companion(name);
  if (!catalog.flag_option("model-card", true)) return;
  std::string on_hub;
  std::string listed;
  for (const Reference& model : recipe.models) {
    listed += concat("- ", as_code(model.text), '\n');
    for (const std::string& name : {hub_name_of(model.path), hub_name_of(model.adapter)}) {
      if (name.empty()) continue;
      append_json_string(on_hub += "- ", name);
      on_hub += '\n';
    }
  }
  const std::string fence = fence_for(recipe.text, 3);
  catalog.set_companion(recipe_file, recipe.text);
  catalog.set_companion(
      card_file,
      concat(
          "---\n", on_hub.empty() ? "" : "base_model:\n", on_hub, "tags:\n- merge\n---\n\n",
          "# A merged model\n\nTensorFerry merged these models by the method ", as_code(recipe.method_name), ":\n\n",
          listed, "\n## Recipe\n\nTo repeat the merge, run ", as_code(command_for(catalog)),
          ".\nThis card does not record flags that edit the result or choose its files, such as `--lora`, `--dtype` or "
          "`--companions`.\n\n",
          fence, "yaml\n", recipe.text, recipe.text.ends_with('\n') ? "" : "\n", fence, '\n'));
}

}  // namespace ferry::merge
