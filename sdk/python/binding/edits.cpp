// Selecting, renaming, folding and casting.
#include "ferry/edits.hpp"

#include "module.hpp"

namespace ferry::python {
namespace {

using Texts = std::vector<std::string>;

std::vector<EditOperand> operands_of(nb::handle operands) {
  std::vector<EditOperand> all;
  for (const nb::handle one : operands)
    all.push_back({bytes_of(one[0]), nb::cast<double>(one[1]), nb::cast<const Checkpoint*>(one[2])});
  return all;
}

Edits edits_of(nb::handle given) {
  Edits edits{.includes = field<Texts>(given, "includes"),
              .excludes = field<Texts>(given, "excludes"),
              .stripped_prefixes = field<Texts>(given, "stripped_prefixes"),
              .added_prefix = field<std::string>(given, "added_prefix"),
              .adapters = operands_of(given.attr("adapters")),
              .drop_ties = field<bool>(given, "drop_ties"),
              .dtype = field<std::string>(given, "dtype"),
              .kept = field<Texts>(given, "kept"),
              .cast_all = field<bool>(given, "cast_all"),
              .on_overflow = OnOverflow{field<std::uint32_t>(given, "on_overflow")},
              .settings = field<Settings>(given, "settings"),
              .layout = field<std::string>(given, "layout"),
              .from_layout = field<std::string>(given, "from_layout"),
              .map = bytes_of(given.attr("map")),
              .from_map = bytes_of(given.attr("from_map"))};
  for (const auto& [pattern, replacement] : field<Settings>(given, "renames"))
    edits.renames.push_back({pattern, replacement});
  for (const nb::handle step : given.attr("steps")) edits.steps.push_back({bytes_of(step[0]), operands_of(step[1])});
  return edits;
}

}  // namespace

void bind_edits(nb::module_& module) {
  module.def("edit", [](const Checkpoint& checkpoint, nb::handle edits) {
    return unlocked([&, edits = edits_of(edits)] { return edit(checkpoint, edits); });
  });
}

}  // namespace ferry::python
