#include "table.hpp"
#include "terminal.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

std::span<const ferry_option> options_of(const ferry_extension_info& extension) {
  return {extension.options, extension.option_count};
}
const char* truth(bool value) { return value ? "true" : "false"; }

std::string option_json(const ferry_option& option) {
  return concat(R"({"name":)", json_string(option.name), R"(,"values":)", json_string(option.values), R"(,"help":)",
                json_string(option.help), R"(,"read":)", truth((option.direction & FERRY_OPTION_READ) != 0),
                R"(,"write":)", truth((option.direction & FERRY_OPTION_WRITE) != 0), '}');
}

std::string extension_json(const ferry_extension_info& extension) {
  return concat("\n{\"kind\":", json_string(extension.kind), R"(,"name":)", json_string(extension.name),
                R"(,"priority":)", extension.priority, R"(,"summary":)", json_string(extension.summary), R"(,"path":)",
                json_string(extension.origin), R"(,"reads":)", truth(extension.reads != 0), R"(,"writes":)",
                truth(extension.writes != 0), R"(,"suffixes":)",
                json_array(split(extension.suffixes, ' '), json_string), R"(,"options":)",
                json_array(options_of(extension), option_json), '}');
}

Row extension_row(const ferry_extension_info& extension) {
  const char* access =
      extension.reads != 0 ? (extension.writes != 0 ? "read, write" : "read") : (extension.writes != 0 ? "write" : "");
  const std::string_view suffixes = extension.suffixes;
  return {extension.kind, printable(extension.name), std::to_string(extension.priority), access,
          printable(concat(extension.summary, suffixes.empty() ? "" : concat(" (", suffixes, ')')))};
}

}  // namespace

int list_plugins(const CommonArguments& common) {
  const Workspace workspace{common};
  std::vector<ferry_extension_info> extensions = workspace.context().extensions();
  if (common.json) {
    print(concat(R"({"plugins":)", json_array(extensions, extension_json), "}\n"));
    return 0;
  }
  std::vector<Row> options;
  for (const ferry_extension_info& extension : extensions) {
    for (const ferry_option& option : options_of(extension)) {
      const char* flag = option.direction == FERRY_OPTION_READ    ? "-i "
                         : option.direction == FERRY_OPTION_WRITE ? "-o "
                                                                  : "-i, -o ";
      options.push_back({printable(extension.name), printable(concat(flag, option.name, '=', option.values)),
                         printable(option.help)});
    }
  }
  print_table({"KIND", "NAME", "PRIORITY", "ACCESS", "SUMMARY"}, "llrll", extensions.size(),
              [&](std::size_t index) { return extension_row(extensions[index]); });
  print("\n");
  print_table({"PLUGIN", "OPTION", "MEANING"}, "lll", options.size(),
              [&](std::size_t index) { return options[index]; });
  return 0;
}

}  // namespace ferry::cli
