// The checks of a merge method: its result must be the same however it is read.
#include "conformance/computed.hpp"
#include "conformance/trial.hpp"
#include "ferry/merge.hpp"
#include "merge_recipe.hpp"
#include "models/files.hpp"

namespace ferry::cli::conformance {
namespace {

constexpr std::size_t generated_model_count = 4;

/// The recipes that the method may accept, from the most models to the fewest, each with a base and without.
std::vector<std::string> candidate_recipes(Trial& trial) {
  const Path folder = trial.new_folder();
  std::vector<std::string> paths;
  for (std::size_t variant = 0; variant < generated_model_count; ++variant) {
    paths.push_back(folder / concat(variant, '.', models::usual_format));
    const Case generated = weights_of_several_tiles(variant);
    generated.build(trial.context()).save(paths.back());
  }
  std::vector<std::string> recipes;
  for (const std::string base = paths.front(); paths.size() > 1; paths.pop_back()) {
    for (const std::string& named_base : {base, std::string{}}) {
      recipes.push_back(recipe_of(
          {.method = trial.extension().name, .base = named_base, .parameters = trial.setup().merge_parameters},
          std::span{paths}.subspan(1)));
    }
  }
  return recipes;
}

Checkpoint merged_by(const std::string& recipe, const Context& context) {
  return ferry::merge(context, recipe, {.settings = {{"shorthand", "true"}}});
}

/// Runs `compare(recipe, what one thread gives when it reads whole tensors)` for the first recipe that is accepted.
Conclusion with_accepted_recipe(Trial& trial, const char* what_held,
                                const std::function<void(const std::string&, const Checkpoint&)>& compare) {
  trial.step("merging generated weights");
  std::string first_refusal;
  for (const std::string& recipe : candidate_recipes(trial)) {
    std::optional<Checkpoint> plain;
    try {
      plain = merged_by(recipe, trial.new_context({.threads = 1}));
    } catch (const Error& error) {
      if (error.code() != Errc::invalid_argument && error.code() != Errc::unsupported) throw;
      if (first_refusal.empty()) first_refusal = error.message();
      continue;
    }
    compare(recipe, *plain);
    return {what_held};
  }
  return {"it refuses generated models; if it needs a parameter, pass it with --set: " + first_refusal, true};
}

Conclusion check_merged_offsets(Trial& trial) {
  return with_accepted_recipe(trial, "a merge gave the same bytes at any offset",
                              [&](const std::string& recipe, const Checkpoint& plain) {
                                require_same_at_any_offset(merged_by(recipe, trial.new_context({.threads = 1})), plain);
                                require_same_as_bf16(plain);
                              });
}

Conclusion check_merged_threads(Trial& trial) {
  return with_accepted_recipe(trial, "a merge gave the same bytes at any thread count and budget",
                              [&](const std::string& recipe, const Checkpoint& plain) {
                                for (const std::uint64_t memory_bytes : trial_budgets) {
                                  trial.step(concat("merging on 8 threads in ", memory_bytes >> 10U, " KiB"));
                                  const Context shared =
                                      trial.new_context({.threads = 8, .memory_bytes = memory_bytes});
                                  require_same(summarise(merged_by(recipe, shared)), summarise(plain));
                                }
                              });
}

}  // namespace

std::vector<Check> merge_method_checks() {
  return {{"offsets", check_merged_offsets}, {"threads", check_merged_threads}};
}

}  // namespace ferry::cli::conformance
