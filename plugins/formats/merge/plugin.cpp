// Reads a merge recipe as a checkpoint, whose tensors are computed from those of its models when they are read.
#include "ferry/plugin.hpp"

#include "assembly.hpp"
#include "lora/options.hpp"
#include "model_files.hpp"

namespace ferry::merge {
namespace {

void warn_of_idle_filters(const Recipe& recipe, const Session& session) {
  recipe.parameters.warn_of_idle_filters(session);
  for (const Module& module : recipe.modules) {
    module.parameters.warn_of_idle_filters(session);
    for (const Slice& slice : module.slices) {
      slice.parameters.warn_of_idle_filters(session);
      for (const SliceSource& source : slice.sources) source.parameters.warn_of_idle_filters(session);
    }
  }
}

Recipe read_recipe(const Input& input, const Catalog& catalog) try {
  if (input.is_folder() || input.source.size() > yaml::most_bytes)
    throw Error(Errc::invalid_argument, "it is no recipe, which is a YAML file of at most 1 MiB",
                "to merge models without one, name at least two");
  return parse_recipe(input.source.read_all(), catalog.flag_option("shorthand", false), catalog);
} catch (const Error& error) {
  // A person wrote it, so advice about damaged downloads would mislead.
  throw Error(error.code() == Errc::malformed ? Errc::invalid_argument : error.code(), error.message(), error.hint());
}

class Loader final : public TensorLoader {
 public:
  // A recipe can name any file or URL, so a downloaded file must never be taken for one.
  Match probe(const Input& /*input*/) const override { return Match::no; }

  void load(const Input& input, Catalog& catalog) const override {
    const Recipe recipe = read_recipe(input, catalog);
    InputModels inputs;
    for (const Reference& model : recipe.models)
      inputs.emplace_back(model, inputs.empty() ? nullptr : &inputs.front(), catalog);
    require_no_adapters(inputs);

    const std::optional<ChildCheckpoint> named = catalog.take_companions(inputs.front().checkpoint());
    const ModelFiles files = named ? ModelFiles{*named, "the folder of --companions", true}
                                   : ModelFiles{inputs.front().checkpoint(), quote(inputs.front().label())};

    Mismatches mismatches;
    compare_configs(inputs, files, mismatches, catalog);
    const Outline outline = outline_merge(recipe, inputs, mismatches, catalog);
    std::optional<Vocabulary> rebuilt;
    if (recipe.tokenizer) {
      if (keys_of_token_rows(inputs.front()).empty())
        throw Error(Errc::unsupported, "the recipe has a tokenizer, and it is not known which tensor is the embedding");
      rebuilt.emplace(recipe, inputs, catalog);
    } else {
      compare_tokens(inputs, mismatches, catalog);
    }
    const Vocabulary* vocabulary = rebuilt ? &*rebuilt : nullptr;
    Assembly assembly{recipe, inputs, outline, vocabulary, catalog};
    for (const OutputTensor& tensor : outline.tensors) assembly.check(tensor, mismatches);
    const auto is_merged = [](const OutputTensor& tensor) { return !tensor.is_copied; };
    if (std::none_of(outline.tensors.begin(), outline.tensors.end(), is_merged))
      mismatches.add("no weights", "are in all of them");
    mismatches.fail_if_any();
    warn_of_idle_filters(recipe, catalog);

    for (const OutputTensor& tensor : outline.tensors) assembly.add(tensor);
    const TokenChanges tokens = token_changes(inputs, vocabulary, assembly.token_count(), catalog);
    require_fitting_tokenizer(inputs.front(), files, tokens, catalog);
    write_config(outline, inputs, files, tokens, recipe, catalog);
    write_metadata(recipe, inputs, catalog);
    write_tokenizer(recipe, inputs, files, tokens, catalog);
    write_further_modules(recipe, inputs, files, catalog);
    write_model_card(recipe, catalog);
  }
};

}  // namespace
}  // namespace ferry::merge

FERRY_PLUGIN(plugin) {
  // The adapter of BASE+ADAPTER is folded as the recipe is read.
  const auto for_reading = [](ferry_option option) {
    option.direction = FERRY_OPTION_READ;
    return option;
  };
  plugin.add_format<ferry::merge::Loader>(
      {.name = FERRY_MERGE_FORMAT,
       .summary = "A merge recipe, as the model that it makes",
       .priority = 300,
       .options =
           {{"random-seed", "N", "For the methods that drop values at random (default 0)", FERRY_OPTION_READ},
            {"truncate-embeddings", "true|false", "Cut embeddings and heads to the smallest vocabulary",
             FERRY_OPTION_READ},
            {"mix-architectures", "true|false", "Merge models whose configs name other architectures",
             FERRY_OPTION_READ},
            {"model-root", "KEY", "Take only this subtree of each model", FERRY_OPTION_READ},
            {"copy-tokenizer", "true|false", "Give the merge the base's tokenizer (default true)", FERRY_OPTION_READ},
            {"model-card", "true|false", "Give it a model card and the recipe (default true)", FERRY_OPTION_READ},
            {"shorthand", "true|false",
             "Weights are 1 unless they are set, and of two models the first may be the base", FERRY_OPTION_READ},
            for_reading(ferry::lora::alpha_option),
            for_reading(ferry::lora::tied_option),
            for_reading(ferry::lora::unmatched_option)},
       .flags = FERRY_EXTENSION_ON_REQUEST},
      {});
}
