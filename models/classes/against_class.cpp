#include "classes/formula.hpp"
#include "classes/mismatches.hpp"
#include "ferry/names.hpp"
#include "models/model.hpp"
#include "models/names.hpp"

namespace ferry::models {
namespace {

std::optional<std::uint64_t> stated_size(const ModelClass& model, std::size_t part, std::string_view formula) {
  return evaluate(formula, model.config_of(model.parts()[part]));
}

std::optional<std::uint64_t> stated_layers(const ModelClass& model, std::string_view list) {
  const auto found = model.layers().find(with_placeholders(list));
  return found == model.layers().end() ? std::nullopt : stated_size(model, found->second.part, found->second.formula);
}

class ClassComparison {
 public:
  ClassComparison(const ModelClass& model, const config::Config& config, const LoadedWeights& weights,
                  Mismatches& found)
      : model_(model),
        config_(config),
        weights_(weights),
        found_(found),
        is_quantised_(weights.is_quantised() || !quantisation_paths(config).empty()) {}

  void run() {
    for (const auto& [name, group] : weights_.groups()) {
      const Expected* expected = model_.expected_of(name);
      if (expected != nullptr) used_parts_.insert(expected->part);
      if (is_in_spare_layer(model_, name)) {
        if (!model_.is_ignored_by_pattern(name)) found_.unexpected.emplace(group.tensors.front()->name);
      } else if (expected != nullptr) {
        check_shape(name, group, *expected);
      }
    }
    check_labels();
    check_logits_bias();
    for (const auto& entry : model_.layers()) {
      if (!is_required(entry.second.part) || model_.has_tied_layers()) continue;
      for (const std::string& list : instances_of(entry.first)) check_layers(list, entry.second);
    }
    const bool is_complete = is_complete_config();
    for (const auto& [pattern, expected] : model_.tensors()) {
      if (!is_required(expected.part) || !(is_complete || is_untied_head(pattern))) continue;
      for (const std::string& name : instances_of(pattern)) check_presence(name);
    }
    for (const auto& [pattern, expected] : model_.biases()) check_biases(pattern, expected);
    excuse_absent_head();
  }

 private:
  /// A few keys that someone wrote by hand do not claim to describe the whole model.
  bool is_complete_config() const {
    return config_.find({"transformers_version"}) != nullptr ||
           std::any_of(model_.layers().begin(), model_.layers().end(),
                       [this](const auto& list) { return stated_layers(model_, list.first); });
  }

  bool is_untied_head(const std::string& name) const {
    return name == model_.token_weight("head") && config_.find({std::string{tie_flag}}) != nullptr &&
           weights_.provides(model_.token_weight("embedding"));
  }

  /// Where the config names no class, the weights may be those of a class with fewer parts, such as an encoder alone.
  bool is_required(std::size_t part) const {
    return model_.parts()[part].is_required &&
           (model_.is_stated() || used_parts_.empty() || used_parts_.contains(part));
  }

  /// The pattern with the numbers of the layers that the config asks for and the weights have.
  std::vector<std::string> instances_of(const std::string& pattern) const {
    std::vector<std::string> names;
    for (std::vector<std::string> open{pattern}; !open.empty();) {
      const std::string name = std::move(open.back());
      open.pop_back();
      const std::size_t mark = name.find(".#");
      if (mark == std::string::npos) {
        if (!name.starts_with('#')) names.push_back(name);
        continue;
      }
      const std::string list = name.substr(0, mark);
      const std::uint64_t count = stated_layers(model_, list).value_or(0);
      for (const std::uint64_t number : weights_.layers_in(list)) {
        if (number < count) open.push_back(concat(list, '.', number, name.substr(mark + 2)));
      }
    }
    return names;
  }

  /// The key with its path in the whole config, if the formula is nothing but a key.
  std::optional<std::string> key_of(std::string_view formula, std::size_t part) const {
    if (formula.find(' ') != std::string_view::npos) return std::nullopt;
    std::string key;
    for (const std::string& outer : model_.parts()[part].config_path) key += outer + '.';
    return key.append(formula);
  }

  void check_layers(const std::string& list, const Expected& expected) {
    const auto count = stated_size(model_, expected.part, expected.formula);
    if (!count) return;
    const std::set<std::uint64_t>& numbers = weights_.layers_in(list);
    const auto present = std::uint64_t(std::distance(numbers.begin(), numbers.lower_bound(*count)));
    if (present == *count) return;
    std::uint64_t first_gap = 0;
    while (numbers.contains(first_gap)) ++first_gap;
    const auto key = key_of(expected.formula, expected.part);
    std::string text = concat(quote(list), " has ", present, " of the ", count_of(*count, "layer"), " that ",
                              key.value_or("the config"), " asks for");
    if (first_gap < present) text += concat("; the first that it lacks is ", first_gap);
    found_.short_lists[list] = text;
    if (key && present > 0 && first_gap == present) found_.other_values[*key].insert(present);
  }

  void check_presence(const std::string& name) {
    // Each quantiser has its own names for what stands in a weight's place.
    const bool has_stand_in = is_quantised_ && leaf_of(name) != "bias" && weights_.has_under(module_of(name));
    if (!weights_.provides(name) && !has_stand_in && !model_.may_lack(name)) found_.missing[name] = name;
  }

  void check_biases(const std::string& pattern, const Expected& expected) {
    const Value& flag = member(model_.config_of(model_.parts()[expected.part]), expected.formula);
    if (!flag.is(Value::Kind::boolean) || !is_required(expected.part)) return;
    for (const std::string& name : instances_of(pattern)) {
      if (flag.bits == 0) {
        // Some quantisers give every layer a bias of zeros.
        const LoadedWeights::Group* group = is_quantised_ ? nullptr : weights_.find(name);
        if (group != nullptr) found_.unexpected.emplace(group->tensors.front()->name);
      } else if (weights_.has_under(module_of(name))) {
        check_presence(name);
      }
    }
  }

  void check_shape(const std::string& name, const LoadedWeights::Group& group, const Expected& expected) {
    const std::vector<std::string_view> formulas = split(expected.formula, ',');
    if (formulas.empty()) return;
    if (group.is_converted) return check_stack(name, group, formulas.front(), expected.part);
    const StoredTensor& tensor = *group.tensors.front();
    if (!tensor.shape || !tensor.is_float) return;
    const ShapeView shape = *tensor.shape;
    if (has_shape_of_its_tie(name, shape)) return;
    // Some quantisers label their packed matrices as floats.
    if (is_quantised_ && shape.size() > 1 && name != model_.token_weight("embedding")) return;
    const std::vector<std::optional<std::uint64_t>> sizes = stated_shape(model_, name);
    if (std::none_of(sizes.begin(), sizes.end(), [](const auto& size) { return size.has_value(); })) return;
    bool fits = sizes.size() == shape.size();
    std::string wanted;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      wanted += concat(axis == 0 ? "[" : ", ", sizes[axis] ? concat(*sizes[axis]) : "any");
      if (!sizes[axis] || sizes.size() != shape.size()) continue;
      fits = fits && sizes[axis] == shape[axis];
      if (const auto key = key_of(formulas[axis], expected.part)) note_value(*key, *sizes[axis], shape[axis]);
    }
    if (!fits) found_.misshapen[name] = concat(quote(tensor.name), " is ", shape_text(shape), ", not ", wanted, ']');
  }

  /// None if it is not stored as one tensor of floats.
  std::optional<ShapeView> stored_shape(std::string_view name) const {
    const LoadedWeights::Group* group = weights_.find(name);
    return group == nullptr || group->is_converted || !group->tensors.front()->is_float ? std::nullopt
                                                                                        : group->tensors.front()->shape;
  }

  /// A tied name has its source's sizes, whatever the config says of its own.
  bool has_shape_of_its_tie(const std::string& name, ShapeView shape) const {
    return std::any_of(model_.ties().begin(), model_.ties().end(), [&](const ClassTie& tie) {
      if (std::find(tie.names.begin() + 1, tie.names.end(), name) == tie.names.end()) return false;
      const auto source = stored_shape(tie.names.front());
      return source && std::equal(source->begin(), source->end(), shape.begin(), shape.end());
    });
  }

  /// The number of labels is no key of the config, so the table has no formula for it.
  void check_labels() {
    if (!model_.is_stated() || !model_.wraps_base_model() || !model_.name().ends_with("Classification") ||
        model_.name().find("ZeroShot") != std::string::npos || is_quantised_)
      return;
    for (const std::string_view layer : label_layers) {
      for (const auto& [name, group] : weights_.groups()) {
        const auto shape = stored_shape(name);
        if (is_under(name, model_.base_prefix()) || !concat('.', name).ends_with(concat('.', layer, ".weight")) ||
            !shape || shape->size() != 2)
          continue;
        // A pooler's attention has an out_proj too.
        if (name.find("attn.") != std::string::npos) continue;
        // A head may count something else that the config states, such as speakers.
        if (const auto sizes = stated_shape(model_, name); !sizes.empty() && sizes.front()) return;
        const std::uint64_t labels = label_count(config_.root());
        if (shape->front() == labels) return;
        found_.misshapen[name] = concat(quote(group.tensors.front()->name), " has ", count_of(shape->front(), "row"),
                                        ", and the config ", count_of(labels, "label"));
        found_.other_values["num_labels"].insert(shape->front());
        return;
      }
    }
  }

  void check_logits_bias() {
    const std::string head = model_.token_weight("head");
    // Marian's decoder may have a vocabulary of its own, and the head is then tied to that embedding.
    const std::string decoder = concat(model_.base_prefix(), ".decoder.embed_tokens.weight");
    const auto logits = stored_shape(weights_.find(head) != nullptr      ? head
                                     : weights_.find(decoder) != nullptr ? decoder
                                                                         : model_.token_weight("embedding"));
    for (const auto& [name, group] : weights_.groups()) {
      const auto shape = is_logits_bias(name) ? stored_shape(name) : std::nullopt;
      if (shape && logits && !logits->empty() && element_count(*shape) != logits->front())
        found_.misshapen[name] = concat(quote(name), " is ", shape_text(*shape), ", not [1, ", logits->front(), ']');
    }
  }

  /// A key is worth changing only if all tensors agree on another value.
  void note_value(const std::string& key, std::uint64_t stated, std::uint64_t seen) {
    if (seen == stated) {
      confirmed_keys_.insert(key);
      found_.other_values.erase(key);
    } else if (!confirmed_keys_.contains(key)) {
      found_.other_values[key].insert(seen);
    }
  }

  void check_stack(const std::string& name, const LoadedWeights::Group& group, std::string_view formula,
                   std::size_t part) {
    const auto rows = group.stacked_per_row == 0 || is_quantised_ ? std::nullopt : stated_size(model_, part, formula);
    if (!rows) return;
    if (group.tensors.size() % group.stacked_per_row == 0 && group.tensors.size() / group.stacked_per_row == *rows)
      return check_size_of_experts(name, group);
    found_.misshapen[name] = concat(quote(name), " is made of ", count_of(group.tensors.size(), "tensor"), ", not of ",
                                    group.stacked_per_row, " for each of ", count_of(*rows, "expert"));
  }

  /// Loading may join and transpose an expert's tensors, so only the numbers of their values are compared.
  void check_size_of_experts(const std::string& name, const LoadedWeights::Group& group) {
    Shape stated;
    for (const std::optional<std::uint64_t>& size : stated_shape(model_, name)) {
      if (!size) return;
      stated.push_back(*size);
    }
    std::uint64_t values = 0;
    for (const StoredTensor* tensor : group.tensors) {
      if (!tensor->shape || !tensor->is_float) return;
      values += element_count(*tensor->shape);
    }
    for (const std::uint64_t size : stated) values = size != 0 && values % size == 0 ? values / size : 0;
    if (values == 1) return;
    found_.misshapen[name] = concat(quote(group.tensors.front()->name), " and the other experts do not make up the ",
                                    shape_text(stated), " of ", quote(name));
  }

  /// Models are published without the head that they were trained with, to be given a new one. That is no excuse for a
  /// language model that has its base prefix and lacks only its head.
  void excuse_absent_head() {
    if (!model_.wraps_base_model()) return;
    const std::string base = model_.base_prefix() + '.';
    const auto is_outside = [&base](const auto& entry) { return !entry.first.starts_with(base); };
    if (std::any_of(weights_.groups().begin(), weights_.groups().end(), is_outside)) return;
    const std::string head = model_.token_weight("head");
    const bool needs_head = model_.is_stated() && !weights_.is_bare_model();
    std::erase_if(found_.missing, [&](const auto& entry) {
      if (!is_outside(entry) || (needs_head && entry.first == head)) return false;
      if (model_.is_stated()) found_.absent_head.insert(entry.first);
      return true;
    });
  }

  const ModelClass& model_;
  const config::Config& config_;
  const LoadedWeights& weights_;
  Mismatches& found_;
  bool is_quantised_;
  std::set<std::size_t> used_parts_;
  std::set<std::string> confirmed_keys_;
};

}  // namespace

std::vector<std::optional<std::uint64_t>> stated_shape(const ModelClass& model, std::string_view name) {
  std::vector<std::optional<std::uint64_t>> sizes;
  const Expected* found = model.expected_of(name);
  if (found == nullptr) return sizes;
  for (const std::string_view formula : split(found->formula, ','))
    sizes.push_back(stated_size(model, found->part, formula));
  return sizes;
}

bool is_in_spare_layer(const ModelClass& model, std::string_view name) {
  const std::string pattern = with_placeholders(name);
  for (const auto& [list, expected] : model.layers()) {
    if (!pattern.starts_with(list) || pattern.compare(list.size(), 3, ".#.") != 0) continue;
    const auto number = parse_number<std::uint64_t>(split(name, '.').at(split(list, '.').size()));
    const auto count = stated_size(model, expected.part, expected.formula);
    if (number && count && *number >= *count) return true;
  }
  return false;
}

void compare_with_class(const ModelClass& model, const config::Config& config, const LoadedWeights& weights,
                        Mismatches& found) {
  ClassComparison{model, config, weights, found}.run();
}

}  // namespace ferry::models
