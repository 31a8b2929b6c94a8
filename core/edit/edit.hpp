// The edits of ferry/edits.h, and their order.
#pragma once

#include "edit/transforms.hpp"
#include "read/workers.hpp"

namespace ferry::core {

using Texts = std::vector<std::string>;
using TextPairs = std::vector<std::pair<std::string, std::string>>;

struct Selection {
  Texts includes = {};
  Texts excludes = {};
};

struct Naming {
  Texts stripped_prefixes = {};
  TextPairs renames = {};
  std::string added_prefix = {};
};

struct Step {
  std::string transform;
  std::vector<OperandRequest> operands;
};

struct Casting {
  std::optional<Dtype> dtype = {};
  Texts kept = {};
  bool casts_all = false;
  Overflow on_overflow = Overflow::error;
};

struct EditRequest {
  Selection selection = {};
  Naming naming = {};
  std::vector<Step> steps = {};
  bool drops_ties = false;
  Casting casting = {};
  TextPairs metadata = {};
  Settings settings = {};
};

/// In a session of its own, and with the request added to the recipe.
std::unique_ptr<Checkpoint> edit(const Checkpoint& source, const EditRequest& request);

}  // namespace ferry::core
