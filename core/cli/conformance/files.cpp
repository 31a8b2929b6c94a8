#include "conformance/files.hpp"

#include <fstream>

namespace ferry::cli::conformance {
namespace {

// Splits the small model into three.
constexpr std::uint64_t shard_bytes = 512;

bool belongs_to_sibling(const Trial& trial, const std::string& sample) {
  std::string format;
  try {
    format = trial.context().open(sample, {.settings = trial.setup().read_settings}).format();
  } catch (const Error&) {
    return false;
  }
  const std::vector<ferry_extension_info> all = trial.context().extensions();
  return format != trial.extension().name && std::any_of(all.begin(), all.end(), [&](const auto& other) {
           return other.name == format && view(other.origin) == trial.extension().origin;
         });
}

}  // namespace

void write_file(const Path& path, std::string_view bytes) {
  if (!std::ofstream{path, std::ios::binary}.write(bytes.data(), std::streamsize(bytes.size())).flush())
    throw Error(Errc::io, "cannot write " + quote(path.native()));
}

std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator{folder}) {
    if (entry.is_regular_file()) files.push_back(entry.path().lexically_relative(folder));
  }
  std::sort(files.begin(), files.end());
  return files;
}

Path save_as(const Checkpoint& checkpoint, const ferry_extension_info& format, const Settings& settings,
             const Path& folder) {
  const bool is_container = (format.traits & FERRY_IS_CONTAINER) != 0;
  const SaveOptions options{
      .format = format.name, .max_shard_bytes = is_container ? shard_bytes : 0, .settings = settings};
  const std::vector<std::string_view> suffixes = split(format.suffixes, ' ');
  Path path = is_container ? folder : folder / concat("checkpoint", suffixes.empty() ? "" : suffixes.front());
  if (is_container || !suffixes.empty()) {
    checkpoint.save(path, options);
  } else {
    // A path without a suffix would become a folder.
    const Buffer file = checkpoint.save_to_memory(options);
    write_file(path, {static_cast<const char*>(file.data()), file.size()});
  }
  return path;
}

std::optional<Path> write_case(Trial& trial, const Case& generated) {
  trial.step("writing " + generated.label);
  try {
    return save_as(generated.build(trial.context()), trial.extension(), trial.setup().write_settings,
                   trial.new_folder());
  } catch (const Error& error) {
    if (error.code() != Errc::unsupported) throw;
    return std::nullopt;
  }
}

Checkpoint open_own(const Trial& trial, const Path& path) {
  return trial.context().open(path, {.format = trial.extension().name, .settings = trial.setup().read_settings});
}

std::vector<std::pair<Case, Path>> typical_output(Trial& trial) {
  std::vector<std::pair<Case, Path>> written;
  if (trial.extension().writes == 0) return written;
  std::vector<Case> cases = cases_for(trial.extension().traits);
  std::stable_partition(cases.begin(), cases.end(), [](const Case& one) { return one.is_typical; });
  for (Case& generated : cases) {
    if (!generated.is_typical && !written.empty()) break;
    if (const auto path = write_case(trial, generated)) written.emplace_back(std::move(generated), *path);
  }
  return written;
}

std::vector<Specimen> specimens(Trial& trial) {
  std::vector<Specimen> found;
  for (const std::string& sample : trial.setup().samples) {
    trial.step("opening " + quote(sample));
    if (!belongs_to_sibling(trial, sample)) found.push_back({quote(sample), std::filesystem::absolute(sample)});
  }
  for (const auto& [generated, path] : typical_output(trial))
    found.push_back({"its output for " + generated.label, path});
  trial.step("looking for files in its format");
  if (found.empty()) fail("nothing could be checked; name a SAMPLE after the plugin");
  return found;
}

}  // namespace ferry::cli::conformance
