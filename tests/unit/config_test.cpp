#include "models/config.hpp"

#include "support/library.hpp"

namespace ferry::test {
namespace {

using config::Config;

std::string edited(const std::string& bytes, const std::function<void(Config&)>& edit) {
  Ferry context;
  std::string result;
  open_described(context, bytes, [&](const Source& source, Catalog& catalog) {
    Config settings{source, catalog};
    edit(settings);
    result = settings.bytes();
    CHECK(settings.is_changed() == (result != bytes));
  });
  return result;
}

TEST_CASE("config: a key is set in place or added in the manner of the others") {
  const std::string text = "{\r\n  \"a\": [\"]\\\"\", NaN],\r\n  \"e\": {},\r\n  \"\\u0062\" : 1.50\r\n}\r\n";
  const auto with = [&](const config::Path& path) {
    return edited(text, [&](Config& settings) { settings.set(path, Value::real(1.5)); });
  };
  CHECK(with({"b"}) == text);
  CHECK(with({"a"}) == replaced(text, "[\"]\\\"\", NaN]", "1.5"));
  CHECK(with({"e", "k"}) == replaced(text, "{}", R"({"k": 1.5})"));
  CHECK(with({"b", "k"}) == replaced(text, "1.50", R"({"k": 1.5})"));
  CHECK(with({"n", "k"}) == replaced(text, "1.50", "1.50,\r\n  \"n\": {\"k\": 1.5}"));
}

TEST_CASE("config: removing a key takes its comma and its repeats") {
  const auto without = [](const std::string& text, const config::Path& path) {
    return edited(text, [&](Config& settings) { settings.remove(path); });
  };
  CHECK(without(R"({"a": 1, "b": 2})", {"a"}) == R"({"b": 2})");
  CHECK(without(R"({"a": 1, "b": {"a": 2}, "a": 3 })", {"a"}) == R"({"b": {"a": 2} })");
  CHECK(without(R"({"a": 1, "b": {"a": 2}})", {"b", "a"}) == R"({"a": 1, "b": {}})");
  CHECK(without(R"({"a": 1})", {"a", "b"}) == R"({"a": 1})");
}

TEST_CASE("config: every encoding is read, and an edited config is UTF-8") {
  using namespace std::string_literals;
  for (const std::string& saved :
       {"\xEF\xBB\xBF{\"\xC3\xA9\":1,\"b\":2}"s, "\xFF\xFE{\0\"\0\xE9\0\"\0:\0001\0,\0\"\0b\0\"\0:\0002\0}\0"s,
        "\xFE\xFF\0{\0\"\0\xE9\0\"\0:\0001\0,\0\"\0b\0\"\0:\0002\0}"s})
    CHECK(edited(saved, [](Config& settings) { settings.remove({"b"}); }) == "{\"\xC3\xA9\":1}");
  for (const std::string& bad : {"\xFF\xFE{"s, "\xFF\xFE\x3D\xD8{\0"s, "[]"s})
    CHECK(failure_of([&] { edited(bad, [](Config&) {}); }).code() == Errc::malformed);
}

}  // namespace
}  // namespace ferry::test
