// Editing a checkpoint in C++. edits.h has the rules.
//
//   ferry::edit(checkpoint, {.stripped_prefixes = {"module."}, .adapters = {{"style/", 0.8}}, .dtype = "bf16"})
#pragma once

#include <deque>

#include "ferry/context.hpp"
#include "ferry/edits.h"

namespace ferry {

struct Rename {
  std::string pattern;
  std::string replacement;
};

/// Set `path` or `checkpoint`.
struct EditOperand {
  std::string path = {};
  double strength = 1;
  const Checkpoint* checkpoint = nullptr;
};

struct EditStep {
  std::string transform;
  std::vector<EditOperand> operands = {};
  Settings settings = {};  ///< Options for this step alone.
};

enum class OnOverflow : std::uint32_t {
  error = FERRY_OVERFLOW_ERROR,
  saturate = FERRY_OVERFLOW_SATURATE,
  infinity = FERRY_OVERFLOW_INFINITY,
};

struct Edits {
  std::vector<std::string> includes = {};
  std::vector<std::string> excludes = {};
  std::vector<std::string> stripped_prefixes = {};
  std::vector<Rename> renames = {};
  std::string added_prefix = {};
  std::vector<EditOperand> adapters = {};
  std::vector<EditStep> steps = {};
  bool drop_ties = false;
  std::string dtype = {};
  std::vector<std::string> kept = {};
  bool cast_all = false;
  OnOverflow on_overflow = OnOverflow::error;
  Settings metadata = {};
  Settings settings = {};  ///< Writing options, for the transforms.
  std::string layout = {};
  std::string from_layout = {};
  std::string map = {};
  std::string from_map = {};
};

namespace detail {

inline std::vector<ferry_edit_operand> operands_to_c(const std::vector<EditOperand>& operands) {
  std::vector<ferry_edit_operand> described;
  described.reserve(operands.size());
  for (const auto& [path, strength, checkpoint] : operands)
    described.push_back({or_null(path), checkpoint == nullptr ? nullptr : checkpoint->handle(), strength});
  return described;
}

/// Edits as C sees them. Valid while they are.
class CEdits {
 public:
  explicit CEdits(const Edits& edits)
      : metadata_(settings_to_c(edits.metadata)), settings_(settings_to_c(edits.settings)) {
    for (const Rename& rule : edits.renames) renames_.push_back({rule.pattern.c_str(), rule.replacement.c_str()});
    for (const EditStep& step : edits.steps) {
      steps_.push_back({step.transform.c_str(), keep(step.operands), step.operands.size()});
      step_settings_.push_back(
          {kept_settings_.emplace_back(settings_to_c(step.settings)).data(), step.settings.size()});
    }
    described.step_settings = step_settings_.data();
    described.includes = keep(edits.includes);
    described.excludes = keep(edits.excludes);
    described.stripped_prefixes = keep(edits.stripped_prefixes);
    described.renames = renames_.data();
    described.rename_count = renames_.size();
    described.added_prefix = or_null(edits.added_prefix);
    described.adapters = keep(edits.adapters);
    described.adapter_count = edits.adapters.size();
    described.steps = steps_.data();
    described.step_count = steps_.size();
    described.drop_ties = edits.drop_ties ? 1 : 0;
    described.cast_all = edits.cast_all ? 1 : 0;
    described.dtype = or_null(edits.dtype);
    described.kept = keep(edits.kept);
    described.on_overflow = std::uint32_t(edits.on_overflow);
    described.metadata = metadata_.data();
    described.metadata_count = metadata_.size();
    described.settings = settings_.data();
    described.setting_count = settings_.size();
    described.layout = or_null(edits.layout);
    described.from_layout = or_null(edits.from_layout);
    described.map = or_null(edits.map);
    described.from_map = or_null(edits.from_map);
  }
  CEdits(const CEdits&) = delete;
  CEdits& operator=(const CEdits&) = delete;
  ~CEdits() = default;

  ferry_edits described = sized<ferry_edits>();

 private:
  ferry_texts keep(const std::vector<std::string>& texts) {
    const auto& kept = texts_.emplace_back(texts_to_c(texts));
    return {kept.data(), kept.size()};
  }

  const ferry_edit_operand* keep(const std::vector<EditOperand>& operands) {
    return operands_.emplace_back(operands_to_c(operands)).data();
  }

  std::vector<ferry_setting> metadata_;
  std::vector<ferry_setting> settings_;
  std::vector<ferry_rename> renames_;
  std::vector<ferry_edit_step> steps_;
  std::vector<ferry_settings> step_settings_;
  std::deque<std::vector<ferry_setting>> kept_settings_;
  std::deque<std::vector<const char*>> texts_;
  std::deque<std::vector<ferry_edit_operand>> operands_;
};

}  // namespace detail

inline Checkpoint edit(const Checkpoint& checkpoint, const Edits& edits) {
  const detail::CEdits request{edits};
  ferry_checkpoint* edited = nullptr;
  check(ferry_edit(checkpoint.handle(), &request.described, &edited));
  return Checkpoint{edited};
}

}  // namespace ferry
