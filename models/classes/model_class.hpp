// What transformers builds from a config. Names here are those of the loaded model, unless they are called stored.
#pragma once

#include <map>
#include <unordered_map>

#include "classes/conversion.hpp"
#include "classes/table.hpp"
#include "models/config.hpp"

namespace ferry::models {

/// The whole model, or a model within it such as a vision tower. Each has an entry in the table.
struct Part {
  std::string path;  ///< Empty, or ends in a dot. "#" stands for a layer's number.
  Value entry;       ///< Null if its config names a model type that the table lacks.
  config::Path config_path;
  bool is_required = true;      ///< It exists under every config.
  bool has_known_sizes = true;  ///< The formulas of its entry hold.
};

/// A tensor or a list of layers that a class has under every config.
struct Expected {
  std::size_t part;
  std::string formula;  ///< For a tensor's axes, or for the number of layers.
};

struct ClassTie {
  std::vector<std::string> names;  ///< The one that transformers saves comes first.
  std::vector<std::size_t> parts;  ///< Those whose flags hold it together.
};

/// "layers.#.mlp" for "layers.12.mlp".
std::string with_placeholders(std::string_view name);

/// Whether the config, or its text_config, says in so many words that the head is the embedding.
bool is_tie_flag_set(const Value& config);

class ModelClass {
 public:
  /// Null if the table has neither the config's class nor its model type.
  static std::shared_ptr<const ModelClass> of(const Value& config);
  ModelClass(Value config, std::string name, Value entry, bool is_stated, const Table& table);

  const std::string& name() const { return name_; }
  bool is_stated() const { return is_stated_; }
  /// False if the names may differ from the table's: the config brings its own code, or some rule is not imitated.
  bool has_exact_names() const;
  const std::string& base_prefix() const { return member(parts_.front().entry, "base_prefix").text; }
  /// Whether the class is a body under the base prefix, with something on top.
  bool wraps_base_model() const { return has_child(parts_.front(), base_prefix()); }

  const std::vector<Part>& parts() const { return parts_; }
  /// The index of the innermost part that a name lies in.
  std::size_t part_of(std::string_view name) const;
  /// A part's own config; a null value if it is left out.
  const Value& config_of(const Part& part) const;

  const Conversion& conversion() const { return conversion_; }
  Loaded load(std::string_view stored_name) const;
  /// What save_pretrained calls a tied name.
  std::string saved_name(const std::string& name) const;

  /// The name of the weight of the "embedding" or the "head"; empty if there is none.
  std::string token_weight(std::string_view which) const;

  const std::vector<ClassTie>& ties() const { return ties_; }
  bool are_ties_known() const { return are_ties_known_; }
  /// Whether setting the flag would tie the head.
  bool can_tie_head() const;
  bool has_tied_layers() const { return has_tied_layers_; }

  /// By name with placeholders.
  const std::map<std::string, Expected>& tensors() const { return tensors_; }
  const std::map<std::string, Expected>& layers() const { return layers_; }

  /// Biases that exist if a key of the config is true. The formula is that key.
  const std::map<std::string, Expected>& biases() const { return biases_; }
  /// Of a listed tensor, or of a stack of experts, which only some layers may have. Null for any other.
  const Expected* expected_of(std::string_view name) const;

  bool is_listed(std::string_view name) const { return tensors_.contains(with_placeholders(name)); }

  /// Whether the model loads without this tensor, or may have it tied in a way that `ties` does not show.
  bool may_lack(std::string_view name) const;
  /// Whether the model is known to have no module that this tensor could lie in.
  bool lacks_module_for(std::string_view name) const;
  /// The path of the outermost module of the innermost part that the tensor lies in; empty if that part has none such.
  std::string module_holding(std::string_view name) const;
  /// Whether loading does without this tensor, if it is there.
  bool ignores(std::string_view name) const;
  /// Whether transformers passes it by without a word, as it does old buffers.
  bool is_ignored_by_pattern(std::string_view name) const;
  bool keeps_f32(std::string_view name, const Dtype& dtype) const;

 private:
  void add_part(Part part, std::vector<std::string> conversions_above, const Table& table);
  Part choose_part(const Part& parent, const std::string& path, const Value& given, const Table& table) const;
  void add_facts(std::size_t index);
  void add_ties(std::size_t index);
  void join(const std::string& name, const std::string& source, std::size_t part);
  bool is_flag_set(const Part& part) const;
  static bool has_child(const Part& part, std::string_view child);
  bool adjust_prefix(std::string& name) const;

  Value config_;
  std::string name_;
  bool is_stated_;
  std::vector<Part> parts_;  ///< Each comes before those within it.
  Conversion conversion_;
  std::vector<ClassTie> ties_;
  bool are_ties_known_ = true;
  bool has_tied_layers_ = false;
  std::map<std::string, Expected> tensors_;
  std::map<std::string, Expected> layers_;
  std::map<std::string, Expected> biases_;
  std::map<std::string, Expected> experts_;
  // By their text, since a class repeats the patterns of its parts.
  using Patterns = std::map<std::string, Pattern>;
  Patterns may_lack_;
  Patterns ignored_;
  Patterns f32_;
  Patterns f32_unless_bf16_;
};

}  // namespace ferry::models
