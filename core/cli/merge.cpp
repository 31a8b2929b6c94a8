// The merge verb, which is a conversion whose source is a recipe.
#include <fmt/core.h>

#include "edit_flags.hpp"
#include "ferry/merge_method.h"
#include "terminal.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

/// The recipe that the models and flags of a command line stand for. JSON is YAML too.
std::string recipe_of(const MergeArguments& arguments) {
  JsonWriter json;
  json.begin_object().member("merge_method", arguments.method.empty() ? "linear" : arguments.method);
  if (!arguments.base.empty()) json.member("base_model", arguments.base);
  json.key("models").begin_array();
  for (const std::string& typed : std::span{arguments.paths}.first(arguments.paths.size() - 1)) {
    const EditOperand model = operand_of(typed, "a model");
    json.begin_object().member("model", model.path);
    if (model.path != typed)
      json.key("parameters").begin_object().key("weight").raw(fmt::format("{}", model.strength)).end();
    json.end();
  }
  json.end().key("parameters").begin_object();
  for (const auto& [name, value] : parse_settings(arguments.parameters, "--set")) json.key(name).raw(value);
  json.end();
  return last_line(json);
}

}  // namespace

int merge(const CommonArguments& common, SourceArguments source, const MergeArguments& arguments,
          DestinationArguments destination) {
  const bool has_recipe = arguments.paths.size() == 2 && arguments.base.empty();
  if (has_recipe && (!arguments.method.empty() || !arguments.parameters.empty())) {
    throw Error(Errc::invalid_argument, "--method and --set have no effect on a recipe",
                "change the recipe, or name at least two models before the destination");
  }
  source.format = FERRY_MERGE_FORMAT;
  source.path = arguments.paths.front();
  if (!has_recipe) {
    source.recipe = recipe_of(arguments);
    source.settings.emplace_back("shorthand=true");
  }
  if (!source.root.empty()) source.settings.push_back("model-root=" + std::exchange(source.root, {}));
  if (!arguments.random_seed.empty()) source.settings.push_back("random-seed=" + arguments.random_seed);
  if (arguments.truncates_embeddings) source.settings.emplace_back("truncate-embeddings=true");
  if (arguments.mixes_architectures) source.settings.emplace_back("mix-architectures=true");
  if (!arguments.copies_tokenizer) source.settings.emplace_back("copy-tokenizer=false");
  if (!arguments.writes_model_card) source.settings.emplace_back("model-card=false");

  destination.path = arguments.paths.back();
  if (!arguments.is_safe_serialization && destination.format.empty()) destination.format = "pt";
  for (const std::string& flag : arguments.idle_flags) {
    if (!common.quiet)
      print_to_error_stream(concat("note: ", flag, " tunes mergekit's engine, and has no effect here\n"));
  }
  return convert(common, source, destination);
}

}  // namespace ferry::cli
