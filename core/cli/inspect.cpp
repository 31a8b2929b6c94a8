#include <cmath>

#include "ferry/tree.hpp"
#include "table.hpp"
#include "terminal.hpp"
#include "units.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

constexpr std::size_t longest_shown_value = 100;

/// Tied tensors count once.
struct Totals {
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;
  std::size_t tied = 0;
  std::map<std::string_view, std::size_t> tensors_by_dtype;
};

Totals totals_of(const Checkpoint& checkpoint) {
  Totals totals;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    ++totals.tensors_by_dtype[tensor.dtype.name];
    if (tensor.tied_to) {
      ++totals.tied;
    } else {
      totals.parameters = checked_add(totals.parameters, element_count(tensor.shape));
      totals.bytes = checked_add(totals.bytes, tensor.byte_size);
    }
  }
  return totals;
}

/// What JSON has no form for is shown as a string.
std::string value_json(const Value& value) {
  using enum Value::Kind;
  switch (value.kind) {
    case null: return "null";
    case boolean: return value.bits != 0 ? "true" : "false";
    case integer:
    case unsigned_integer: return key_text(value);
    case real: return std::isfinite(value.as_real()) ? key_text(value) : json_string(key_text(value));
    case list:
    case tuple:
    case set: return json_array(value.items, value_json);
    case dict: break;
    default: return json_string(key_text(value));
  }
  std::string json = "{";
  for (std::size_t at = 0; at < value.entry_count(); ++at) {
    json += concat(at == 0 ? "" : ",", json_string(key_text(value.key_at(at))), ':', value_json(value.value_at(at)));
  }
  return json + '}';
}

void print_json(const Checkpoint& checkpoint, const Workspace& workspace) {
  const Totals totals = totals_of(checkpoint);
  print(concat(R"({"format":)", json_string(checkpoint.format()), R"(,"tensor_count":)", checkpoint.size(),
               R"(,"parameters":)", totals.parameters, R"(,"bytes":)", totals.bytes, R"(,"metadata":)",
               value_json(checkpoint.metadata()), R"(,"roots":)", json_array(checkpoint.likely_roots(), json_string),
               ',', workspace.notices_json(), R"(,"tensors":[)"));
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    print(concat(index == 0 ? "\n" : ",\n", R"({"name":)", json_string(tensor.name), R"(,"dtype":)",
                 json_string(tensor.dtype.name), R"(,"shape":)", shape_text(tensor.shape), R"(,"bytes":)",
                 tensor.byte_size, R"(,"location":)", tensor.location.empty() ? "null" : json_string(tensor.location),
                 R"(,"tied_to":)", tensor.tied_to ? json_string(checkpoint.tensor(*tensor.tied_to).name) : "null",
                 R"(,"has_data":)", tensor.has_data ? "true}" : "false}"));
  }
  print("\n]}\n");
}

std::string remarks_on(const TensorInfo& tensor, const Checkpoint& checkpoint) {
  std::string remarks;
  const auto add = [&remarks](const std::string& remark) { remarks += concat(remarks.empty() ? "" : ", ", remark); };
  if (!tensor.location.empty() && tensor.location != "cpu") add(printable(tensor.location));
  if (!tensor.has_data) add("no data");
  if (tensor.tied_to) add("tied to " + printable(checkpoint.tensor(*tensor.tied_to).name));
  return remarks;
}

void print_text(const Checkpoint& checkpoint) {
  print(concat("format: ", printable(checkpoint.format()), '\n'));
  const Value metadata = checkpoint.metadata();
  if (!metadata.items.empty()) print("metadata:\n");
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    const Value& value = metadata.value_at(at);
    const std::string text = value.is(Value::Kind::string) ? value.text : value_json(value);
    print(concat("  ", printable(metadata.key_at(at).text), ": ", printable(text.substr(0, longest_shown_value)),
                 text.size() > longest_shown_value ? "...\n" : "\n"));
  }
  print("\n");
  print_table({"NAME", "DTYPE", "SHAPE", "SIZE", ""}, "lllrl", checkpoint.size(), [&](std::size_t index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    Row row(5);
    row[0] = printable(tensor.name);
    row[1] = printable(tensor.dtype.name);
    row[2] = shape_text(tensor.shape);
    row[3] = size_text(double(tensor.byte_size));
    row[4] = remarks_on(tensor, checkpoint);
    return row;
  });

  const Totals totals = totals_of(checkpoint);
  std::string kinds;
  for (const auto& [name, count] : totals.tensors_by_dtype)
    kinds += concat(kinds.empty() ? " (" : ", ", count, ' ', printable(name));
  if (totals.tied > 0) kinds += concat("; ", totals.tied, " tied, counted once");
  print(concat("\ntotal: ", count_of(checkpoint.size(), "tensor"), kinds, kinds.empty() ? "" : ")", ", ",
               grouped(totals.parameters), " parameters, ", size_text(double(totals.bytes)), '\n'));
}

}  // namespace

int inspect(const CommonArguments& common, const SourceArguments& source) {
  Workspace workspace{common};
  const Checkpoint checkpoint = workspace.open(source);
  if (!common.json) print_text(checkpoint);
  workspace.suggest_root(checkpoint, source);
  if (common.json) print_json(checkpoint, workspace);
  return 0;
}

}  // namespace ferry::cli
