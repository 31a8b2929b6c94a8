#include "api/edit_api.hpp"

#include <cmath>

#include "api/handles.hpp"
#include "api/requests.hpp"
#include "kernels/cast.hpp"

namespace ferry::core {
namespace {

/// Of structs that are two strings.
template <class Pair>
TextPairs pairs_of(const Pair* given, std::size_t count, const char* what) {
  TextPairs pairs;
  for (const auto& [first, second] : items_of(given, count, what))
    pairs.emplace_back(required_text(first, what), required_text(second, what));
  return pairs;
}

Casting casting_of(const ferry_edits& given) {
  constexpr std::array policies{Overflow::error, Overflow::saturate, Overflow::infinity};
  if (given.on_overflow >= policies.size())
    throw Error(Errc::invalid_argument, concat("there is no overflow policy ", given.on_overflow));
  return {view(given.dtype).empty() ? std::nullopt : std::optional{castable_dtype_named(given.dtype)},
          texts_of(given.kept, "a glob to keep"), given.cast_all != 0, policies.at(given.on_overflow)};
}

}  // namespace

Texts texts_of(const ferry_texts& given, const char* what) {
  Texts texts;
  for (const char* text : items_of(given.items, given.count, what)) texts.emplace_back(required_text(text, what));
  return texts;
}

std::vector<OperandRequest> operands_of(const ferry_edit_operand* operands, std::size_t count) {
  std::vector<OperandRequest> requests;
  for (const ferry_edit_operand& given : items_of(operands, count, "operands")) {
    if (view(given.path).empty() == (given.checkpoint == nullptr))
      throw Error(Errc::invalid_argument, "an operand needs either a path or a checkpoint");
    if (!std::isfinite(given.strength)) throw Error(Errc::invalid_argument, "a strength must be finite");
    requests.push_back(
        {std::string{view(given.path)}, static_cast<const Checkpoint*>(given.checkpoint), given.strength});
  }
  return requests;
}

EditRequest request_of(const ferry_edits* edits) {
  const ferry_edits given = read_sized(edits, "edits");
  std::vector<Step> steps;
  if (given.adapter_count > 0)
    steps.push_back({FERRY_ADAPTER_TRANSFORM, operands_of(given.adapters, given.adapter_count)});
  const auto described_steps = items_of(given.steps, given.step_count, "steps");
  for (std::size_t index = 0; index < described_steps.size(); ++index) {
    const ferry_edit_step& step = described_steps[index];
    const ferry_settings own = given.step_settings == nullptr ? ferry_settings{} : given.step_settings[index];
    steps.push_back({std::string{required_text(step.transform, "a step's transform")},
                     operands_of(step.operands, step.operand_count), settings_of(own.items, own.count)});
  }
  return {{texts_of(given.includes, "a glob to include"), texts_of(given.excludes, "a glob to exclude"),
           texts_of(given.stripped_prefixes, "a prefix"), pairs_of(given.renames, given.rename_count, "a rename"),
           std::string{view(given.added_prefix)}},
          {std::string{view(given.from_layout)}, std::string{view(given.layout)}, std::string{view(given.from_map)},
           std::string{view(given.map)}},
          std::move(steps),
          given.drop_ties != 0,
          casting_of(given),
          pairs_of(given.metadata, given.metadata_count, "metadata"),
          settings_of(given.settings, given.setting_count)};
}

}  // namespace ferry::core

ferry_error* ferry_edit(const ferry_checkpoint* checkpoint, const ferry_edits* edits, ferry_checkpoint** edited) {
  using namespace ferry::core;
  return ferry::guard([&] {
    ferry_checkpoint*& out = required(edited, "edited");
    out = edit(behind<const Checkpoint>(checkpoint), request_of(edits)).release();
  });
}
