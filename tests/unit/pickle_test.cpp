// The pickle machine and the policy, on pickles spelled out by hand.
#include "support/library.hpp"

namespace ferry::test {
namespace {

using namespace std::string_literals;
using Kind = Value::Kind;

const OpenOptions as_pickle{.format = "pickle"};

Value tree_of(const std::string& pickle) { return Ferry{}.open_memory(as_span(pickle), as_pickle).tree(); }

std::string repeated(const std::string& piece, std::size_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

/// Protocol 4, with both strings fetched from the memo.
std::string stack_global(const std::string& module, const std::string& name) {
  return concat("\x80\x04\x8c", char(module.size()), module, "\x94\x8c", char(name.size()), name, "\x94",
                "00h\0h\1\x93."s);
}

class FixedPolicy final : public Policy {
 public:
  FixedPolicy(std::string module, Verdict verdict) : module_(std::move(module)), verdict_(verdict) {}
  Verdict judge(std::string_view module, std::string_view /*name*/) const override {
    return module == module_ ? verdict_ : Verdict::none;
  }

 private:
  std::string module_;
  Verdict verdict_;
};

void add_policy(Context& context, std::int32_t priority, const char* module, Verdict verdict) {
  Plugin plugin;
  plugin.add_policy({.name = "fixed", .priority = priority}, std::make_shared<FixedPolicy>(module, verdict));
  context.add_plugin(std::move(plugin));
}

TEST_CASE("pickle: numbers in every spelling") {
  CHECK(tree_of("I01\n.") == Value::boolean(true));
  CHECK(tree_of("I-12\n.") == Value::integer(-12));
  CHECK(tree_of("L-9223372036854775808L\n.") == Value::integer(INT64_MIN));
  CHECK(tree_of("L9223372036854775808L\n.") == Value::with_text(Kind::big_integer, "8000000000000000"));
  CHECK(tree_of("L-18446744073709551617\n.") == Value::with_text(Kind::big_integer, "-10000000000000001"));
  CHECK(tree_of("L-129L\n.") == Value::integer(-129));
  CHECK(tree_of("\x8a\x00."s) == Value::integer(0));
  CHECK(tree_of("\x8a\x02\x7f\xff.") == Value::integer(-129));
  CHECK(tree_of("J\xff\xff\xff\xff.") == Value::integer(-1));
  CHECK(tree_of("F-1.5e3\n.") == Value::real(-1500));
  CHECK(tree_of("G\x3f\xf8\0\0\0\0\0\0."s) == Value::real(1.5));
}

TEST_CASE("pickle: strings and bytes in every spelling") {
  CHECK(tree_of("S'a\\n\\x41\\101\\\\'\n.") == Value::string("a\nAA\\"));
  CHECK(tree_of("V\xe9\\u6743\\U0001f642\n.") == Value::string("é权🙂"));
  CHECK(tree_of("U\x01\xff.") == Value::with_text(Kind::bytes, "\xff"));
  CHECK(tree_of("c_codecs\nencode\n(V\xff"
                "a\nVlatin1\ntR.") == Value::with_text(Kind::bytes,
                                                       "\xff"
                                                       "a"));
  CHECK(tree_of("c__builtin__\nbytes\n)R.") == Value::with_text(Kind::bytes, ""));
}

TEST_CASE("pickle: a container that is filled after it was memoised is full everywhere") {
  const Value filled = Value::list({Value::integer(1)});
  CHECK(tree_of("]q\x07h\x07K\x01"
                "a\x86.") == Value::tuple({filled, filled}));
}

TEST_CASE("pickle: Python 2 builds an OrderedDict from pairs") {
  const Value tree = tree_of(
      "ccollections\nOrderedDict\n(((U\x01kK\x05llt"
      "R.");
  CHECK(tree.text == "collections.OrderedDict");
  CHECK(*tree.contents().find("k") == Value::integer(5));
}

TEST_CASE("pickle: broken programs are refused with the cause") {
  const Ferry ferry;
  const std::vector<std::pair<std::string, const char*>> cases{
      {"\x80\x02K", "truncated"},
      {"\x80\x02]", "truncated"},
      {"\x80\x06N.", "protocol 6"},
      {"\x80\x02\xff.", "unknown opcode 0xff"},
      {"\x80\x02.", "stack runs empty"},
      {"N(\x85.", "stack runs empty"},
      {"Nt.", "lacks a mark"},
      {"h\x03.", "memo entry 3"},
      {"NNa.", "cannot take them"},
      {"}(Nu.", "cannot take them"},
      {"NN\x93.", "where a str belongs"},
      {"\x82\x01.", "extension code"},
      {"cargparse\nNamespace\n}b.", "no object"},
      {"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f.", "truncated"},
      {"I1e5\n.", "invalid integer"},
      {"L" + repeated("9", 5000) + "\n.", "invalid integer"},
  };
  for (const auto& test : cases) CHECK_CONTAINS(ferry.refusal(test.first, as_pickle), test.second);
}

TEST_CASE("pickle: cyclic and very deep and self-multiplying ones are refused") {
  const Ferry ferry;
  CHECK_CONTAINS(ferry.refusal("]q\0h\0a."s, as_pickle), "cyclic");
  CHECK_CONTAINS(ferry.refusal("ccollections\nOrderedDict\n)Rq\0Nh\0s."s, as_pickle), "cyclic");
  CHECK_CONTAINS(ferry.refusal("N" + repeated("\x85", 1'000'000) + ".", as_pickle), "depth");
  CHECK_CONTAINS(ferry.refusal("ca\nb\n" + repeated(")R", 1'000'000) + ".", as_pickle), "depth");
  CHECK_CONTAINS(ferry.refusal("N" + repeated("2\x86", 64) + ".", as_pickle), "multiplies itself");
  const std::string long_text = "X" + bytes_of<std::uint32_t>({1'000'000}) + repeated("a", 1'000'000);
  CHECK_CONTAINS(ferry.refusal("(" + long_text + repeated("2", 10'000) + "l.", as_pickle), "multiplies itself");
}

TEST_CASE("pickle: an object that points back at its owner is cut there") {
  const Ferry ferry;
  const std::string pickle = "cconfig\nNode\n)\x81q\0}U\6parenth\0sb."s;
  const Value tree = ferry.open_memory(as_span(pickle), as_pickle).tree();
  CHECK(tree.text == "config.Node");
  CHECK(*tree.state().find("parent") == Value{});
  CHECK_CONTAINS(ferry.notices(), "back to their owners");
}

TEST_CASE("policy: what runs code is refused by name however it is spelled") {
  const Ferry ferry;
  CHECK_CONTAINS(ferry.refusal("cos\nsystem\n(S'true'\ntR.", as_pickle), "'os.system'");
  CHECK_CONTAINS(ferry.refusal("(S'true'\niposix\nsystem\n.", as_pickle), "'posix.system'");
  CHECK_CONTAINS(ferry.refusal("c__builtin__\neval\n0N.", as_pickle), "'builtins.eval'");
  CHECK_CONTAINS(ferry.refusal("cbuiltins\ngetattr\n(ca\nb\nV__globals__\ntR.", as_pickle), "'a.b.__globals__'");
  const std::vector<std::pair<std::string, std::string>> denied{
      {"subprocess", "Popen"},      {"torch.serialization", "os.system"}, {"builtins", "eval.__call__"},
      {"inspect", "builtins.exec"}, {"urllib.request", "urlopen"},        {"torch.hub", "load"}};
  for (const auto& global : denied) {
    CHECK_CONTAINS(ferry.refusal(stack_global(global.first, global.second), as_pickle),
                   concat(global.first, '.', global.second, "', which can run code"));
  }
}

TEST_CASE("policy: a harmless name that resembles a denied one is inert") {
  for (const char* module : {"my.os.layers", "oscillator", "models.code", "project.torch"}) {
    CHECK(tree_of(stack_global(module, "load")) == Value::with_text(Kind::symbol, concat(module, ".load")));
  }
}

TEST_CASE("policy: inert globals give one warning and strict refuses them unless they are allowed") {
  Ferry ferry;
  const auto open = [&] { return ferry.open(fixture("namespace.pt")); };
  CHECK(names_of(open()) == Names{"args.mask", "w"});
  CHECK(ferry.notices() ==
        "warning: unknown pickle globals were kept as plain data, and not run: 'argparse.Namespace'\n");

  ferry.set_strict(true);
  CHECK(failure_of(open).code() == Errc::denied);
  {
    const AllowedGlobals outer{ferry, {"argparse.Namespace"}};
    { const AllowedGlobals inner{ferry, {"argparse.Namespace", "a.B"}}; }
    CHECK(ferry.allowed_globals() == Names{"argparse.Namespace"});
    CHECK(open().size() == 2);
    Ferry other;
    other.set_strict(true);
    CHECK(failure_of([&] { other.open(fixture("namespace.pt")); }).code() == Errc::denied);
  }
  CHECK(failure_of(open).code() == Errc::denied);

  ferry.allow_global("z.Z");
  CHECK(failure_of([&] { const AllowedGlobals refused{ferry, {"a.B", "os.system"}}; }).code() == Errc::denied);
  CHECK(ferry.allowed_globals() == Names{"z.Z"});
  ferry.clear_allowed_globals();
  CHECK(ferry.allowed_globals().empty());
}

TEST_CASE("policy: the first answer by priority wins") {
  Ferry ferry;
  ferry.set_strict(true);
  const auto open = [&] { return ferry.open(fixture("namespace.pt")); };
  add_policy(ferry, 900, "argparse", Verdict::allow);
  add_policy(ferry, 900, "collections", Verdict::deny);
  CHECK(open().size() == 2);
  add_policy(ferry, 10, "collections", Verdict::deny);
  CHECK_CONTAINS(failure_of(open).message(), "'collections.OrderedDict'");
}

TEST_CASE("policy: a tree cannot smuggle a global into a written pickle") {
  const Ferry ferry;
  const Value command = Value::tuple({Value::string("true")});
  Checkpoint checkpoint = ferry.create();
  checkpoint.set_tree(
      Value::list({Value::object("os.system", command, {}, {}), Value::with_text(Kind::symbol, "builtins.eval"),
                   Value::object("builtins.bytearray", Value::tuple({Value::integer(INT64_MAX)}), {}, {})}));
  const Buffer file = checkpoint.save_to_memory({.format = "pt"});
  CHECK(ferry.open_memory(file.bytes()).tree() ==
        Value::list({command, Value::string("builtins.eval"), Value::tuple({Value::integer(INT64_MAX)})}));
  CHECK_CONTAINS(ferry.notices(), "written as plain data");
}

}  // namespace
}  // namespace ferry::test
