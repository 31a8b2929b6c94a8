// Each limit in each format, and small files that would cost much. tests/interop/test_limits.py has those that are
// made from torch's own classes.
#include <dlfcn.h>

#include <fstream>

#include "support/command.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

using namespace std::string_literals;

constexpr std::uint64_t gib = 1 << 30;
constexpr std::uint64_t declared = 3 * gib;

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (append_le(bytes, numbers), ...);
  return bytes;
}

std::string u16(std::uint64_t number) { return packed(std::uint16_t(number)); }
std::string u32(std::uint64_t number) { return packed(std::uint32_t(number)); }
std::string u64(std::uint64_t number) { return packed(number); }
std::string zeros(std::size_t count) { return std::string(count, '\0'); }  // NOLINT(*-return-braced-init-list)

std::string repeated(const std::string& piece, std::size_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

/// `start`, a hole up to the offset `declared`, and `end`.
std::string sparse_file(const TempDir& dir, const std::string& name, const std::string& start,
                        const std::string& end = {}) {
  std::string path = dir.write(name, start);
  std::filesystem::resize_file(path, declared);
  std::ofstream{path, std::ios::binary | std::ios::app} << end;
  return path;
}

/// Without a CRC, as torch may write it.
struct Record {
  std::string name;
  std::uint64_t stored_size;
  std::uint64_t size;

  std::string fields() const {
    return concat(zeros(4), u16(size == stored_size ? 0 : 8), zeros(8), u32(stored_size), u32(size), u16(name.size()),
                  zeros(2));
  }
  std::string header() const { return concat("PK\3\4", fields(), name); }
  std::string entry(std::uint64_t offset) const {
    return concat("PK\1\2", zeros(2), fields(), zeros(10), u32(offset), name);
  }
};

std::string zip_end(std::uint64_t count, std::uint64_t offset, std::uint64_t size) {
  return concat("PK\6\6", u64(44), zeros(12), packed(count, count, size, offset), "PK\6\7", zeros(4),
                u64(offset + size), u32(1), "PK\5\6", zeros(18));
}

std::string torch_zip(const std::string& pickle, const std::string& storage = zeros(4)) {
  const Record main{"a/data.pkl", pickle.size(), pickle.size()};
  const Record data{"a/data/0", storage.size(), storage.size()};
  const std::string first = main.header() + pickle;
  const std::string records = concat(first, data.header(), storage);
  const std::string directory = main.entry(0) + data.entry(first.size());
  return concat(records, directory, zip_end(2, records.size(), directory.size()));
}

/// An archive of one record, whose stored bytes are `start` and then a hole.
std::string sparse_zip(const TempDir& dir, const std::string& name, const Record& record, const std::string& start) {
  return sparse_file(dir, name, record.header() + start,
                     record.entry(0) + zip_end(1, declared, record.entry(0).size()));
}

/// The opcodes of a vector that repeats the one float of storage 0.
std::string expanded(std::uint64_t bytes, const std::string& location = "cpu") {
  return concat("ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\nV", location,
                "\nI1\ntQI0\n(L", bytes / 4, "\nt(I0\ntI00\nNtR");
}

std::string with_tree_metadata(const std::string& members) {
  std::string header = R"({"__metadata__":{"ferry.tree":)";
  append_json_string(header, concat(R"({"version":1,)", members, '}'));
  return safetensors_bytes(header + R"(},"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})", "x");
}

void check_small(const Outcome& outcome) {
  // A sanitizer has memory of its own, and keeps what was freed.
  if (::dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") == nullptr) CHECK(outcome.peak_bytes < 256 << 20);
}

void check_refused(Names arguments, const std::string& limit) {
  CAPTURE(quote_some(arguments, 9));
  arguments.emplace_back("--json");
  const Outcome outcome = run_ferry(arguments);
  CHECK(outcome.status == 2);
  CHECK_CONTAINS(outcome.out, R"("code":"limit")");
  CHECK_CONTAINS(outcome.err, concat("raise it with --limit ", limit, "=N"));
  check_small(outcome);
}

/// The least value of a limit under which the file opens. Every lower one that is tried must be refused by name.
std::uint64_t least_limit(const std::string& path, const std::string& limit, std::uint64_t enough) {
  Ferry ferry{1};
  std::uint64_t low = 0;
  for (ferry.set_limit(limit, enough), ferry.open(path); low < enough;) {
    const std::uint64_t middle = (low + enough) / 2;
    ferry.set_limit(limit, middle);
    try {
      ferry.open(path);
      enough = middle;
    } catch (const Error& error) {
      CHECK_MESSAGE(error.code() == Errc::limit, error.message());
      CHECK_CONTAINS(error.hint(), concat("--limit ", limit, "=N"));
      low = middle + 1;
    }
  }
  return enough;
}

TEST_CASE("limits: each can be lowered and raised in each format") {
  const TempDir dir;
  const Ferry ferry;
  const Checkpoint nested = ferry.open(fixture("checkpoint.pt"));
  nested.save(dir / "tree.safetensors");
  nested.save(dir / "shards/", {.max_shard_bytes = 64});
  struct Case {
    std::string path;
    std::string_view unbound = {};  ///< The limits that nothing in this file counts against.
  };
  const std::vector<Case> cases{
      {fixture("small.safetensors"), "depth"},
      {dir / "tree.safetensors"},
      {dir / "shards"},
      {fixture("checkpoint.pt")},
      {fixture("views_deflated.pt")},
      {fixture("checkpoint_stream.pt")},
      {fixture("legacy.tar")},
      {fixture("script_1_1.pt"), "depth"},
      {fixture("plain.gguf")},
      {fixture("split-00001-of-00003.gguf"), "depth"},
      {fixture("megatensors_zstd.mega"), "depth"},
      {fixture("tensorplay_nested.mega")},
      {fixture("matrix.npy"), "objects"},
      {fixture("arrays_deflated.npz"), "objects"},
      {fixture("hf_shards"), "depth"},
      {fixture("dcp")},
      {fixture("dcp_by_rank")},
      {fixture("dtensor/grid")},
      {fixture("zero/stage2"), "depth"},
      {fixture("zero/stage3"), "depth"},
      {fixture("paddlepaddle/nested.pdopt")},
      {fixture("paddlepaddle/flex")},
  };
  for (const Case& test : cases) {
    CAPTURE(test.path);
    const Checkpoint checkpoint = ferry.open(test.path);
    std::uint64_t rank = 0;
    for (std::size_t index = 0; index < checkpoint.size(); ++index)
      rank = std::max<std::uint64_t>(rank, checkpoint.tensor(index).shape.size());
    CHECK(least_limit(test.path, "tensors", 128) == checkpoint.size());
    CHECK(least_limit(test.path, "rank", 8) == rank);
    for (const auto& [limit, enough] : {std::pair{"header-bytes", 1 << 16}, {"objects", 1 << 14}, {"depth", 16}}) {
      if (least_limit(test.path, limit, std::uint64_t(enough)) == 0 && !is_one_of(limit, test.unbound))
        FAIL_CHECK(concat("it opens with ", limit, "=0"));
    }
  }
}

TEST_CASE("limits: a declared size is refused before it is read even if the file is that large") {
  const TempDir dir;
  const std::string huge = u64(declared - 1024);
  const std::string one_key = u64(1) + u64(1) + "k";
  const auto gguf = [](std::uint64_t tensors) { return concat("GGUF", u32(3), u64(tensors)); };
  const auto mega = [](std::uint64_t tensors) { return concat("MEGA", u32(1), u64(tensors)); };
  const std::string long_string = concat("\x80\x04\x8d", u64(declared - 11));
  const std::string npy = concat("\x93NUMPY\2", zeros(1), u32(gib));
  const std::string first_record = Record{"a/data.pkl", 0, 0}.header();
  const auto in_folder = [](const std::string& path) { return std::filesystem::path{path}.parent_path().string(); };

  const std::vector<std::pair<std::string, std::string>> cases{
      {sparse_file(dir, "header.safetensors", huge + "{"), "header-bytes"},
      {in_folder(sparse_file(dir, "ranks/shard-00001-model-00001-of-00001.safetensors", huge + "{")), "header-bytes"},
      {sparse_file(dir, "model.safetensors.index.json", R"({"weight_map":{)"), "header-bytes"},
      {sparse_file(dir, "tensors.gguf", gguf(5'000'000) + u64(0)), "tensors"},
      {sparse_file(dir, "key.gguf", gguf(0) + u64(1) + huge), "header-bytes"},
      {sparse_file(dir, "keys.gguf", gguf(0) + u64(10'000'000)), "objects"},
      {sparse_file(dir, "values.gguf", gguf(0) + one_key + u32(9) + u32(0) + u64(3'000'000)), "objects"},
      {sparse_file(dir, "rank.gguf", gguf(1) + u64(0) + u64(0) + u32(1'000'000)), "rank"},
      {sparse_file(dir, "tensors.mega", mega(5'000'000)), "tensors"},
      {sparse_file(dir, "key.mega", mega(0) + u64(1) + huge), "header-bytes"},
      {sparse_file(dir, "values.mega", mega(0) + one_key + u32(12) + u32(0) + u64(3'000'000)), "objects"},
      {sparse_file(dir, "rank.mega", mega(1) + u64(0) + zeros(8) + u32(1'000'000)), "rank"},
      {sparse_file(dir, "header.npy", npy), "header-bytes"},
      {sparse_zip(dir, "header.npz", {"a.npy", 2 * gib, 2 * gib}, npy), "header-bytes"},
      {sparse_file(dir, "string.pkl", long_string, "."), "header-bytes"},
      {sparse_file(dir, "string.pdparams", long_string, "."), "header-bytes"},
      {sparse_file(dir, "integer.pkl", "\x80\x04\x8b" + u32(gib)), "header-bytes"},
      {sparse_file(dir, "directory.pt", first_record, zip_end(1, 64, declared - 64)), "header-bytes"},
      {sparse_file(dir, "records.pt", first_record, zip_end(5'000'000, declared - 250'000'000, 250'000'000)),
       "tensors"},
      {sparse_zip(dir, "integer.pt", {"a/data.pkl", 2 * gib, 2 * gib}, "\x8b" + u32(gib)), "header-bytes"},
      {sparse_zip(dir, "deflated.pt", {"a/data.pkl", 2 * gib, 4 * gib - 2}, ""), "header-bytes"},
      {sparse_zip(dir, "script.pt", {"a/model.json", 2 * gib, 2 * gib}, "{"), "header-bytes"},
  };
  for (const auto& [path, limit] : cases) check_refused({"inspect", path}, limit);
  check_refused({"convert", fixture("small.safetensors"), dir / "out/", "--layout-like", cases[2].first},
                "header-bytes");
}

TEST_CASE("limits: a small file cannot multiply itself through what it shares") {
  const TempDir dir;
  const std::string text = "X" + u32(4000) + repeated("a", 4000);
  const std::string long_list = "(" + repeated("N", 20'000) + "l";
  const auto many = [](const std::string& first, const std::string& again, std::size_t count) {
    return concat("\x80\x04(", first, repeated(again, count), "l.");
  };
  std::string leaves;
  for (int leaf = 0; leaf < 2000; ++leaf) leaves += concat(leaf == 0 ? "" : ",", '"', leaf, "\":0");

  const std::vector<std::pair<std::string, std::string>> cases{
      {"strings.pkl", many(text, "2", 50'000)},
      {"bytes.pkl", many("B" + u32(100'000) + zeros(100'000), "2", 5'000)},
      {"lists.pkl", many(long_list, "2", 5'000)},
      {"arguments.pkl", many("ca\nb\nq\1(" + repeated("N", 20'000) + "tq\2", "h\1h\2}\x92", 5'000)},
      {"globals.pkl", many("cbuiltins\ngetattr\nq\1" + text + "q\2ca\nb\nq\3", "h\1h\3h\2\x86Rq\3", 1'000)},
      {"tensors.pt", torch_zip(many(concat('(', expanded(4), repeated("2", 1'000), 'l'), "2", 1'000))},
      {"locations.pt", torch_zip(many(expanded(4, repeated("a", 4000)), "2", 50'000))},
      {"keys.pkl", concat("\x80\x04}X", u32(100'000), repeated("k", 100'000), long_list, "s.")},
      {"keys.safetensors", with_tree_metadata(concat(R"("tree":{")", repeated("k", 100'000), "\":{", leaves, "}}"))},
  };
  for (const auto& [name, bytes] : cases) check_refused({"inspect", dir.write(name, bytes)}, "expansion");
}

TEST_CASE("limits: what shared references make can be allowed") {
  const std::string pickle = concat("\x80\x04((", repeated("N", 100), "l", repeated("2", 100), "l.");
  Ferry ferry;
  ferry.set_limit("expansion", 1);
  CHECK_CONTAINS(ferry.refusal(pickle), "multiplies itself");
  ferry.set_limit("expansion", 50);
  CHECK(ferry.open_memory(as_span(pickle)).tree().items.size() == 101);
  ferry.set_limit("objects", 5000);
  CHECK_CONTAINS(ferry.refusal(pickle), "the number of values in the pickle is 5051, above the limit of 5000");
}

TEST_CASE("limits: values that take a byte or two in a file are counted in each parser") {
  const TempDir dir;
  const std::size_t count = 20'000;
  const std::string list = "[0" + repeated(",0", count) + ']';
  std::string entries;
  std::string globals;
  for (std::size_t at = 0; at < count / 2; ++at) {
    entries += concat(at == 0 ? "\"" : ",\"", at, R"(":"")");
    globals += concat("ca\nb", at, "\n0");
  }
  const std::string one_key = u64(0) + u64(1) + u64(1) + "k";
  const std::string bytes = u32(0) + u64(count) + zeros(count + 32);
  dir.write("a.safetensors", with_tree_metadata(R"("tree":null)"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"list.pt", torch_zip(concat('(', repeated("N", count), "l."))},
      {"unused.pkl", concat("\x80\x04", repeated("]", 3 * count), '.')},
      {"marks.pkl", concat("\x80\x04", repeated("(", 3 * count), "N.")},
      {"globals.pkl", concat("\x80\x04", globals, "N.")},
      {"tree.safetensors", with_tree_metadata(R"("tree":)" + list)},
      {"metadata.safetensors", safetensors_bytes(concat(R"({"__metadata__":{)", entries, "}}"))},
      {"a.index.json", concat(R"({"weight_map":{"w":"a.safetensors"},"metadata":{"k":)", list, "}}")},
      {"array.gguf", concat("GGUF", u32(3), one_key, u32(9), bytes)},
      {"array.mega", concat("MEGA", u32(1), one_key, u32(12), bytes)},
  };
  for (const auto& [name, content] : cases) {
    check_refused({"inspect", dir.write(name, content), "--limit", "objects=15000"}, "objects");
    ferry_ok({"inspect", dir / name, "--limit", "objects=25000"});
  }
}

TEST_CASE("limits: by default millions of values are refused before they are made") {
  const TempDir dir;
  check_refused({"inspect", dir.write("list.pt", torch_zip(concat('(', std::string(3'000'000, 'N'), "l.")))},
                "objects");
  const std::string references = concat('(', expanded(4), std::string(1'000'000, '2'), "l.");
  check_refused({"inspect", dir.write("tensors.pt", torch_zip(references))}, "expansion");
}

TEST_CASE("limits: a large header may hold more values than a small one") {
  const auto pickle = [](std::size_t text_bytes) {
    return concat("\x80\x04(B", u32(text_bytes), zeros(text_bytes), repeated("N", 1200), "l.");
  };
  Ferry ferry;
  ferry.set_limit("objects", 1000);
  CHECK_CONTAINS(ferry.refusal(pickle(4'000'000)), "above the limit of 1100");
  const std::string large = pickle(10'000'000);
  CHECK(ferry.open_memory(as_span(large)).tree().items.size() == 1201);
}

TEST_CASE("limits: expanded tensors and ties are listed but no verb reads them") {
  const TempDir dir;
  const std::string one = dir.write("one.pt", torch_zip("}Vw\n" + expanded(1000 * gib) + "s."));
  const std::string several = dir.write(
      "several.pt", torch_zip(concat('(', expanded(gib / 2), expanded(gib / 2 + 4), expanded(gib / 2 + 8), "l.")));
  for (const std::string& path : {one, several}) {
    ferry_ok({"inspect", path});
    for (const char* output : {"out.safetensors", "out.pt", "out/"})
      check_refused({"convert", path, dir / output}, "expansion");
    check_refused({"verify", path}, "expansion");
    check_refused({"inspect", path, "--hash"}, "expansion");
    check_refused({"diff", path, fixture("small.safetensors")}, "expansion");
    check_refused({"diff", fixture("small.safetensors"), path}, "expansion");
  }
  const std::string tied = dir.write("tied.pt", torch_zip(concat('(', expanded(gib / 2), repeated("2", 9), "l.")));
  check_refused({"convert", tied, dir / "out.safetensors"}, "expansion");
  const std::string longer = dir.write("longer.pt", torch_zip(expanded(gib + gib / 100) + '.'));
  check_refused({"verify", longer}, "expansion");
  ferry_ok({"verify", longer, "--limit", "expansion=100000"});

  // Verifying a folder compares its weights with those that they shadow.
  dir.write("model/pytorch_model.bin", read_file(one));
  dir.write("model/model.safetensors", read_file(one));
  check_refused({"verify", dir / "model"}, "expansion");
}

TEST_CASE("limits: the library reads a box of an expanded tensor but not all of it") {
  const Ferry ferry;
  const std::string file = torch_zip(
      concat('(', expanded(1000 * gib), expanded(gib / 2), expanded(gib / 2 + 4), expanded(gib / 2 + 8), "l."),
      bytes_of<float>({7}));
  const Checkpoint checkpoint = ferry.open_memory(as_span(file));
  CHECK(load_box(checkpoint, 0, {{gib}, {2}}).text() == bytes_of<float>({7, 7}));
  LoadPlanner chooses_nothing;
  for (const std::function<void()>& read : std::vector<std::function<void()>>{
           [&] { checkpoint.load(0); },
           [&] {
             load_box(checkpoint, 0, {{0}, {gib}});
           },
           [&] {
             load_tensors(checkpoint, {1, 2, 3});
           },
           [&] {
             read_boxes(checkpoint, {{1}, {2}, {3}}, {.planner = &chooses_nothing});
           },
           [&] { checkpoint.save_to_memory({.format = "safetensors"}); },
       }) {
    CHECK_CONTAINS(failure_of(read).hint(), "--limit expansion=N");
  }
}

TEST_CASE("limits: one file cannot be passed off as many") {
  const TempDir dir;
  dir.write("a.pt", read_file(fixture("checkpoint.pt")));
  const Names names = names_of(Ferry{}.open(dir / "a.pt"));
  REQUIRE(names.size() >= 4);
  std::string index = R"({"weight_map":{)";
  for (std::size_t at = 0; at < 4; ++at)
    index += concat(at == 0 ? "\"" : ",\"", names[at], "\":\"", repeated("./", at), "a.pt\"");
  CHECK_CONTAINS(ferry_fails({"inspect", dir.write("a.index.json", index + "}}")}), "'a.pt' in many ways");

  const Record record{"a.npy", 1000, 1000};
  const std::string directory = repeated(record.entry(0), 3);
  const std::string start = record.header() + zeros(1000);
  CHECK_CONTAINS(Ferry{}.refusal(start + directory + zip_end(3, start.size(), directory.size())), "records overlap");
}

TEST_CASE("limits: objects within objects are written without a copy for each level") {
  const TempDir dir;
  const std::string pickle =
      concat("\x80\x04", repeated("ca\nb\n", 90), '(', repeated("N", 100'000), 'l', repeated("\x85R", 90), '.');
  check_small(ferry_ok({"convert", dir.write("deep.pkl", pickle), dir / "out.pt"}));
}

TEST_CASE("limits: folders that link to one another are not listed without end") {
  const TempDir dir;
  dir.write("m/model.safetensors", read_file(fixture("small.safetensors")));
  dir.write("m/tokenizer/vocab.txt", "");
  for (int link = 0; link < 40; ++link)
    std::filesystem::create_directory_symlink("tokenizer", dir / concat("m/t", link));
  ferry_ok({"convert", dir / "m", dir / "out/", "--dry-run"});
  for (int level = 0; level < 12; ++level) {
    dir.write(concat("m/d", level, "/file"), "");
    for (const char* link : {"a", "b", "c", "d"})
      std::filesystem::create_directory_symlink(concat("../d", level + 1), dir / concat("m/d", level, '/', link));
  }
  CHECK_CONTAINS(ferry_fails({"convert", dir / "m", dir / "out/", "--dry-run"}), "in too many ways");
}

}  // namespace
}  // namespace ferry::test
