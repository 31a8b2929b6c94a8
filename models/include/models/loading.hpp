// How transformers turns the tensors of a file into those of a model in memory, and back.
#pragma once

#include <memory>

#include "ferry/dtype.hpp"
#include "ferry/value.hpp"

namespace ferry::models {

/// What becomes of one stored tensor.
struct Loaded {
  std::vector<std::string> names;   ///< Several if it is split.
  bool is_converted = false;        ///< It is fused, split or reshaped, and so has another shape once loaded.
  std::size_t stacked_per_row = 0;  ///< If experts are stacked, how many stored tensors each of them has.
  bool gained_prefix = false;       ///< It was stored without the class's base prefix.
  // If it is converted:
  const Value* operations = nullptr;  ///< As the table lists them.
  std::size_t part = 0;               ///< Its place among the tensors that are joined.
  std::size_t part_count = 1;
  std::optional<std::uint64_t> number = {};  ///< Of its expert or shard.
};

class ModelClass;

class Loading {
 public:
  /// None if the table has neither the config's class nor its model type.
  static std::optional<Loading> of(const Value& config);

  /// Whether saving changes any name or tensor.
  bool converts() const;
  /// False if the class has rules with code of their own, which are not imitated.
  bool is_exact() const;

  Loaded load(std::string_view stored_name) const;
  /// What save_pretrained calls the tensors that loading makes this one from. "*" stands for a number.
  std::vector<std::string> save(std::string_view loaded_name) const;

  /// Whether these are the names of a model in memory, and differ from those of its file.
  bool are_loaded_names(const std::vector<std::string_view>& names) const;
  /// Whether the class has this tensor under every config.
  bool is_listed(std::string_view loaded_name) const;
  /// Whether the class is known to have no such tensor, and does not pass it by on purpose.
  bool is_foreign(std::string_view loaded_name) const;
  /// None if the table or the config does not tell.
  std::optional<std::uint64_t> size_of(std::string_view loaded_name, std::size_t axis) const;
  /// That of the innermost model that the tensor lies in.
  const Value& config_of(std::string_view loaded_name) const;

 private:
  explicit Loading(std::shared_ptr<const ModelClass> model) : class_(std::move(model)) {}

  std::shared_ptr<const ModelClass> class_;
};

/// `saved_name` is one that `save` gave.
std::string with_number(std::string saved_name, std::uint64_t number);

}  // namespace ferry::models
