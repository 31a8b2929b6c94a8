#include "classes/prefixes.hpp"

#include "models/names.hpp"

namespace ferry::models {
namespace {

// A few names show a wrong prefix as well as all do.
constexpr std::size_t most_sampled_names = 64;
constexpr int most_prefix_words = 8;

/// The prefixes without which `fits` accepts a name, if together they do that for half of the names. There are several
/// where a checkpoint has copies of the model, as with an average of the weights.
template <class Fits>
std::vector<std::string_view> likely_prefixes(const std::vector<std::string_view>& names, const Fits& fits) {
  std::map<std::string_view, std::size_t> counts;
  const std::size_t step = names.size() / most_sampled_names + 1;
  std::size_t sampled = 0;
  for (std::size_t at = 0; at < names.size(); at += step, ++sampled) {
    std::size_t end = 0;
    for (int word = 0; word < most_prefix_words && (end = names[at].find('.', end) + 1) > 0; ++word) {
      if (fits(names[at].substr(end))) ++counts[names[at].substr(0, end)];
    }
  }
  std::vector<std::pair<std::string_view, std::size_t>> ranked{counts.begin(), counts.end()};
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& one, const auto& other) { return one.second > other.second; });
  std::vector<std::string_view> prefixes;
  std::size_t covered = 0;
  for (const auto& entry : ranked) {
    const std::string_view prefix = entry.first;
    const auto overlaps = [prefix](std::string_view other) {
      return prefix.starts_with(other) || other.starts_with(prefix);
    };
    if (4 * entry.second < 3 * ranked.front().second || std::any_of(prefixes.begin(), prefixes.end(), overlaps))
      continue;
    prefixes.push_back(prefix);
    covered += entry.second;
  }
  std::sort(prefixes.begin(), prefixes.end());
  return 2 * covered >= sampled ? prefixes : std::vector<std::string_view>{};
}

std::string root_flag(std::string_view prefix) { return "--root " + printable(prefix.substr(0, prefix.size() - 1)); }

/// The first word, with its dot, if all stored names start with it; otherwise empty.
std::string_view common_root(const LoadedWeights& weights) {
  std::optional<std::string_view> root;
  for (const auto& [name, group] : weights.groups()) {
    for (const StoredTensor* tensor : group.tensors) {
      const std::string_view first = tensor->name.substr(0, tensor->name.find('.') + 1);
      if (root && first != root) return {};
      root = first;
    }
  }
  return root.value_or("");
}

/// For weights of which most are strays to the model.
std::string remedy_for_strays(const ModelClass* model, const LoadedWeights& weights, const LoadedWeights& reference) {
  const auto is_wanted = [&](const std::string& name) {
    return reference.find(name) != nullptr || (model != nullptr && model->is_listed(name));
  };
  const auto is_wanted_rest = [&](std::string_view rest) { return is_wanted(weights.loaded_name(rest)); };
  std::vector<std::string_view> names;
  std::vector<std::string_view> strays;
  for (const auto& [name, group] : weights.groups()) {
    names.push_back(group.tensors.front()->name);
    if (!is_wanted(name)) strays.push_back(names.back());
  }
  if (2 * strays.size() < names.size()) return {};
  if (const auto copies = likely_prefixes(names, is_wanted_rest); copies.size() > 1) {
    std::string choices;
    for (const std::string_view copy : copies) choices += concat(choices.empty() ? "" : " or ", root_flag(copy));
    return choices;
  }
  if (const auto extra = likely_prefixes(strays, is_wanted_rest); !extra.empty())
    return "--strip-prefix " + printable(extra.front());
  std::vector<std::string_view> lacking;
  for (const auto& [name, group] : reference.groups()) {
    if (weights.find(name) == nullptr) lacking.push_back(group.tensors.front()->name);
  }
  const auto absent =
      likely_prefixes(lacking, [&](std::string_view rest) { return weights.lookup(rest) != Stored::nothing; });
  return absent.empty() ? "" : "--add-prefix " + printable(absent.front());
}

/// Loaders overlook one more "model." before most names, but not before the head's, which is then missing.
std::string remedy_for_missing(const LoadedWeights& weights, const Mismatches& found) {
  const std::string_view root = common_root(weights);
  const auto is_missed = [&](const auto& entry) {
    return found.missing.contains(weights.loaded_name(entry.second.tensors.front()->name.substr(root.size())));
  };
  return !root.empty() && std::any_of(weights.groups().begin(), weights.groups().end(), is_missed) ? root_flag(root)
                                                                                                   : "";
}

/// A trainer's key "model" before names that start with "model." already. transformers 5 overlooks it, but neither its
/// earlier releases nor vLLM do. Returns the doubled prefix, or nothing.
std::string doubled_prefix(const ModelClass& model, const LoadedWeights& weights) {
  const std::string prefix = model.base_prefix() + '.';
  std::size_t under_prefix = 0;
  std::size_t doubled = 0;
  for (const auto& [name, group] : weights.groups()) {
    if (!name.starts_with(prefix) || !model.is_listed(name)) continue;
    ++under_prefix;
    if (group.tensors.front()->name == prefix + name) ++doubled;
  }
  return 2 * doubled > under_prefix ? prefix : "";
}

/// The stored name of a head that loaders would pass by, so that the embedding took its place. Empty if there is none.
std::string_view misplaced_head(const ModelClass& model, const LoadedWeights& weights) {
  const std::string head = model.token_weight("head");
  const std::string_view root = common_root(weights);
  if (root.empty() || weights.find(head) != nullptr) return {};
  for (const auto& [name, group] : weights.groups()) {
    const std::string_view stored = group.tensors.front()->name;
    if (!model.is_listed(name) && weights.loaded_name(stored.substr(root.size())) == head) return stored;
  }
  return {};
}

}  // namespace

std::string prefix_remedy(const ModelClass* model, const LoadedWeights& weights, const LoadedWeights& reference,
                          const Mismatches& found) {
  const std::string remedy = remedy_for_strays(model, weights, reference);
  return remedy.empty() ? remedy_for_missing(weights, found) : remedy;
}

bool check_overlooked_root(const ModelClass& model, const LoadedWeights& weights, Fit& fit) {
  if (const std::string doubled = doubled_prefix(model, weights); !doubled.empty()) {
    fit.faults.push_back(concat("the names start with ", quote(doubled), " twice, which most loaders do not expect"));
    fit.remedies = {root_flag(doubled)};
    return true;
  }
  const std::string_view head = misplaced_head(model, weights);
  if (head.empty()) return false;
  fit.faults.push_back(concat("loaders would pass by ", quote(head), ", and take the embedding for the head"));
  fit.remedies = {root_flag(common_root(weights))};
  return true;
}

}  // namespace ferry::models
