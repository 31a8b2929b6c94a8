#include "models/fit.hpp"

#include "classes/mismatches.hpp"
#include "classes/prefixes.hpp"
#include "models/model.hpp"
#include "models/names.hpp"

namespace ferry::models {
namespace {

constexpr std::size_t most_shown = 4;

/// In names and shapes, whatever the order.
bool has_same_tensors(const std::vector<StoredTensor>& tensors, const std::vector<StoredTensor>& others) {
  if (tensors.size() != others.size()) return false;
  std::unordered_map<std::string_view, const StoredTensor*> named;
  named.reserve(others.size());
  for (const StoredTensor& other : others) named.emplace(other.name, &other);
  return std::all_of(tensors.begin(), tensors.end(), [&named](const StoredTensor& tensor) {
    const auto twin = named.find(tensor.name);
    if (twin == named.end()) return false;
    const std::optional<ShapeView>& shape = twin->second->shape;
    return !shape || !tensor.shape ||
           std::equal(shape->begin(), shape->end(), tensor.shape->begin(), tensor.shape->end());
  });
}

/// Loaders take either of two tensors that they give one name, so two copies of a model would load as a mixture.
void check_repeated_names(const LoadedWeights& weights, Fit& fit) {
  std::vector<std::string> pairs;
  for (const auto& [name, group] : weights.groups()) {
    std::vector<std::string_view> whole;
    for (const StoredTensor* tensor : group.tensors) {
      if (!is_packed_name(tensor->name)) whole.push_back(tensor->name);
    }
    if (!group.is_converted && whole.size() > 1) pairs.push_back(concat(quote(whole[0]), " and ", quote(whole[1])));
  }
  if (pairs.empty()) return;
  fit.faults.push_back(concat(pairs.front(), " are one tensor to loaders",
                              pairs.size() == 1 ? "" : concat(", as are ", count_of(pairs.size() - 1, "more pair"))));
  fit.remedies = {"--root or --exclude, to keep one copy of the weights"};
}

std::vector<std::string_view> values_of(const std::map<std::string, std::string>& entries) {
  std::vector<std::string_view> values;
  values.reserve(entries.size());
  for (const auto& entry : entries) values.emplace_back(entry.second);
  return values;
}

void describe(const Mismatches& found, Fit& fit) {
  for (const auto& entry : found.short_lists) fit.faults.push_back(entry.second);
  if (!found.missing.empty()) {
    fit.faults.push_back(
        concat("it lacks ", count_of(found.missing.size(), "tensor"),
               ", which loaders would make random: ", quote_some(values_of(found.missing), most_shown)));
  }
  const std::vector<std::string_view> misshapen = values_of(found.misshapen);
  for (std::size_t at = 0; at < std::min(misshapen.size(), most_shown); ++at) fit.faults.emplace_back(misshapen[at]);
  if (misshapen.size() > most_shown)
    fit.faults.back() += concat(", and ", misshapen.size() - most_shown, " more have a wrong shape");
  for (const auto& [key, values] : found.other_values) {
    if (values.size() == 1) fit.remedies.push_back(concat("--config ", printable(key), '=', *values.begin()));
  }
  if (!found.absent_head.empty()) {
    fit.warnings.push_back("the weights are those of the base model alone, so loaders would make up " +
                           quote_some(found.absent_head, most_shown));
  }
  if (!found.unexpected.empty()) {
    fit.warnings.push_back(concat("the config's model is not known to have a place for ",
                                  count_of(found.unexpected.size(), "tensor"),
                                  ", which loaders may pass by: ", quote_some(found.unexpected, most_shown)));
  }
}

/// Says so if the head is missing only because the config does not tie it.
void explain_untied_head(const ModelClass* model, const Mismatches& found, const LoadedWeights& weights, Fit& fit) {
  const auto is_head = [&](const auto& entry) {
    return model == nullptr ? usual_role(entry.first) == TokenRole::head : entry.first == model->token_weight("head");
  };
  if (std::none_of(found.missing.begin(), found.missing.end(), is_head)) return;
  if (model != nullptr && (!model->can_tie_head() || !weights.provides(model->token_weight("embedding")))) return;
  fit.faults.push_back(concat("the head is not stored, and ", tie_flag, " is not true"));
  // In one shard of several, the head is missing for another reason.
  if (found.missing.size() == 1 && found.short_lists.empty())
    fit.remedies.push_back(
        concat("--config ", tie_flag,
               "=true (only if the head is the embedding, and no --root or --exclude has left it out)"));
}

/// For a model that the table lacks, and so no more than a warning.
void warn_of_absent_head(const config::Config& config, const std::vector<StoredTensor>& tensors, Fit& fit) {
  const std::vector<Value>& classes = member(config.root(), "architectures").items;
  const auto has = [&tensors](const auto& is_it) { return std::any_of(tensors.begin(), tensors.end(), is_it); };
  const auto is_embedding = [](const StoredTensor& one) { return usual_role(one.name) >= TokenRole::embedding; };
  const auto may_be_head = [](const StoredTensor& one) {
    return usual_role(one.name) == TokenRole::head || one.name.find("head") != std::string_view::npos;
  };
  if (config.find({std::string{tie_flag}}) == nullptr || is_tie_flag_set(config.root()) || classes.empty() ||
      !classes.front().text.ends_with("ForCausalLM") || !has(is_embedding) || has(may_be_head))
    return;
  fit.warnings.push_back(concat("the config has ", tie_flag,
                                " false, but no tensor is named like a head, so loaders may make a random one"));
}

/// This needs no class: an embedding that has the old number of rows shows that the key gives them.
void check_changed_vocabularies(const config::Config& config, const std::vector<StoredTensor>& tensors,
                                const Reference& reference, Fit& fit) {
  for (const auto& [key, old_size] : reference.old_vocabularies) {
    const std::vector<std::string_view> words = split(key, '.');
    const Value* size = config.find({words.begin(), words.end()});
    const auto with_rows = [&tensors](std::uint64_t rows) {
      return std::find_if(tensors.begin(), tensors.end(), [rows](const StoredTensor& one) {
        return usual_role(one.name) >= TokenRole::embedding && one.shape && one.shape->size() == 2 &&
               one.shape->front() == rows;
      });
    };
    const auto unchanged = with_rows(old_size);
    if (size == nullptr || unchanged == tensors.end() || with_rows(size->bits) != tensors.end()) continue;
    fit.faults.push_back(concat(quote(unchanged->name), " has ", count_of(old_size, "row"), ", not ", size->bits));
    fit.remedies.push_back(concat("--config ", printable(key), '=', old_size));
  }
}

}  // namespace

Fit check_fit(const config::Config& config, const std::vector<StoredTensor>& tensors, const Reference& reference,
              bool is_for_transformers) {
  const std::shared_ptr<const ModelClass> model = ModelClass::of(config.root());
  const bool has_exact_names = model && model->has_exact_names() && is_for_transformers;
  Fit fit;
  if (!model) warn_of_absent_head(config, tensors, fit);
  // Weights that are the reference's own can only be at odds with the class.
  const bool differs = !reference.tensors.empty() && !has_same_tensors(tensors, reference.tensors);
  if (!has_exact_names && !differs) {
    check_changed_vocabularies(config, tensors, reference, fit);
    return fit;
  }

  const std::vector<StoredTensor> none;
  const LoadedWeights weights{model.get(), tensors, false};
  const LoadedWeights original{model.get(), differs ? reference.tensors : none, true};
  Mismatches found;
  Mismatches of_original;
  if (has_exact_names) compare_with_class(*model, config, weights, found);
  if (has_exact_names && differs) compare_with_class(*model, config, original, of_original);
  // A reference that does not fit the class says nothing: the edits may be there to mend it.
  if (differs && !of_original.lacks_tensors() && !(reference.is_quantised_anew && original.is_quantised()))
    compare_with_reference(model.get(), config, weights, original, reference.new_sizes, found);

  describe(found, fit);
  if (fit.faults.empty()) check_changed_vocabularies(config, tensors, reference, fit);
  explain_untied_head(model.get(), found, weights, fit);
  // A published model loads as it did before, whatever names it repeats.
  const bool has_new_names = differs || reference.tensors.empty();
  if (has_new_names) check_repeated_names(weights, fit);
  const bool has_root =
      has_new_names && has_exact_names && fit.faults.empty() && check_overlooked_root(*model, weights, fit);
  if (!has_root && !found.lacks_tensors()) return fit;
  const auto is_of_adapter = [](const StoredTensor& tensor) {
    return tensor.name.find(".lora_A.") != std::string_view::npos;
  };
  if (std::any_of(tensors.begin(), tensors.end(), is_of_adapter)) {
    fit.remedies = {"--lora with the same file, since it holds an adapter that is not folded in"};
    return fit;
  }
  if (std::string remedy = prefix_remedy(model.get(), weights, original, found); !remedy.empty())
    fit.remedies = {std::move(remedy)};
  return fit;
}

void require_fit(const Fit& fit, std::string_view way_out) {
  if (fit.faults.empty()) return;
  std::string text = "the weights do not fit the model's config:";
  for (const std::string& fault : fit.faults) text += concat(' ', fault, ';');
  text.pop_back();
  std::string hint;
  for (const std::string& remedy : fit.remedies) hint += concat(hint.empty() ? "try " : " ", remedy);
  if (hint.empty()) hint = "give all of the model's weights, and the config that they were made for";
  throw Error(Errc::invalid_argument, text, concat(hint, "; to ", way_out, ", pass --partial"));
}

}  // namespace ferry::models
