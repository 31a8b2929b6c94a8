#include "audit.hpp"

#include <set>
#include <unordered_map>

#include "fit.hpp"
#include "folder.hpp"
#include "model_config.hpp"
#include "pipeline.hpp"
#include "quantisation.hpp"
#include "tie_flag.hpp"

namespace ferry::index {
namespace {

/// Empty if they agree. One may have more tensors, since formats differ in whether they repeat a tied one.
std::string difference(const Weights& taken, const Weights& shadowed) {
  std::unordered_map<std::string_view, const HeldTensor*> named;
  for (const HeldTensor& tensor : taken.tensors) named.emplace(tensor.info().name, &tensor);
  bool has_common = false;
  for (const HeldTensor& tensor : shadowed.tensors) {
    const auto twin = named.find(tensor.info().name);
    if (twin == named.end()) continue;
    if (!is_same(*twin->second, tensor)) return "whose tensor " + quote(twin->first) + " differs";
    has_common = true;
  }
  return has_common ? "" : "which has other tensors";
}

void audit_rivals(const Input& folder, const std::string& entry, const Weights& weights, Catalog& catalog) {
  // Weights by an unusual name were chosen by the config, over the plain ones of transformers.
  const WeightName own = parse_weight_name(entry, catalog).value_or(WeightName{});
  std::set<std::string> accounted{entry};
  for (const Weights::File& file : weights.files) accounted.insert(file.path);
  std::vector<std::string> orphans;
  for (const WeightName& rival : weight_names(folder.entries, catalog)) {
    if (!rival.is_rival_of(own) || rival.preference == WeightName::unknown_to_loaders || accounted.contains(rival.path))
      continue;
    if (rival.role == WeightName::Role::shard) {
      orphans.push_back(rival.path);
      continue;
    }
    std::string problem;
    try {
      const Weights shadowed = open_weights(rival.path, catalog);
      for (const Weights::File& file : shadowed.files) accounted.insert(file.path);
      problem = difference(weights, shadowed);
    } catch (const Error& error) {
      problem = "which cannot be read: " + error.message();
    }
    if (!problem.empty())
      catalog.flaw(concat(quote(entry), " shadows ", quote(rival.path), ", ", problem, "; remove the stale one"));
  }
  if (orphans.empty()) return;
  catalog.flaw(concat("no index lists ", quote_some(orphans),
                      ", which a loader that takes every shard would mix with the weights"));
}

}  // namespace

void audit_model(const Input& folder, const std::string& entry, const Weights& weights,
                 const std::optional<config::Config>& settings, Catalog& catalog) {
  audit_rivals(folder, entry, weights, catalog);
  const auto name = parse_weight_name(entry, catalog);
  if (!settings || (name && name->family == Family::adapter)) return;
  const std::string config_path = concat(name ? name->folder : "", config_name);
  if (const auto fault = encoding_fault(*settings, config_path)) catalog.flaw(*fault);
  if (const auto broken = find_broken_tie(*settings, config_path, weights.tensors))
    broken->mended ? catalog.flaw(broken->text) : catalog.warn(broken->text);
  // Weights by any other name, such as Mistral's, are not the ones that the config is for.
  if (!name && settings->find({named_weights_key}) == nullptr) return;
  const models::Fit fit = check_fit({*settings, weights.tensors, entry, weights.metadata,
                                     has_quantiser_file(folder.entries, folder_of(config_path))});
  for (const std::string& fault : fit.faults) catalog.flaw(concat(quote(entry), " does not fit its config: ", fault));
  for (const std::string& warning : fit.warnings) catalog.warn(warning);
}

void audit_pipeline(const Input& folder, const Session& session) {
  std::set<std::string, std::less<>> with_weights;
  for (const std::string_view name : folder.entries) {
    if (is_one_of(suffix_of(name), ".onnx .msgpack") || parse_weight_name(name, session))
      with_weights.emplace(folder_of(name));
  }
  for (const std::string_view name : folder.entries) {
    if (file_of(name) == config_name && is_component_folder(folder_of(name)) && !with_weights.contains(folder_of(name)))
      session.flaw(concat("the component ", quote(folder_of(name)), " has a config and no weights"));
  }
}

}  // namespace ferry::index
