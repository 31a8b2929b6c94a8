#include <cmath>

#include "ferry/compare.hpp"
#include "ferry/plain_values.hpp"
#include "name_tree.hpp"
#include "progress.hpp"
#include "statistics.hpp"
#include "table.hpp"
#include "terminal.hpp"
#include "units.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

constexpr std::size_t longest_shown_value = 100;
constexpr std::size_t most_pieces_unasked = 64;

/// What is known beyond the headers.
struct Details {
  QuantisedParts parts;
  Hashes hashes = {};
  std::vector<ferry_statistics> statistics = {};
};

std::set<std::string_view> schemes_of(const QuantisedParts& parts) {
  std::set<std::string_view> schemes;
  for (const auto& [index, part] : parts) {
    if (!part.scheme.empty()) schemes.insert(part.scheme);
  }
  return schemes;
}

/// The weight whose codes the tensor holds, or null.
const QuantisedPart* weight_in(std::size_t index, const QuantisedParts& parts) {
  const auto part = parts.find(index);
  return part == parts.end() || part->second.name.empty() ? nullptr : &part->second;
}

/// Tied tensors count once.
struct Totals {
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;
  std::size_t tied = 0;
  std::size_t pieces = 0;  ///< Of the tensors that have several.
  std::map<std::string_view, std::size_t> tensors_by_dtype;
};

/// Null for a state dict, which has nothing but tensors. A copy of its tree can take hundreds of megabytes.
Value tree_with_values(const Checkpoint& checkpoint) {
  const ferry_value* tree = nullptr;
  check(ferry_get_tree(checkpoint.handle(), &tree));
  bool is_state_dict = tree != nullptr && tree->kind == FERRY_VALUE_DICT;
  for (std::size_t at = 1; is_state_dict && at < tree->item_count; at += 2)
    is_state_dict = tree->items[at].kind == FERRY_VALUE_TENSOR;
  return is_state_dict ? Value{} : checkpoint.tree();
}

Totals totals_of(const Checkpoint& checkpoint, const QuantisedParts& parts) {
  Totals totals;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    ++totals.tensors_by_dtype[tensor.dtype.name];
    if (tensor.chunk_count > 1) totals.pieces += tensor.chunk_count;
    if (tensor.tied_to) {
      ++totals.tied;
    } else {
      totals.parameters = checked_add(totals.parameters, parameters_of(tensor, index, parts));
      totals.bytes = checked_add(totals.bytes, tensor.byte_size);
    }
  }
  return totals;
}

/// What JSON has no form for is shown as a string.
void write_value(JsonWriter& json, const Value& value) {
  using enum Value::Kind;
  if (value.is(null)) {
    json.null();
  } else if (value.is(boolean)) {
    json.value(value.bits != 0);
  } else if (value.is(integer) || value.is(unsigned_integer) || (value.is(real) && std::isfinite(value.as_real()))) {
    json.raw(key_text(value));
  } else if (value.is(list) || value.is(tuple) || value.is(set)) {
    json.array(value.items, write_value);
  } else if (value.is(object)) {
    json.begin_object().member("class", value.text);
    if (!value.arguments().items.empty()) write_value(json.key("arguments"), value.arguments());
    if (!value.state().is(null)) write_value(json.key("state"), value.state());
    if (!value.contents().is(null)) write_value(json.key("contents"), value.contents());
    json.end();
  } else if (value.is(dict)) {
    json.begin_object();
    for (std::size_t at = 0; at < value.entry_count(); ++at)
      write_value(json.key(key_text(value.key_at(at))), value.value_at(at));
    json.end();
  } else {
    json.value(key_text(value));
  }
}

struct Piece {
  Shape origin;
  Shape extent;
  std::string_view file;
};

/// In the order of their places in the tensor.
std::vector<Piece> pieces_of(const Checkpoint& checkpoint, std::size_t index) {
  const TensorInfo tensor = checkpoint.tensor(index);
  std::vector<Piece> pieces;
  for (std::size_t at = 0; at < tensor.chunk_count; ++at) {
    const Chunk chunk = checkpoint.chunk(index, at);
    const ShapeView extent = chunk.extent.empty() ? tensor.shape : chunk.extent;
    pieces.push_back(
        {{chunk.origin.begin(), chunk.origin.end()}, {extent.begin(), extent.end()}, chunk.source.file_name()});
    pieces.back().origin.resize(extent.size());
  }
  std::sort(pieces.begin(), pieces.end(),
            [](const Piece& one, const Piece& other) { return one.origin < other.origin; });
  return pieces;
}

void write_piece(JsonWriter& json, const Piece& piece) {
  json.begin_object()
      .member("file", piece.file)
      .key("origin")
      .array(piece.origin)
      .key("extent")
      .array(piece.extent)
      .end();
}

void print_json(const Checkpoint& checkpoint, const InspectArguments& wanted, const Details& details,
                const Workspace& workspace) {
  const Totals totals = totals_of(checkpoint, details.parts);
  JsonWriter json;
  json.begin_object().member("format", checkpoint.format()).member("tensor_count", checkpoint.size());
  json.key("layout")
      .value_or_null(checkpoint.layout())
      .key("schemes")
      .array(schemes_of(details.parts))
      .member("parameters", totals.parameters)
      .member("bytes", totals.bytes);
  write_value(json.key("metadata"), checkpoint.metadata());
  workspace.write_notices(json.key("roots").array(checkpoint.likely_roots()));
  json.key("values").begin_object();
  for_each_named_value(tree_with_values(checkpoint), [&json](const std::string& name, const Value& value) {
    write_value(json.key(name), value);
    print(json.take());
  });
  json.end();
  if (wanted.hash) json.member("hash", details.hashes.checkpoint);
  if (wanted.tree) write_name_tree(json.key("name_tree"), checkpoint, details.parts);
  json.key("tensors").begin_array();
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    json.new_line().begin_object().member("name", tensor.name).member("dtype", tensor.dtype.name);
    json.key("shape").array(tensor.shape).member("bytes", tensor.byte_size);
    json.key("location").value_or_null(tensor.location).key("tied_to");
    if (tensor.tied_to) {
      json.value(checkpoint.tensor(*tensor.tied_to).name);
    } else {
      json.null();
    }
    json.member("has_data", tensor.has_data);
    if (wanted.hash) json.member("sha256", details.hashes.tensors[index]);
    if (const QuantisedPart* weight = weight_in(index, details.parts)) {
      json.key("quantised").begin_object().member("scheme", weight->scheme).member("name", weight->name);
      json.key("shape").array(weight->shape).end();
    }
    if (wanted.statistics) write_statistics(json.key("statistics"), details.statistics, index);
    if (wanted.pieces || totals.pieces > 0) json.key("pieces").array(pieces_of(checkpoint, index), write_piece);
    print(json.end().take());
  }
  print(last_line(json.end()));
}

std::string remarks_on(const TensorInfo& tensor, const QuantisedPart* weight, const Checkpoint& checkpoint) {
  std::string remarks;
  const auto add = [&remarks](const std::string& remark) { remarks += concat(remarks.empty() ? "" : ", ", remark); };
  if (weight != nullptr) add(concat(printable(weight->scheme), " of ", shape_text(weight->shape)));
  if (!tensor.location.empty() && tensor.location != "cpu") add(printable(tensor.location));
  if (!tensor.has_data) add("no data");
  if (tensor.chunk_count > 1) add(count_of(tensor.chunk_count, "piece"));
  if (tensor.tied_to) add("tied to " + printable(checkpoint.tensor(*tensor.tied_to).name));
  return remarks;
}

void print_entry(std::string_view name, const Value& value) {
  JsonWriter json;
  if (!value.is(Value::Kind::string)) write_value(json, value);
  const std::string text = value.is(Value::Kind::string) ? value.text : json.take();
  print(concat("  ", printable(name), ": ", printable(text.substr(0, longest_shown_value)),
               text.size() > longest_shown_value ? "...\n" : "\n"));
}

void print_heading(const Checkpoint& checkpoint, const QuantisedParts& parts) {
  print(concat("format: ", printable(checkpoint.format()), '\n'));
  if (const std::string layout = checkpoint.layout(); !layout.empty()) print(concat("layout: ", layout, '\n'));
  for (const std::string_view scheme : schemes_of(parts)) print(concat("quantised: ", printable(scheme), '\n'));
  const Value metadata = checkpoint.metadata();
  if (!metadata.items.empty()) print("metadata:\n");
  for (std::size_t at = 0; at < metadata.entry_count(); ++at)
    print_entry(metadata.key_at(at).text, metadata.value_at(at));
  const char* heading = "values:\n";
  for_each_named_value(tree_with_values(checkpoint), [&heading](const std::string& name, const Value& value) {
    print(std::exchange(heading, ""));
    print_entry(name, value);
  });
  print("\n");
}

/// Lists the pieces of the tensors that have at least `least_pieces`.
void print_tensors(const Checkpoint& checkpoint, const QuantisedParts& parts, std::size_t least_pieces) {
  const auto listed_pieces = [&](const TensorInfo& tensor) {
    return tensor.chunk_count < least_pieces ? 0 : tensor.chunk_count;
  };
  std::size_t row_count = checkpoint.size();
  for (std::size_t index = 0; least_pieces != SIZE_MAX && index < checkpoint.size(); ++index)
    row_count += listed_pieces(checkpoint.tensor(index));
  std::size_t next_tensor = 0;
  TensorInfo tensor;
  std::vector<Piece> pieces;
  std::size_t next_piece = 0;
  print_table({"NAME", "DTYPE", "SHAPE", "SIZE", ""}, "lllrl", row_count, [&](std::size_t /*row*/) {
    Row row(5);
    if (next_piece < pieces.size()) {
      const Piece& piece = pieces[next_piece++];
      row[0] = "  at " + shape_text(piece.origin);
      row[2] = shape_text(piece.extent);
      row[3] = size_text(double(byte_size(tensor.dtype, piece.extent)));
      row[4] = printable(piece.file);
      return row;
    }
    tensor = checkpoint.tensor(next_tensor++);
    pieces = listed_pieces(tensor) == 0 ? std::vector<Piece>{} : pieces_of(checkpoint, next_tensor - 1);
    next_piece = 0;
    row[0] = printable(tensor.name);
    row[1] = printable(tensor.dtype.name);
    row[2] = shape_text(tensor.shape);
    row[3] = size_text(double(tensor.byte_size));
    row[4] = remarks_on(tensor, weight_in(next_tensor - 1, parts), checkpoint);
    return row;
  });
}

void print_text(const Checkpoint& checkpoint, const InspectArguments& wanted, const Details& details) {
  const Totals totals = totals_of(checkpoint, details.parts);
  const bool has_few_pieces = totals.pieces > 0 && totals.pieces <= most_pieces_unasked;
  print_heading(checkpoint, details.parts);
  if (wanted.tree) print_name_tree(checkpoint, details.parts);
  if (wanted.tree && (wanted.pieces || wanted.statistics)) print("\n");
  if (wanted.statistics) print_statistics(checkpoint, details.statistics);
  if (wanted.statistics && wanted.pieces) print("\n");
  if (wanted.pieces || !(wanted.tree || wanted.statistics))
    print_tensors(checkpoint, details.parts, wanted.pieces ? 1 : has_few_pieces ? 2 : SIZE_MAX);

  std::string kinds;
  for (const auto& [name, count] : totals.tensors_by_dtype)
    kinds += concat(kinds.empty() ? " (" : ", ", count, ' ', printable(name));
  if (totals.tied > 0) kinds += concat("; ", totals.tied, " tied, counted once");
  print(concat("\ntotal: ", count_of(checkpoint.size(), "tensor"), kinds, kinds.empty() ? "" : ")", ", ",
               grouped(totals.parameters), " parameters, ", size_text(double(totals.bytes)), '\n'));
  if (totals.pieces > most_pieces_unasked && !wanted.pieces)
    print(concat("pieces: ", grouped(totals.pieces), "; --pieces lists them with their files\n"));
  if (wanted.hash) print(concat("hash: ", details.hashes.checkpoint, '\n'));
}

/// Listing works for any checkpoint, whether or not its scheme is known.
QuantisedParts find_quantised_parts(const Checkpoint& checkpoint, Workspace& workspace) {
  try {
    return checkpoint.quantised_parts();
  } catch (const Error& error) {
    if (error.code() == Errc::io) throw;
    workspace.notice(false, "shapes and parameters are given as they are stored: " + error.message());
    return {};
  }
}

template <class Read>
auto with_progress(bool quiet, const Read& read) {
  const ProgressBar bar{!quiet};
  return read(bar.listener());
}

}  // namespace

int inspect(const CommonArguments& common, const SourceArguments& source, const InspectArguments& wanted) {
  Workspace workspace{common};
  Checkpoint checkpoint = workspace.open(source);
  if (!source.includes.empty() || !source.excludes.empty())
    checkpoint = edit(checkpoint, {.includes = source.includes, .excludes = source.excludes});
  Details details{find_quantised_parts(checkpoint, workspace)};
  if (wanted.hash)
    details.hashes = with_progress(common.quiet, [&](const Progress& bar) { return hash(checkpoint, bar); });
  if (wanted.statistics)
    details.statistics = with_progress(common.quiet, [&](const Progress& bar) { return statistics(checkpoint, bar); });
  if (!common.json) print_text(checkpoint, wanted, details);
  workspace.suggest_root(checkpoint.likely_roots(), source);
  if (common.json) print_json(checkpoint, wanted, details, workspace);
  return 0;
}

}  // namespace ferry::cli
