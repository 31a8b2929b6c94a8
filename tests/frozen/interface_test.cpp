// Programs, plugins and command lines that were written against a release.
#include <set>

#include "declared.hpp"
#include "release.hpp"
#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

TEST_CASE("every struct and constant and function is declared as it was") {
  const std::vector<Declared> then = by_kept_headers();
  const std::vector<Declared> now = by_current_headers();
  REQUIRE(then.size() > 500);
  for (std::size_t index = 0; index < then.size(); ++index) {
    INFO(std::string{then[index].name});
    CHECK(view(now[index].type) == view(then[index].type));
    if (!then[index].may_grow || now[index].number < then[index].number) CHECK(now[index].number == then[index].number);
  }
}

/// As freeze.py lists them.
std::set<std::string, std::less<>> flags_in(const std::string& help) {
  std::set<std::string, std::less<>> flags;
  for (const std::string_view line : split(help, '\n')) {
    if (!line.starts_with("  -")) continue;
    const std::size_t end = std::min(line.find(' ', 2), line.size());
    const bool takes_value = end + 1 < line.size() && line[end + 1] != ' ';
    for (const std::string_view flag : split(line.substr(2, end - 2), ','))
      flags.insert(concat(flag, takes_value ? "=" : ""));
  }
  return flags;
}

TEST_CASE("every verb takes the flags that it did") {
  const std::string promised = read_file(kept("flags.txt"));
  std::map<Names, std::set<std::string, std::less<>>> flags_of;
  for (const std::string_view line : split(promised, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    Names verb{words.begin(), words.end() - 1};
    verb.emplace_back("--help");
    auto& flags = flags_of[verb];
    if (flags.empty()) flags = flags_in(ferry_ok(verb).out);
    CHECK_MESSAGE(flags.contains(words.back()), line);
  }
  CHECK(flags_of.contains({"convert", "--help"}));
}

TEST_CASE("every plugin is there with the options that it had") {
  const Ferry ferry;
  std::set<std::string, std::less<>> offered;
  for (const ferry_extension_info& extension : ferry.extensions()) {
    const std::string name = *offered.insert(concat(extension.kind, ' ', extension.name)).first;
    for (const ferry_option& option : std::span{extension.options, extension.option_count}) {
      const std::string setting =
          concat(name, (option.direction & FERRY_OPTION_READ) != 0 ? " -i " : " -o ", option.name, '=');
      offered.insert(setting);
      for (const std::string_view choice : split(option.values, '|')) offered.insert(concat(setting, choice));
    }
  }
  const std::string promised = read_file(kept("options.txt"));
  REQUIRE_FALSE(promised.empty());
  for (const std::string_view line : split(promised, '\n')) CHECK_MESSAGE(offered.contains(line), line);
}

TEST_CASE("a plugin of every kind that was built against the kept headers works") {
  Ferry ferry;
  ferry.load_plugins(kept_plugin("every_kind"));
  const TempDir dir;
  Made made{ferry};
  made.add("a", dtype::u8, {2}, "\1\2").add("b", dtype::u8, {1}, "\3");

  made.save(dir / "x.kept", {.executor = "alone"});
  const std::string file = read_file(dir / "x.kept");
  CHECK(file ==
        "KEPTa\2\xFB\xFE\xFD"
        "b\1\xFC\xFC");
  const Checkpoint opened = ferry.open(dir / "x.kept");
  check_same_tensors(opened, made);
  CHECK(ferry.verify(dir.write("bad.kept", replaced(file, "\xFE", "\xFF"))).findings.at(0).code() == Errc::checksum);

  CHECK(opened.save(dir / "apart/", {.settings = {{"apart", "true"}}}).file_count == 3);
  CHECK(failure_of([&] { ferry.allow_global("kept.Bad"); }).code() == Errc::denied);
  CHECK(load_box(opened, 0, {}, {.location = "heap"}).text() == "\1\2");
  CHECK(names_of(edit(opened, {.steps = {{"first"}}})) == Names{"first"});
  CHECK(read_bytes(ferry.open("kept://anywhere/served"), "s") == "\1");

  CHECK(opened.sign("key", "certificates") == 1);
  CHECK(ferry.verify(dir / "x.kept").signatures.at(0).second.status == Signature::unanchored);
}

TEST_CASE("a manifest of that release is understood") {
  const TempDir dir;
  std::filesystem::copy(kept_plugin("every_kind"), dir / "kept.so");
  dir.write("kept.json", R"({"extensions": [
    {"kind": "transform", "name": "first", "summary": "", "priority": 10, "on_request": true},
    {"kind": "planner", "name": "apart", "summary": "", "priority": 10,
     "options": [{"name": "apart", "values": "true|false", "help": "", "direction": "write"}]}]})");
  Ferry ferry;
  ferry.load_plugins(dir.path());
  Made made{ferry};
  made.add("a", dtype::u8, {1}).add("b", dtype::u8, {1});
  CHECK(made.save(dir / "apart/", {.settings = {{"apart", "true"}}}).file_count == 3);
  CHECK(names_of(edit(made, {.steps = {{"first"}}})) == Names{"first"});
}

}  // namespace
}  // namespace ferry::test
