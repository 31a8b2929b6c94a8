// The merge verb, which is a conversion whose source is a recipe.
#include "commands.hpp"
#include "ferry/edits.h"
#include "ferry/error.hpp"
#include "ferry/merge_method.h"
#include "merge_recipe.hpp"

namespace ferry::cli {
namespace {

/// The library is given the recipe that the flags stand for as a stream of one line, which the user has never seen.
Error without_the_recipe(const Error& error) {
  std::string message = error.message();
  for (const auto& [said, meant] :
       {std::pair<std::string_view, std::string_view>{"cannot open the stream: line 1:", "cannot merge:"},
        {"cannot open the stream:", "cannot merge:"},
        {"cannot convert the stream to", "cannot merge into"}}) {
    if (message.starts_with(said)) message.replace(0, said.size(), meant);
  }
  return {error.code(), message, error.hint()};
}

/// The adapter of BASE+ADAPTER is folded as the recipe is read, so its options become reading options. They stay
/// writing options too if --lora folds another into the result.
void move_folding_options(DestinationArguments& destination, SourceArguments& source) {
  const auto is_for_fold = [](const std::string& setting) { return setting.starts_with(FERRY_ADAPTER_TRANSFORM); };
  std::copy_if(destination.settings.begin(), destination.settings.end(), std::back_inserter(source.settings),
               is_for_fold);
  if (destination.edits.skips_unmatched) source.settings.emplace_back("lora-unmatched=skip");
  if (!destination.edits.adapters.empty()) return;
  std::erase_if(destination.settings, is_for_fold);
  destination.edits.skips_unmatched = false;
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
    source.recipe = recipe_of({arguments.method, arguments.base, arguments.parameters},
                              std::span{arguments.paths}.first(arguments.paths.size() - 1));
    source.settings.emplace_back("shorthand=true");
  }
  if (!source.root.empty()) source.settings.push_back("model-root=" + std::exchange(source.root, {}));
  if (!arguments.random_seed.empty()) source.settings.push_back("random-seed=" + arguments.random_seed);
  if (arguments.truncates_embeddings) source.settings.emplace_back("truncate-embeddings=true");
  if (arguments.mixes_architectures) source.settings.emplace_back("mix-architectures=true");
  if (!arguments.copies_tokenizer) source.settings.emplace_back("copy-tokenizer=false");
  if (!arguments.writes_model_card) source.settings.emplace_back("model-card=false");

  move_folding_options(destination, source);

  destination.path = arguments.paths.back();
  if (!arguments.is_safe_serialization && destination.format.empty()) destination.format = "pt";
  for (const std::string& flag : arguments.idle_flags)
    destination.notes.push_back(flag + " tunes mergekit's engine, and has no effect here");
  try {
    return convert(common, source, destination);
  } catch (const Error& error) {
    throw has_recipe ? error : without_the_recipe(error);
  }
}

}  // namespace ferry::cli
