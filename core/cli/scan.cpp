#include "terminal.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

using Global = std::pair<std::string, Verdict>;

const char* name_of(Verdict verdict) {
  return verdict == Verdict::allow ? "allow" : verdict == Verdict::deny ? "deny" : "inert";
}

struct Tally {
  std::size_t denied = 0;
  std::size_t inert = 0;
  std::size_t unreadable = 0;
  std::size_t unknown = 0;
};

Tally tally_of(const std::vector<ScannedFile>& files) {
  Tally tally;
  for (const ScannedFile& file : files) {
    tally.unreadable += file.error ? 1 : 0;
    tally.unknown += file.format.empty() && !file.error ? 1 : 0;
    for (const Global& global : file.globals) {
      tally.denied += global.second == Verdict::deny ? 1 : 0;
      tally.inert += global.second == Verdict::inert ? 1 : 0;
    }
  }
  return tally;
}

std::string file_json(const ScannedFile& file) {
  const auto global_json = [](const Global& global) {
    return concat(R"({"name":)", json_string(global.first), R"(,"verdict":")", name_of(global.second), "\"}");
  };
  return concat("\n{\"path\":", json_string(file.name), R"(,"format":)",
                file.format.empty() ? "null" : json_string(file.format), R"(,"globals":)",
                json_array(file.globals, global_json), R"(,"error":)", file.error ? error_json(*file.error) : "null",
                '}');
}

void print_file(const ScannedFile& file) {
  if (file.format.empty() && !file.error) return;
  print(concat(printable(file.name), file.format.empty() ? "" : concat(" (", file.format, ')'),
               file.error             ? ": not read to its end\n"
               : file.globals.empty() ? ": no globals\n"
                                      : "\n"));
  for (const auto& [name, verdict] : file.globals) {
    print(concat("  ", name_of(verdict), verdict == Verdict::deny ? "   " : "  ", printable(name), '\n'));
  }
}

}  // namespace

int scan(const CommonArguments& common, const SourceArguments& source) {
  const Workspace workspace{common};
  const std::vector<ScannedFile> files = workspace.context().scan(source.path, open_options(source));
  const Tally tally = tally_of(files);
  const bool has_finding = tally.denied > 0 || (common.strict && tally.inert > 0);
  const int status = has_finding ? exit_finding : tally.unreadable > 0 ? exit_error : 0;

  for (const ScannedFile& file : files) {
    if (!common.json) print_file(file);
    if (!file.error) continue;
    Error error = *file.error;
    error.add_place("cannot scan " + quote(file.name));
    print_error(error, false);
  }
  if (common.json) {
    print(concat(R"({"clean":)", status == 0 ? "true" : "false", R"(,"files":)", json_array(files, file_json), "}\n"));
  } else {
    print(concat(has_finding   ? "unsafe"
                 : status == 0 ? "clean"
                               : "incomplete",
                 ": ", count_of(files.size() - tally.unknown, "file"), " scanned, ", tally.denied, " denied, ",
                 tally.inert, " inert", tally.unreadable == 0 ? "" : concat(", ", tally.unreadable, " unreadable"),
                 tally.unknown == 0 ? "" : concat("; skipped ", count_of(tally.unknown, "file"), " in no known format"),
                 '\n'));
  }
  return status;
}

}  // namespace ferry::cli
