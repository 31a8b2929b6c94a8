#include <fmt/core.h>

#include <filesystem>

#include "ferry/edits.hpp"
#include "progress.hpp"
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

/// The planners' flags are short for their options.
Settings writing_settings(const DestinationArguments& destination) {
  Settings settings = parse_settings(destination.settings, "-o");
  if (!destination.layout_like.empty()) settings.emplace_back("layout-like", destination.layout_like);
  if (!destination.ranks.empty()) settings.emplace_back("ranks", destination.ranks);
  std::string splits;
  for (const std::string& rule : destination.splits) splits += concat(splits.empty() ? "" : ",", rule);
  if (!splits.empty()) settings.emplace_back("split", splits);
  if (destination.edits.skips_unmatched) settings.emplace_back("lora-unmatched", "skip");
  return settings;
}

/// A path may hold colons itself, and a URL may end with its port.
EditOperand adapter_of(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const std::size_t host = text.find("://");
  std::error_code ignored;
  if (colon == std::string::npos || (host != std::string::npos && text.find('/', host + 3) > colon) ||
      std::filesystem::exists(text, ignored))
    return {text};
  double strength = 0;
  const char* last = text.data() + text.size();
  const auto [end, failure] = std::from_chars(text.data() + colon + 1, last, strength);
  return failure == std::errc{} && end == last ? EditOperand{text.substr(0, colon), strength} : EditOperand{text};
}

std::string summary(const ferry_save_result& result, const DestinationArguments& destination, double seconds) {
  return fmt::format(
      "wrote {}{} to {} ({}, {}{}) in {}, {}/s\n", count_of(result.tensor_count, "tensor"),
      result.cast_count == 0 ? "" : fmt::format(" ({} cast to {})", result.cast_count, destination.dtype),
      destination.path == "-" ? "standard output" : printable(destination.path), result.format,
      result.file_count == 1 ? "" : count_of(result.file_count, "file") + ", ", size_text(double(result.byte_count)),
      duration_text(seconds), size_text(double(result.byte_count) / seconds));
}

}  // namespace

int convert(const CommonArguments& common, const SourceArguments& source, const DestinationArguments& destination) {
  const auto start = std::chrono::steady_clock::now();
  const bool to_output = destination.path == "-";
  if (to_output && output_is_terminal()) {
    throw Error(Errc::invalid_argument, "standard output is a terminal", "redirect it to a file or a pipe");
  }
  SaveOptions options{.format = destination.format,
                      .dtype = destination.dtype,
                      .max_shard_bytes = destination.max_shard_size.empty()
                                             ? 0
                                             : parse_size(destination.max_shard_size, "--max-shard-size"),
                      .force = destination.force,
                      .sync = destination.sync,
                      .settings = writing_settings(destination),
                      .resume = destination.resume,
                      .executor = destination.executor};
  Workspace workspace{common};
  Checkpoint checkpoint = workspace.open(source);
  workspace.suggest_root(checkpoint, source);
  if (!destination.edits.adapters.empty()) {
    Edits edits{.dtype = std::exchange(options.dtype, {}), .settings = options.settings};
    for (const std::string& text : destination.edits.adapters) edits.adapters.push_back(adapter_of(text));
    checkpoint = edit(checkpoint, edits);
  }
  const ferry_save_result result = save(checkpoint, destination.path, options, common.quiet);
  if (result.rank != 0) return 0;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  // Where standard output holds the checkpoint, the result cannot go there.
  const auto report = to_output ? print_to_error_stream : print;
  if (common.json) {
    report(fmt::format(
        R"({{"source":{},"source_format":{},"destination":{},"format":{},"tensor_count":{},"cast_count":{},)"
        R"("file_count":{},"bytes":{},"seconds":{:.6f},{}}})"
        "\n",
        json_string(source.path), json_string(checkpoint.format()), json_string(destination.path),
        json_string(result.format), result.tensor_count, result.cast_count, result.file_count, result.byte_count,
        seconds, workspace.notices_json()));
  } else if (!common.quiet) {
    report(summary(result, destination, seconds));
  }
  return 0;
}

}  // namespace ferry::cli
