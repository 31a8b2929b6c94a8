#include "table.hpp"
#include "terminal.hpp"
#include "workspace.hpp"

namespace ferry::cli {
namespace {

std::span<const ferry_option> options_of(const ferry_extension_info& extension) {
  return {extension.options, extension.option_count};
}

void write_option(JsonWriter& json, const ferry_option& option) {
  json.begin_object().member("name", option.name).member("values", option.values).member("help", option.help);
  json.member("read", (option.direction & FERRY_OPTION_READ) != 0);
  json.member("write", (option.direction & FERRY_OPTION_WRITE) != 0).end();
}

void write_extension(JsonWriter& json, const ferry_extension_info& extension) {
  json.new_line().begin_object().member("kind", extension.kind).member("name", extension.name);
  json.member("priority", extension.priority).member("summary", extension.summary).member("path", extension.origin);
  json.member("reads", extension.reads != 0).member("writes", extension.writes != 0);
  json.key("suffixes").array(split(extension.suffixes, ' '));
  json.key("options").array(options_of(extension), write_option).end();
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
    print(last_line(JsonWriter{}.begin_object().key("plugins").array(extensions, write_extension)));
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
