// The manual page.
#include <algorithm>

#include "ferry/text.hpp"
#include "support/command.hpp"

namespace ferry::test {
namespace {

std::string without_markup(std::string page) {
  const std::vector<std::pair<std::string, std::string>> glyphs{{"\\&", ""},     {"\\fB", ""},  {"\\fI", ""},
                                                                {"\\fR", ""},    {"\\-", "-"},  {"\\(aq", "'"},
                                                                {"\\(dq", "\""}, {"\\(ti", "~"}};
  for (const auto& [escape, plain] : glyphs) {
    for (auto at = page.find(escape); at != std::string::npos; at = page.find(escape, at))
      page.replace(at, escape.size(), plain);
  }
  return page;
}

std::string section_of(const std::string& page, const std::string& heading) {
  const std::size_t start = page.find(heading + '\n');
  REQUIRE_MESSAGE(start != std::string::npos, heading);
  return page.substr(start, page.find("\n.S", start) + 1 - start);
}

TEST_CASE("the manual has the options and examples of each verb's help") {
  const std::string page = without_markup(ferry_ok({"manual"}).out);
  for (const std::string verb :
       {"convert", "inspect", "diff", "verify", "sign", "scan", "plugins", "plugins check", "completion", "manual"}) {
    const std::string text = section_of(page, ".SS ferry " + verb) + section_of(page, ".SH OPTIONS");
    Names arguments;
    for (const std::string_view word : split(verb, ' ')) arguments.emplace_back(word);
    arguments.emplace_back("--help");
    const std::string help = ferry_ok(arguments).out;
    int count = 0;
    for (std::string_view line : split(help, '\n')) {
      line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
      const bool is_example = line.starts_with("ferry " + verb) && line.find("[OPTIONS]") == std::string::npos;
      if (!is_example && !line.starts_with("--")) continue;
      CHECK_CONTAINS(text, is_example ? line : line.substr(0, line.find_first_of(" ,")));
      ++count;
    }
    CHECK(count >= 3);
  }
  CHECK_CONTAINS(page, "\nferry sign [OPTION]... SRC --key KEY.pem --cert CERT.pem\n");
  CHECK_CONTAINS(page, "\nferry plugins check [OPTION]... PLUGIN [SAMPLE]...\n");
  CHECK_CONTAINS(section_of(page, ".SH FORMATS"), "\ngguf (.gguf)\n");
  CHECK_CONTAINS(section_of(page, ".SH ENVIRONMENT"), "FERRY_PLUGIN_PATH");
}

TEST_CASE("a plugin's text is no request to roff") {
  const TempDir dir;
  dir.write("vec.so", read_file(built("samples/vec/vec.so")));
  dir.write("vec.json", R"({"extensions": [{"kind": "format", "name": "vec", "priority": 1,
                                            "summary": ".so secret\n.so \\fBother"}]})");
  const std::string page = ferry_ok({"manual", "--plugin", dir.path()}).out;
  CHECK_CONTAINS(page, "\n\\&.so secret");
  CHECK(page.find("\n.so") == std::string::npos);
  CHECK(page.find("\\fBother") == std::string::npos);
}

}  // namespace
}  // namespace ferry::test
