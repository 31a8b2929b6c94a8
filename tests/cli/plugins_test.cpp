#include "support/command.hpp"

namespace ferry::test {
namespace {

const std::string vec_plugin = built("samples/vec/vec.so");

RunOptions with_search_path(const std::string& path, const std::string& folder = {}) {
  return {.folder = folder, .before_exec = [path] { ::setenv("FERRY_PLUGIN_PATH", path.c_str(), 1); }};
}

TEST_CASE("plugins lists each shared object in priority order with its options") {
  const std::string table = ferry_ok({"plugins", "--plugin", vec_plugin}).out;
  CHECK(table.find(" vec ") < table.find(" safetensors "));
  CHECK(table.find(" safetensors ") < table.find(" torch-zip "));
  CHECK_CONTAINS(table, "-o protocol=2|3|4|5");
  CHECK_CONTAINS(ferry_ok({"plugins", "--json"}).out, "/lib/ferry/plugins/torch_zip.so");
}

TEST_CASE("a format in plain C converts both ways and gets casting for nothing") {
  const TempDir dir;
  const std::string original = "VEC1" + bytes_of<std::uint64_t>({2}) + bytes_of<float>({1.5F, -2});
  ferry_ok({"convert", dir.write("in", original), dir / "half.pt", "--dtype", "f16", "--plugin", vec_plugin});
  ferry_ok({"--plugin", vec_plugin, "convert", dir / "half.pt", dir / "out.vec", "--dtype", "f32"});
  CHECK(read_file(dir / "out.vec") == original);
}

TEST_CASE("the core checks the bounds that a plugin does not") {
  const TempDir dir;
  const std::string input = dir.write("short.vec", "VEC1" + bytes_of<std::uint64_t>({3}) + bytes_of<float>({1}));
  CHECK_CONTAINS(ferry_fails({"convert", input, dir / "out.pt", "--plugin", vec_plugin}), "tensor 'values': truncated");
  CHECK(dir.names() == Names{"short.vec"});
}

TEST_CASE("plugins come from the search path but never from the working folder") {
  const std::string folder = built("samples/vec");
  CHECK_CONTAINS(ferry_ok({"plugins"}, with_search_path(folder)).out, " vec ");
  for (const char* path : {"", ".", ":", "../vec"}) {
    CHECK(ferry_ok({"plugins"}, with_search_path(path, folder)).out.find(" vec ") == std::string::npos);
  }
}

TEST_CASE("no library is loaded from the working folder") {
  const TempDir dir;
  for (const char* name : {"libc.so.6", "libstdc++.so.6", "libferry.so.1"}) dir.write(name, std::string(4096, 'x'));
  CHECK_CONTAINS(ferry_ok({"inspect", fixture("small.safetensors")}, {.folder = dir.path()}).out, "total:");
}

TEST_CASE("a broken or too new plugin is skipped with a warning") {
  const TempDir dir;
  dir.write("junk.so", "not a shared object");
  dir.write("promising.so", "not a shared object");
  dir.write("promising.json", R"({"extensions": [{"kind": "format", "name": "x", "summary": "", "priority": 1}]})");
  const Outcome outcome = ferry_ok({"inspect", fixture("small.safetensors"), "--plugin",
                                    built("test-plugins/too_new/too_new.so"), "--plugin", built("lib/libferry.so")},
                                   with_search_path(dir.path()));
  CHECK_CONTAINS(outcome.err, "junk.so");
  CHECK_CONTAINS(outcome.err, "promising.so");
  CHECK_CONTAINS(outcome.err, "built for ABI version 2");
  CHECK_CONTAINS(outcome.err, "does not export ferry_plugin_entry");
  CHECK_CONTAINS(ferry_fails({"plugins", "--plugin", dir / "absent.so"}), "there is no plugin");
}

TEST_CASE("the user learns why a plugin does not start") {
  CHECK_CONTAINS(ferry_ok({"plugins", "--plugin", built("test-plugins/refuses_to_start")}).err,
                 "refuses_to_start.so': no accelerator was found; skipped");
}

TEST_CASE("notices that wait for an executor are shown when the conversion fails") {
  const TempDir dir;
  const std::string said = ferry_fails({"convert", fixture("namespace.pt"), dir / "out.pt", "--executor", "absent"});
  CHECK(said.starts_with("warning: unknown pickle globals"));
  CHECK_CONTAINS(said, "error: ");
}

TEST_CASE("a plugin with a manifest is listed at once and loaded on first use") {
  const std::string folder = built("test-plugins/deferred");
  const Outcome listed = ferry_ok({"plugins", "--plugin", folder});
  CHECK_CONTAINS(listed.out, "no-argparse");
  CHECK(listed.err.empty());
  const std::string said = ferry_fails({"inspect", fixture("namespace.pt"), "--plugin", folder});
  CHECK_CONTAINS(said, "the deferred plugin was loaded");
  CHECK_CONTAINS(said, "refused: its pickle names 'argparse.Namespace'");
}

}  // namespace
}  // namespace ferry::test
