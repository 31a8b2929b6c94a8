// A checkpoint's tensors, as the transformers class in its config sees them.
#pragma once

#include <memory>

#include "models/config.hpp"

namespace ferry::models {

inline constexpr std::string_view tie_flag = "tie_word_embeddings";

/// A tensor that the model has, whether or not the checkpoint stores it.
struct Slot {
  std::string name;                  ///< As it is stored, or as it would have to be.
  std::optional<std::size_t> index;  ///< Among the checkpoint's names; none if it is left out.

  friend bool operator==(const Slot&, const Slot&) = default;
};

/// Names that are one tensor in the loaded model, unless they are stored with different values. The first is the one
/// that transformers saves. At least one of them is stored.
using Tie = std::vector<Slot>;

/// The class of the config's model type whose name ends in `task`, such as "ForSequenceClassification". Empty if the
/// table has none.
std::string class_for_task(const Value& config, std::string_view task);

/// How many labels a classifier with this config has.
std::uint64_t label_count(const Value& config);

class ModelClass;

/// Knows the classes of the table. Of any other model it says only what the usual names show, and invents none.
class Model {
 public:
  /// `config` is the root of config.json, or a null value. `names` are the checkpoint's, in order, and must outlive
  /// this.
  Model(const Value& config, std::vector<std::string_view> names);
  /// With the config.json among the checkpoint's companions, if there is one.
  static Model of(const CheckpointView& checkpoint, const Session& session);

  /// Whether the table has the config's class, or at least its model type.
  bool is_known() const { return class_ != nullptr; }
  /// Whether the config names a class of the table. If not, the type's usual class with a head stands in.
  bool is_class_stated() const;
  /// Such as "LlamaForCausalLM"; empty if the model is unknown.
  std::string_view class_name() const;
  /// The attribute that holds the body of a model with a head, such as "bert". Loading adds or removes it as needed.
  std::string_view base_prefix() const;

  /// The name that a stored tensor gets in the loaded model. A module's path may be given with ".weight" added.
  std::string loaded_name(std::string_view stored_name) const;
  /// The same, but none unless the class is known and loading leaves the tensor as it is.
  std::optional<std::string> renamed(std::string_view stored_name) const;
  /// Whether loading fuses, splits or permutes a stored tensor, and does not only rename it.
  bool is_converted(std::string_view stored_name) const;
  /// False if the class is known to have no module for a stored tensor, as for another class's head.
  bool has_place_for(std::string_view stored_name) const;

  /// Whether a stored tensor is known to lie in a module that the class puts on top of its base model, such as a head.
  bool is_outside_base_model(std::string_view stored_name) const;

  /// The weights of the token embedding and of the head that predicts tokens, if the model has them.
  const std::optional<Slot>& embedding() const { return embedding_; }
  const std::optional<Slot>& head() const { return head_; }

  /// The ties that hold under this config. BART has four names in one; BERT's head has a second, for its bias.
  const std::vector<Tie>& ties() const { return ties_; }
  /// Whether `ties` is certain to be all of them, leaving aside modules that numbered layers share.
  bool are_ties_known() const;

  /// Prepares the config for weights in which the names of `tie` differ, and returns the ties that must then have
  /// every name stored: `tie`, and all others that the same flag held together. It clears the flag only where that
  /// does nothing else. T5's stays, since it also scales the output; transformers then unties by the values.
  std::vector<Tie> untie(const Tie& tie, config::Config& config) const;

  /// `same` are the indices of names that are one tensor. Returns the one to store alone, and fails if loaders would
  /// not give its values to the others.
  std::size_t name_to_keep(const std::vector<std::size_t>& same) const;

  /// Whether this weight is a Conv1D's, and so stored as [in, out]. None if the class of that part is unknown.
  std::optional<bool> is_conv1d(std::string_view stored_name) const;
  /// Whether a matrix called "weight" is an nn.Linear's. None as above.
  std::optional<bool> is_linear(std::string_view stored_name) const;

  /// Whether transformers keeps this tensor in F32 when it loads the model as `dtype`.
  bool keeps_f32(std::string_view stored_name, const Dtype& dtype) const;

 private:
  /// `list` is a member of the table's entries.
  std::optional<bool> is_among_modules(std::string_view stored_name, std::string_view list) const;
  void ask_class();
  void guess_from_names(const Value& config);

  std::vector<std::string_view> names_;
  std::shared_ptr<const ModelClass> class_;
  bool may_drop_head_;  ///< For want of a class: there is no config, or its flag is true.
  std::optional<Slot> embedding_;
  std::optional<Slot> head_;
  std::vector<Tie> ties_;
};

}  // namespace ferry::models
