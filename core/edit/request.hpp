// The edits of ferry/edits.h, as the core holds them.
#pragma once

#include "context/session.hpp"
#include "model/checkpoint.hpp"

namespace ferry::core {

using Texts = std::vector<std::string>;
using TextPairs = std::vector<std::pair<std::string, std::string>>;

struct Naming {
  Texts includes = {};
  Texts excludes = {};
  Texts stripped_prefixes = {};
  TextPairs renames = {};
  std::string added_prefix = {};

  bool renames_any() const { return !stripped_prefixes.empty() || !renames.empty() || !added_prefix.empty(); }
  bool is_empty() const { return includes.empty() && excludes.empty() && !renames_any(); }
};

/// Has a path or a checkpoint.
struct OperandRequest {
  std::string path;
  const Checkpoint* checkpoint;
  double strength;
};

struct Step {
  std::string transform;
  std::vector<OperandRequest> operands;
  Settings settings = {};  ///< For this step alone.
};

struct Casting {
  std::optional<Dtype> dtype = {};
  Texts kept = {};
  bool casts_all = false;
  Overflow on_overflow = Overflow::error;
};

/// Each is empty if it is not given.
struct Layouts {
  std::string from = {};
  std::string to = {};
  std::string reversed_map = {};
  std::string map = {};
};

struct EditRequest {
  Naming naming = {};
  Layouts layouts = {};
  std::vector<Step> steps = {};
  bool drops_ties = false;
  Casting casting = {};
  TextPairs metadata = {};
  Settings settings = {};
  bool is_read_as_floats = false;  ///< What the steps compute will be read as F32, before any rounding.
};

}  // namespace ferry::core
