#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <set>

#include "edit_flags.hpp"
#include "ferry/url.hpp"
#include "models/config_edits.hpp"
#include "models/layouts.hpp"
#include "progress.hpp"
#include "report.hpp"
#include "terminal.hpp"
#include "units.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

ferry_save_result save(const Checkpoint& checkpoint, const std::string& path, SaveOptions options, bool quiet) {
  // Standard output has nothing to clean up, and a write to it may block for ever.
  std::optional<DeferredSignals> signals;
  if (path != "-") signals.emplace();
  const ProgressBar bar{!quiet};
  options.on_progress = [&bar](std::uint64_t done, std::uint64_t total) {
    bar.update(done, total);
    return !DeferredSignals::any_waiting();
  };
  return checkpoint.save(path, options);
}

bool writes_fp8(const DestinationArguments& destination) {
  return std::any_of(destination.quantised_types.begin(), destination.quantised_types.end(),
                     [](const std::string& type) { return lower_case(type).starts_with("fp8"); });
}

/// These flags are short for their options.
Settings writing_settings(const DestinationArguments& destination) {
  Settings settings = parse_settings(destination.settings, "-o");
  if (!destination.layout_like.empty()) settings.emplace_back("layout-like", destination.layout_like);
  if (destination.with_values) settings.emplace_back("with-values", "true");
  if (!destination.ranks.empty()) settings.emplace_back("ranks", destination.ranks);
  const auto add_list = [&settings](const char* option, const std::vector<std::string>& items) {
    std::string list;
    for (const std::string& item : items) list += concat(list.empty() ? "" : ",", item);
    if (!items.empty()) settings.emplace_back(option, list);
  };
  add_list("split", destination.splits);
  std::vector<std::string> types = destination.quantised_types;
  if (writes_fp8(destination)) {
    for (const std::string& pattern : destination.edits.kept) types.push_back(pattern + "=keep");
  }
  add_list("quantize", types);
  if (!destination.importance_matrix.empty()) settings.emplace_back("imatrix", destination.importance_matrix);
  std::string lines;
  for (std::string edit : destination.config_edits) {
    std::replace(edit.begin(), edit.end(), '\n', ' ');  // A value may be JSON of several lines.
    lines += edit + '\n';
  }
  if (!lines.empty()) settings.emplace_back(config::edits_option, lines);
  if (destination.is_partial) settings.emplace_back("partial", "true");
  if (destination.edits.skips_unmatched) settings.emplace_back("lora-unmatched", "skip");
  return settings;
}

/// Whether the destination is certain to be one file, which no planner is asked about.
bool is_one_file(const DestinationArguments& destination, const Context& context) {
  std::error_code ignored;
  if (destination.path == "-") return true;
  if (!destination.max_shard_size.empty() || std::filesystem::is_directory(destination.path, ignored)) return false;
  const std::string suffix = lower_case(std::filesystem::path{destination.path}.extension().native());
  bool has_suffix = false;
  for (const ferry_extension_info& format : context.extensions()) {
    const bool is_container = (format.traits & FERRY_IS_CONTAINER) != 0;
    if (is_container && destination.format == format.name) return false;
    has_suffix |= !is_container && is_one_of(suffix, view(format.suffixes));
  }
  return has_suffix;
}

void require_effect(const DestinationArguments& destination, const Context& context) {
  if (destination.edits.skips_unmatched && destination.edits.adapters.empty())
    throw Error(Errc::invalid_argument, "--skip-unmatched has no effect without --lora");
  const std::string_view flag = !destination.ranks.empty()         ? "--ranks"
                                : !destination.splits.empty()      ? "--split"
                                : !destination.layout_like.empty() ? "--layout-like"
                                : destination.is_partial           ? "--partial"
                                                                   : "";
  if (flag.empty() || !is_one_file(destination, context)) return;
  throw Error(Errc::invalid_argument, concat(flag, " has no effect on one file"),
              "give a folder as the destination, such as 'out/'");
}

/// With hints on names that a model may not expect.
Checkpoint open_edited(Workspace& workspace, const SourceArguments& source, const std::optional<Edits>& edits) {
  Checkpoint checkpoint = workspace.open(source);
  std::vector<std::string> roots = checkpoint.likely_roots();
  if (edits) {
    checkpoint = edit(checkpoint, *edits);
    const std::vector<std::string> left = checkpoint.likely_roots();
    // --root goes by the names before renaming.
    const bool renames = !edits->stripped_prefixes.empty() || !edits->renames.empty() || !edits->added_prefix.empty();
    if (!renames || left.empty()) roots = left;
    if (!edits->includes.empty()) roots.clear();
  }
  workspace.suggest_root(roots, source);
  workspace.suggest_unwrapping(checkpoint);
  return checkpoint;
}

/// The library's hints go by the names as they are saved, but a root goes by those of the source.
Error with_whole_root(const Error& error, const std::string& root, const std::vector<std::string>& stripped_prefixes) {
  constexpr std::string_view flag = "--root ";
  std::string hint = error.hint();
  const bool is_stripped = stripped_prefixes.size() == 1 && stripped_prefixes.front().ends_with('.');
  const std::string above = concat(root, root.empty() ? "" : ".", is_stripped ? stripped_prefixes.front() : "");
  if (above.empty() || !hint.starts_with(concat("try ", flag)) || hint.starts_with("try --root or")) return error;
  for (std::size_t at = hint.find(flag); at != std::string::npos; at = hint.find(flag, at + flag.size()))
    hint.insert(at + flag.size(), printable(above));
  hint.insert(std::min(hint.find(';'), hint.size()), is_stripped ? " in place of --strip-prefix" : "");
  return {error.code(), error.message(), hint};
}

std::string summary(const ferry_save_result& result, const DestinationArguments& destination, double seconds) {
  const std::string written = fmt::format(
      "{}{} to {} ({}, {}{})", count_of(result.tensor_count, "tensor"),
      result.cast_count == 0 || destination.dtype.empty()
          ? ""
          : fmt::format(" ({} cast to {})", result.cast_count, destination.dtype),
      destination.path == "-" ? "standard output" : printable(destination.path), result.format,
      result.file_count == 1 ? "" : count_of(result.file_count, "file") + ", ", size_text(double(result.byte_count)));
  if (destination.dry_run) return concat("would write ", written, '\n');
  return fmt::format("wrote {} in {}, {}/s\n", written, duration_text(seconds),
                     size_text(double(result.byte_count) / seconds));
}

/// Whoever publishes the folder should see what went along. Each name is shown, unless its subfolder has many.
std::string companions_summary(const std::vector<std::string>& companions) {
  constexpr std::size_t most_in_subfolder = 12;
  const auto subfolder_of = [](const std::string& name) { return name.substr(0, name.find('/') + 1); };
  std::map<std::string, std::size_t> counts;
  for (const std::string& name : companions) ++counts[subfolder_of(name)];
  std::set<std::string> shown;
  for (const std::string& name : companions) {
    const std::string subfolder = subfolder_of(name);
    const bool is_folded = !subfolder.empty() && counts[subfolder] > most_in_subfolder;
    shown.insert(is_folded ? concat(subfolder, " (", count_of(counts[subfolder], "file"), ')') : name);
  }
  std::string line;
  for (const std::string& name : shown) line += concat(line.empty() ? "companions: " : ", ", printable(name));
  return line.empty() ? line : line + '\n';
}

}  // namespace

int convert(const CommonArguments& common, const SourceArguments& source, const DestinationArguments& destination) {
  const auto start = std::chrono::steady_clock::now();
  const bool fills_output = destination.path == "-" && !destination.dry_run;
  if (fills_output && output_is_terminal()) {
    throw Error(Errc::invalid_argument, "standard output is a terminal", "redirect it to a file or a pipe");
  }
  if (!destination.report_file.empty()) check_report_file(destination);
  const Settings settings = writing_settings(destination);
  EditArguments typed_edits = destination.edits;
  // Without a cast, --keep speaks to the quantiser alone.
  if (writes_fp8(destination) && destination.dtype.empty()) typed_edits.kept.clear();
  const std::optional<Edits> edits = edits_of(typed_edits, destination.dtype, settings);
  std::string report;
  SaveOptions options{.format = destination.format,
                      .dtype = edits ? "" : destination.dtype,
                      .max_shard_bytes = destination.max_shard_size.empty()
                                             ? 0
                                             : parse_size(destination.max_shard_size, "--max-shard-size"),
                      .force = destination.force,
                      .sync = destination.sync,
                      .settings = settings,
                      .dry_run = destination.dry_run,
                      .resume = destination.resume,
                      .executor = destination.executor,
                      .report = destination.dry_run || !destination.report_file.empty() ? &report : nullptr};
  Workspace workspace{common};
  require_effect(destination, workspace.context());
  // Only rank 0 speaks, and which process that is shows only at the end.
  if (!destination.executor.empty()) workspace.hold_notices();
  for (const std::string& note : destination.notes) workspace.notice(false, note);
  const Checkpoint checkpoint = open_edited(workspace, source, edits);
  if (!checkpoint.folder_name().empty() && !is_one_file(destination, workspace.context())) options.report = &report;
  const ferry_save_result result = [&] {
    try {
      return save(checkpoint, destination.path, options, common.quiet || destination.dry_run);
    } catch (const Error& error) {
      throw with_whole_root(error, source.root, edits ? edits->stripped_prefixes : std::vector<std::string>{});
    }
  }();
  if (result.rank != 0) {
    workspace.drop_notices();
    return 0;
  }
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  workspace.release_notices();
  if (!destination.report_file.empty()) write_report(destination.report_file, report);

  const std::vector<std::string> companions = companions_in(report);

  // Where standard output is taken, the result cannot go there.
  const auto say = fills_output || destination.report_file == "-" ? print_to_error_stream : print;
  if (common.json) {
    JsonWriter json;
    json.begin_object().member("source", without_secrets(source.path)).member("source_format", checkpoint.format());
    json.member("destination", destination.path).member("format", result.format);
    json.member("tensor_count", result.tensor_count).member("cast_count", result.cast_count);
    json.member("file_count", result.file_count).member("bytes", result.byte_count);
    json.key("companions").array(companions).key("seconds").raw(fmt::format("{:.6f}", seconds));
    workspace.write_notices(json);
    if (destination.dry_run) json.member("dry_run", true).key("report").raw(report);
    say(last_line(json));
    return 0;
  }
  if (destination.dry_run && destination.report_file != "-") print_plan(report);
  if (!common.quiet) say(summary(result, destination, seconds) + companions_summary(companions));
  return 0;
}

}  // namespace ferry::cli
