// A source file's plain values get into another format's metadata only on request.
#include "ferry/plain_values.hpp"

#include "support/command.hpp"
#include "support/made.hpp"

namespace ferry::test {
namespace {

const std::string secret = "hf_DUMMY";

Value dict_of(const std::vector<std::pair<std::string, Value>>& entries) {
  Value dict = Value::dict();
  for (const auto& [key, value] : entries) dict.append(key, value);
  return dict;
}

/// As a module's state_dict() gives it.
Value state_dict() {
  const Value versions = dict_of({{"_metadata", dict_of({{"", dict_of({{"version", Value::integer(1)}})}})}});
  Value made = Value::object("collections.OrderedDict", Value::tuple(), versions,
                             dict_of({{"w", Value::tensor("model.w")}, {"tied", Value::tensor("model.tied")}}));
  made.bits = FERRY_OBJECT_INCIDENTAL;
  return made;
}

Value moments() {
  Value by_index = Value::dict();
  by_index.append(Value::integer(0), Value::tensor("optimizer.state.0"));
  return by_index;
}

/// Commands run in it. It has a trainer's checkpoint, "last.ckpt".
struct Trainer : TempDir {
  Trainer() {
    const Value groups = Value::list({dict_of({{"lr", Value::real(0.5)}})});
    save(dict_of({{"model", state_dict()},
                  {"optimizer", dict_of({{"state", moments()}, {"groups", groups}})},
                  {"history", Value::list({Value::string(secret), Value::tensor("history.1")})},
                  {"settings", dict_of({{"token", Value::string(secret)}, {"seed", Value::integer(7)}})},
                  {"epoch", Value::integer(3)}}));
  }

  /// Classes that are allowed are written as themselves.
  void save(const Value& tree) const {
    Ferry ferry;
    ferry.allow_global("trainer.Holder");
    Made made{ferry};
    for_each_tensor(tree, [&made](const Value& tensor) {
      tensor.text == "model.tied" ? made.tie(tensor.text) : made.add(tensor.text, {1, 2});
    });
    made.set_tree(tree);
    made.save(*this / "last.ckpt", {.force = true});
  }

  /// Returns standard error.
  std::string convert(const std::string& source, const Names& rest) const {
    Names arguments{"convert", source};
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    return ferry_ok(arguments, {path()}).err;
  }
  Value tree_of(const std::string& name) const { return Ferry{}.open(*this / name).tree(); }
  Names values_in(const std::string& name) const {
    Names names;
    for_each_named_value(tree_of(name), [&names](const std::string& found, const Value& value) {
      if (!value.is(Value::Kind::null)) names.push_back(found);
    });
    return names;
  }
  bool has_secret(const std::string& file_or_folder) const {
    if (!std::filesystem::is_directory(*this / file_or_folder))
      return read_file(*this / file_or_folder).find(secret) != std::string::npos;
    const Names inside = names(file_or_folder);
    return std::any_of(inside.begin(), inside.end(),
                       [&](const std::string& name) { return has_secret(concat(file_or_folder, '/', name)); });
  }
};

TEST_CASE("plain values stay out of metadata unless they are asked for") {
  const std::vector<Names> ways{{"out.safetensors"},
                                {"out.gguf"},
                                {"out.mega"},
                                {"out/"},
                                {"out/", "--to", "mega"},
                                {"out/", "--max-shard-size", "1"},
                                {"out/", "--max-shard-size", "1", "--to", "pt"},
                                {"out/", "--max-shard-size", "1", "--to", "mega"},
                                {"out/", "--ranks", "2", "--to", "hf-shards"}};
  const Value nesting = dict_of({{"model", state_dict()},
                                 {"optimizer", dict_of({{"state", moments()}})},
                                 {"history", Value::list({Value{}, Value::tensor("history.1")})}});
  for (Names way : ways) {
    CAPTURE(concat(way.front(), ' ', way.back()));
    const Trainer dir;
    CHECK_CONTAINS(dir.convert("last.ckpt", way),
                   "left out the plain values 'optimizer.groups', 'history.0', 'settings', 'epoch'; to carry");
    CHECK_FALSE(dir.has_secret(way.front()));
    dir.convert(way.front(), {"onward.safetensors"});
    CHECK_CONTAINS(dir.convert("onward.safetensors", {"back.ckpt"}),
                   "'optimizer.groups', 'history.*', 'settings', 'epoch' were left out");
    CHECK((dir.tree_of("back.ckpt") == nesting));
    CHECK(tensor_named(Ferry{}.open(dir / "back.ckpt"), "model.tied").tied_to == 0);

    way.insert(way.end(), {"--with-values", "--force"});
    CHECK(dir.convert("last.ckpt", way).find("plain values") == std::string::npos);
    // What "ferry.tree" holds needs no flag to go further.
    dir.convert(way.front(), {"onward.safetensors", "--force"});
    CHECK(dir.convert("onward.safetensors", {"back.ckpt", "--force"}).find("plain values") == std::string::npos);
    CHECK((dir.tree_of("back.ckpt") == dir.tree_of("last.ckpt")));
  }
}

TEST_CASE("a format with a place for plain values keeps them and does not pass them on") {
  for (const Names& way : std::vector<Names>{{"out.pt"}, {"out/", "--to", "pt"}, {"out/", "--to", "dcp"}}) {
    CAPTURE(way.back());
    const Trainer dir;
    CHECK(dir.convert("last.ckpt", way).find("plain values") == std::string::npos);
    CHECK((dir.tree_of(way.front()) == dir.tree_of("last.ckpt")));
    if (way.back() == "dcp") CHECK_FALSE(dir.has_secret("out/.metadata"));
    CHECK_CONTAINS(dir.convert(way.front(), {"onward.safetensors"}), "left out the plain values");
    CHECK_FALSE(dir.has_secret("onward.safetensors"));
  }
}

TEST_CASE("a TensorPlay file keeps its plain values when it is saved as MEGA again") {
  const Trainer dir;
  const std::string original = fixture("tensorplay_nested.mega");
  dir.convert(original, {"again.mega", "-o", "compression=zstd"});
  REQUIRE_FALSE(dir.values_in(original).empty());
  CHECK((dir.tree_of("again.mega") == dir.tree_of(original)));
  CHECK_CONTAINS(dir.convert("again.mega", {"onward.safetensors"}), "left out the plain values");
}

TEST_CASE("no text hides in objects or in keys") {
  const Value text = Value::string(secret);
  const Value tensor = Value::tensor("held.w");
  const auto holder = [](Value arguments, Value state, Value contents) {
    return Value::object("trainer.Holder", std::move(arguments), std::move(state), std::move(contents));
  };
  const Value with_false_versions =
      Value::object("collections.OrderedDict", Value::tuple(),
                    dict_of({{"_metadata", dict_of({{"", dict_of({{"version", text}})}})}}), dict_of({{"w", tensor}}));
  const std::vector<Value> hiding_places{
      holder(Value::tuple({text}), dict_of({{"w", tensor}}), {}),
      holder(Value::tuple(), dict_of({{"w", tensor}, {"token", text}}), {}),
      holder(Value::tuple(), text, dict_of({{"w", tensor}})),
      with_false_versions,
      dict_of({{"w", tensor}, {"/home/" + secret, Value::integer(1)}}),
      dict_of({{"w", tensor}, {"/home/" + secret, Value{}}}),
      dict_of({{"w", tensor}, {"by_token", dict_of({{secret, Value{}}})}}),
      dict_of({{"w", tensor}, {"blob", Value::with_text(Value::Kind::bytes, secret)}})};
  for (const Value& place : hiding_places) {
    CAPTURE(&place - hiding_places.data());
    const Trainer dir;
    dir.save(dict_of({{"held", place}}));
    REQUIRE(dir.has_secret("last.ckpt"));
    for (const std::string name : {"out.safetensors", "out.mega"}) {
      CHECK_CONTAINS(dir.convert("last.ckpt", {name}), "left out the plain values");
      CHECK_FALSE(dir.has_secret(name));
      CHECK(read_file(dir / name).find(hex(secret)) == std::string::npos);
      CHECK(names_of(Ferry{}.open(dir / name)) == Names{"held.w"});
    }
  }
}

TEST_CASE("a checkpoint that is one plain value is withheld too") {
  const Trainer dir;
  dir.save(Value::string(secret));
  CHECK_CONTAINS(dir.convert("last.ckpt", {"out.safetensors"}), "left out the plain values 'value'");
  CHECK_FALSE(dir.has_secret("out.safetensors"));
}

TEST_CASE("includes and excludes apply to plain values") {
  const std::vector<std::pair<Names, Names>> selections{
      {{"--include", "model.*"}, {}},
      {{"--include", "model.*", "--include", "epoch"}, {"epoch"}},
      {{"--include", "model.*", "--include", "settings"}, {"settings.token", "settings.seed"}},
      {{"--include", "model.*", "--include", "settings", "--exclude", "*.token"}, {"settings.seed"}},
      {{"--include", "optimizer.*"}, {"optimizer.groups.0.lr"}},
      {{"--exclude", "settings", "--exclude", "history.*"}, {"optimizer.groups.0.lr", "epoch"}},
      {{"--exclude", "settings.*", "--exclude", "optimizer.*", "--exclude", "history.0"}, {"epoch"}}};
  const Trainer dir;
  dir.convert("last.ckpt", {"carrier.safetensors", "--with-values"});
  for (const auto& [flags, kept] : selections) {
    const std::string last_glob = flags.back();
    CAPTURE(last_glob);
    for (Names words : std::vector<Names>{{"last.ckpt", "out.pt"},
                                          {"last.ckpt", "out.safetensors", "--with-values"},
                                          {"carrier.safetensors", "out.safetensors"}}) {
      words.insert(words.end(), flags.begin(), flags.end());
      words.emplace_back("--force");
      dir.convert(words[0], {words.begin() + 1, words.end()});
      CHECK(dir.values_in(words[1]) == kept);
    }
  }
  // No emptied container is left, and the versions of the modules are no values to select.
  dir.convert("last.ckpt", {"weights.pt", "--include", "model.w", "--include", "model.tied"});
  CHECK((dir.tree_of("weights.pt") == dict_of({{"model", state_dict()}})));
  CHECK_CONTAINS(ferry_fails({"convert", "last.ckpt", "typo.pt", "--exclude", "setings"}, {dir.path()}),
                 "matches no tensor or plain value");
}

TEST_CASE("includes and excludes reach the values of a pipeline's components") {
  const Trainer dir;
  dir.write("pipe/model_index.json", "{}");
  dir.convert("last.ckpt", {"pipe/vae/model.safetensors", "--with-values"});
  dir.convert("last.ckpt", {"pipe/unet/model.safetensors"});
  dir.convert("pipe", {"whole/"});
  CHECK(dir.values_in("whole/vae") == dir.values_in("last.ckpt"));
  dir.convert("pipe", {"unet.safetensors", "--include", "unet.*"});
  CHECK_FALSE(dir.has_secret("unet.safetensors"));
  dir.convert("pipe", {"less/", "--exclude", "vae.settings", "--exclude", "vae.history.0"});
  CHECK(dir.values_in("less/vae") == Names{"optimizer.groups.0.lr", "epoch"});
}

TEST_CASE("values that were not selected are not missed") {
  const Trainer dir;
  CHECK(dir.convert("last.ckpt", {"chosen.safetensors", "--include", "model.*", "--strip-prefix", "model."}).empty());
  CHECK(dir.convert("chosen.safetensors", {"chosen.pt"}).empty());
  dir.convert("last.ckpt", {"all.safetensors"});
  CHECK(dir.convert("all.safetensors", {"model.pt", "--root", "model"}).empty());
  CHECK_CONTAINS(dir.convert("all.safetensors", {"optimizer.pt", "--root", "optimizer"}), "'groups' were left out");
  dir.convert("all.safetensors", {"less.safetensors", "--exclude", "settings.token"});
}

TEST_CASE("inspect shows plain values") {
  const Trainer dir;
  dir.convert("last.ckpt", {"out.safetensors", "--with-values"});
  for (const std::string name : {"last.ckpt", "out.safetensors"}) {
    CHECK_CONTAINS(ferry_ok({"inspect", dir / name}).out,
                   "values:\n  optimizer.groups.0.lr: 0.5\n  history.0: hf_DUMMY\n  settings.token: hf_DUMMY\n"
                   "  settings.seed: 7\n  epoch: 3\n\n");
    CHECK_CONTAINS(ferry_ok({"inspect", dir / name, "--json"}).out,
                   R"("values":{"optimizer.groups.0.lr":0.5,"history.0":"hf_DUMMY","settings.token":"hf_DUMMY",)");
  }
  CHECK(ferry_ok({"inspect", dir / "last.ckpt", "--root", "model"}).out.find("values") == std::string::npos);

  dir.save(dict_of({{"path", Value::object("trainer.Holder", Value::tuple(), Value::string(secret), {})}}));
  CHECK_CONTAINS(ferry_ok({"inspect", dir / "last.ckpt"}).out,
                 R"(path: {"class":"trainer.Holder","state":"hf_DUMMY"})");
}

TEST_CASE("a program's own values are saved and those of a file that it opens only on request") {
  const Trainer dir;
  const Ferry ferry;
  Checkpoint opened = ferry.open(dir / "last.ckpt");
  edit(opened, {.dtype = "f16"}).save(dir / "edited.safetensors");
  CHECK_FALSE(dir.has_secret("edited.safetensors"));
  opened.save(dir / "asked.safetensors", {.settings = {{"with-values", "true"}}});
  CHECK((dir.tree_of("asked.safetensors") == opened.tree()));
  opened.set_tree(opened.tree());
  opened.save(dir / "given.safetensors");
  CHECK((dir.tree_of("given.safetensors") == opened.tree()));
}

}  // namespace
}  // namespace ferry::test
