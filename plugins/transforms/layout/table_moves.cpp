#include "table_moves.hpp"

#include <set>

namespace ferry::layout {
namespace {

constexpr const char* number_placeholder = "number";

std::optional<std::uint64_t> natural_in(const Value& settings, std::string_view key) {
  const Value* value = settings.find(key);
  const bool is_natural = value != nullptr && value->is(Value::Kind::integer) && value->as_integer() >= 0;
  return is_natural ? std::optional{value->bits} : std::nullopt;
}

/// It fails only when it is used, since a fold leaves most tensors where they are.
Operation refusal(const std::string& cause) {
  const auto refuse = [cause](Bundle& /*bundle*/) {
    throw Error(Errc::unsupported, cause, "load the model in transformers, and save it from there");
  };
  return {refuse, refuse};
}

/// Turns the operations of one of transformers' converters into ours, in the direction of loading.
class Translator {
 public:
  Translator(const models::Loading& loading, const models::Loaded& loaded, const Session& session)
      : loading_(loading), loaded_(loaded), config_(loading.config_of(loaded.names.front())), session_(session) {}

  /// `shape` is that of the tensor, on either side.
  std::vector<Operation> operations(ShapeView shape) const {
    std::vector<Operation> made;
    for (const Value& given : loaded_.operations->items) {
      const std::string& name = given.require("name", Value::Kind::string).text;
      const std::size_t axis = natural_in(given, "dim").value_or(0);
      if (name == "MergeModulelist") {
        made.push_back(stack(number_placeholder, axis, loading_.size_of(loaded_.names.front(), axis),
                             session_.limit(Limit::tensors)));
      } else if (name == "Concatenate" && given.find("num_shards_attribute") != nullptr) {
        const auto count = natural_in(config_, given.find("num_shards_attribute")->text);
        made.push_back(count ? join_numbered(number_placeholder, axis, *count)
                             : refusal("the config does not give the number of its shards"));
      } else if (name == "Concatenate") {
        made.push_back(join(axis, {Shape(loaded_.part_count, 1), true}));
      } else if (name == "Chunk") {
        made.push_back(inverse(join(axis, {Shape(loaded_.names.size(), 1), true})));
      } else if (name == "Split") {
        made.push_back(uneven_split(axis));
      } else if (name == "Transpose") {
        add_transpose(given, shape, made);
      } else if (name == "Interleave") {
        made.push_back(undone_unless_inverse(given, interleave(axis, 1)));
      } else if (name == "PermuteForRope") {
        add_rotary(given, made);
      } else {
        return {refusal(concat("transformers converts it with ", quote(name), ", which is code of that model's own"))};
      }
    }
    return made;
  }

 private:
  static Operation undone_unless_inverse(const Value& given, const Operation& operation) {
    const Value* is_inverse = given.find("inverse");
    return is_inverse != nullptr && is_inverse->bits != 0 ? operation : inverse(operation);
  }

  /// By the sizes of the model's own tensors, or else by the numbers of heads.
  Operation uneven_split(std::size_t axis) const {
    Division exact;
    Division by_heads{{}, true};
    const auto heads = natural_in(config_, "num_attention_heads");
    const auto key_heads = natural_in(config_, "num_key_value_heads");
    for (const std::string& name : loaded_.names) {
      if (const auto size = loading_.size_of(name, axis)) exact.sizes.push_back(*size);
      const bool is_key_or_value =
          name.find(".k_proj.") != std::string::npos || name.find(".v_proj.") != std::string::npos;
      if (heads && (is_key_or_value || name.find(".q_proj.") != std::string::npos))
        by_heads.sizes.push_back(is_key_or_value ? key_heads.value_or(*heads) : *heads);
    }
    for (const Division& division : {exact, by_heads}) {
      if (division.sizes.size() == loaded_.names.size()) return inverse(join(axis, division));
    }
    return refusal("the config does not give the sizes of its parts");
  }

  void add_transpose(const Value& given, ShapeView shape, std::vector<Operation>& made) const {
    const std::size_t first = natural_in(given, "dim0").value_or(0);
    const std::size_t second = natural_in(given, "dim1").value_or(1);
    const Value* checks = given.find("check_dims");
    if (checks == nullptr || checks->bits == 0) return made.push_back(transpose(first, second));
    // Loading and saving alike then transpose only what lacks the model's own shape. These are stacked experts, whose
    // outputs come before their inputs.
    const auto hidden_size = natural_in(config_, "hidden_size");
    const std::size_t hidden_axis = loaded_.names.front().ends_with("down_proj") ? first : second;
    if (!hidden_size) {
      made.push_back(refusal("the config does not give 'hidden_size'"));
    } else if (hidden_axis < shape.size() && shape[hidden_axis] != *hidden_size) {
      made.push_back(transpose(first, second));
    }
  }

  void add_rotary(const Value& given, std::vector<Operation>& made) const {
    const auto heads = natural_in(config_, "num_attention_heads");
    if (!heads) return made.push_back(refusal("the config does not give 'num_attention_heads'"));
    const Value* words = given.find("permute_layer_names");
    for (std::size_t part = 0; part < loaded_.names.size(); ++part) {
      const auto is_in_name = [&](const Value& word) {
        return loaded_.names[part].find(word.text) != std::string::npos;
      };
      if (words == nullptr || std::any_of(words->items.begin(), words->items.end(), is_in_name))
        made.push_back(for_part(part, undone_unless_inverse(given, interleave(0, *heads))));
    }
  }

  const models::Loading& loading_;
  const models::Loaded& loaded_;
  const Value& config_;
  const Session& session_;
};

[[noreturn]] void incomplete(std::string_view name) {
  throw Error(Errc::not_found, concat("tensor ", quote(name), " is fused with another, which is missing"),
              "give all of the model's weights");
}

}  // namespace

std::vector<Move> loading_moves(const models::Loading& loading, const Weights& weights, const Session& session) {
  std::vector<Move> moves;
  std::unordered_map<std::string, std::size_t> move_for_result;
  for (const std::string_view stored : weights.names()) {
    const std::string name{stored};
    const models::Loaded loaded = loading.load(name);
    if (!loaded.is_converted) {
      moves.push_back(renaming(name, loaded.names.front()));
      continue;
    }
    const auto [known, is_new] = move_for_result.try_emplace(loaded.names.front(), moves.size());
    if (is_new) {
      moves.push_back({{},
                       Translator{loading, loaded, session}.operations(weights.shape(name)),
                       [names = loaded.names](const Numbers& /*numbers*/) { return names; },
                       {}});
    }
    std::vector<std::string>& inputs =
        moves[known->second].inputs[loaded.number ? Numbers{{number_placeholder, *loaded.number}} : Numbers{}];
    inputs.resize(loaded.part_count);
    if (!inputs[loaded.part].empty())
      malformed(quote(inputs[loaded.part]), " and ", quote(name), " would both be loaded into ",
                quote(loaded.names.front()));
    inputs[loaded.part] = name;
  }
  for (const auto& [result, index] : move_for_result) {
    for (const auto& [numbers, inputs] : moves[index].inputs) {
      if (std::find(inputs.begin(), inputs.end(), "") != inputs.end())
        incomplete(*std::max_element(inputs.begin(), inputs.end()));
    }
  }
  return moves;
}

std::vector<Move> saving_moves(const models::Loading& loading, const Weights& weights, const Session& session) {
  std::vector<Move> moves;
  std::set<std::string> taken;
  for (const std::string_view in_memory : weights.names()) {
    const std::string name{in_memory};
    if (taken.contains(name)) continue;
    const std::vector<std::string> saved = loading.save(name);
    const models::Loaded loaded = loading.load(models::with_number(saved.front(), 0));
    // A name that saving and loading do not bring back is no name of the model's, or is a stored one already.
    if (std::find(loaded.names.begin(), loaded.names.end(), name) == loaded.names.end()) continue;
    for (const std::string& fellow : loaded.names) {
      if (!weights.contains(fellow)) incomplete(name);
      taken.insert(fellow);
    }
    const auto outputs = [saved](const Numbers& numbers) {
      std::vector<std::string> names = saved;
      for (std::string& one : names) one = models::with_number(one, numbers.empty() ? 0 : numbers.begin()->second);
      return names;
    };
    Move& move = moves.emplace_back(Move{{{{}, loaded.names}}, {}, outputs, {}});
    if (!loaded.is_converted) continue;
    for (const Operation& operation : Translator{loading, loaded, session}.operations(weights.shape(name)))
      move.operations.insert(move.operations.begin(), inverse(operation));
  }
  return moves;
}

}  // namespace ferry::layout
