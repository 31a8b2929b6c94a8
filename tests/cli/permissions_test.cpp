// No output can be read by someone who cannot read what it copies or replaces.
#include <linux/posix_acl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "ferry/text.hpp"
#include "support/command.hpp"

namespace ferry::test {
namespace {

/// Has a model in "m" that everyone can read.
class ModelWithModes : public TempDir {
 public:
  ModelWithModes() {
    write("m/model.safetensors", one_float("q.weight"));
    write("m/config.json", R"({"dtype": "float32"})");
    write("m/tokenizer.json", "{}");
    write("m/templates/tool.jinja", "template");
    for (const auto& entry : std::filesystem::recursive_directory_iterator{path()})
      set_mode(entry.path().lexically_relative(path()), entry.is_directory() ? 0755 : 0644);
  }

  static std::string one_float(const std::string& name) {
    return safetensors_bytes("{\"" + name + R"(":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})",
                             bytes_of<float>({1}));
  }

  void set_mode(const std::string& name, unsigned mode) const { REQUIRE(::chmod((*this / name).c_str(), mode) == 0); }

  struct stat info(const std::string& name) const {
    struct stat found {};
    REQUIRE(::stat((*this / name).c_str(), &found) == 0);
    return found;
  }

  /// In octal, with a space between them.
  std::string modes(const Names& names) const {
    std::string text;
    for (const std::string& name : names) {
      const unsigned mode = info(name).st_mode;
      text += concat(text.empty() ? "" : " ", (mode >> 6U) & 7U, (mode >> 3U) & 7U, mode & 7U);
    }
    return text;
  }

  void convert(Names arguments, unsigned mask = 022, const std::string& input = {}) const {
    arguments.insert(arguments.begin(), "convert");
    ferry_ok(arguments, {.folder = path(), .input = input, .before_exec = [mask] { ::umask(mask); }});
  }
};

const Names whole_output{"out/model.safetensors", "out/config.json", "out/tokenizer.json", "out/templates/tool.jinja"};

TEST_CASE("permissions: the umask decides for a source that everyone can read") {
  const ModelWithModes dir;
  dir.set_mode("m/model.safetensors", 0444);
  dir.convert({"m", "out"}, 027);
  CHECK(dir.modes({"out", "out/templates", "out/model.safetensors", "out/config.json"}) == "750 750 640 640");
  dir.convert({"m", "shared"}, 002);
  CHECK(dir.modes({"shared", "shared/model.safetensors"}) == "775 664");
}

TEST_CASE("permissions: each companion follows its own file, and the weights follow theirs") {
  const ModelWithModes dir;
  SUBCASE("private weights") {
    dir.set_mode("m/model.safetensors", 0600);
    dir.convert({"m", "out"});
    CHECK(dir.modes(whole_output) == "600 644 644 644");
    dir.convert({"m/model.safetensors", "x.pt.index.json"});
    dir.convert({"m", "ranks/", "--to", "dcp"});
    CHECK(dir.modes({"x.pt.index.json", "x-00001-of-00001.pt", "ranks/.metadata", "ranks/__0_0.distcp"}) ==
          "600 600 600 600");
  }
  SUBCASE("private companions, copied or edited") {
    dir.set_mode("m/tokenizer.json", 0600);
    dir.set_mode("m/config.json", 0640);
    dir.convert({"m", "out", "--dtype", "f16"});
    CHECK(dir.modes(whole_output) == "644 640 600 644");
    // The companions are the same this time, and so are only read.
    dir.convert({"m", "out", "--dtype", "f16", "--force"});
    CHECK(dir.modes(whole_output) == "644 640 600 644");
  }
  SUBCASE("private weights that stay beside the new ones") {
    dir.convert({"m", "out", "--to", "pt"});
    dir.set_mode("out/pytorch_model.bin", 0600);
    dir.convert({"out", "out"});
    CHECK(dir.modes(whole_output) == "600 644 644 644");
  }
  SUBCASE("a private adapter") {
    dir.write("lora.safetensors", ModelWithModes::one_float("q.diff"));
    dir.set_mode("lora.safetensors", 0600);
    dir.convert({"m", "out", "--lora", "lora.safetensors"});
    CHECK(dir.modes(whole_output) == "600 644 644 644");
  }
}

TEST_CASE("permissions: a folder that is named as the source counts, and those above it do not") {
  const ModelWithModes dir;
  SUBCASE("the folder") {
    dir.set_mode("m", 0700);
    dir.convert({"m/", "out"});
    CHECK(dir.modes(whole_output) == "600 600 600 600");
    dir.convert({"m/model.safetensors", "one.pt"});
    CHECK(dir.modes({"one.pt"}) == "644");
  }
  SUBCASE("a subfolder") {
    dir.set_mode("m/templates", 0700);
    dir.convert({"m", "out"});
    CHECK(dir.modes(whole_output) == "644 644 644 600");
  }
}

TEST_CASE("permissions: a Hugging Face cache gives those of its blobs, and a pipe none") {
  namespace fs = std::filesystem;
  const ModelWithModes dir;
  const std::string blob = "cache/models--a--b/blobs/1";
  const std::string snapshot = "cache/models--a--b/snapshots/2";
  dir.write(blob, read_file(dir / "m/model.safetensors"));
  fs::create_directories(dir / snapshot);
  fs::create_symlink("../../blobs/1", dir / (snapshot + "/model.safetensors"));
  dir.set_mode("cache", 0700);
  dir.set_mode(snapshot, 0755);
  dir.set_mode(blob, 0644);
  dir.convert({snapshot, "public.pt"});
  dir.set_mode(blob, 0600);
  dir.convert({snapshot, "private.pt"});
  dir.convert({"-", "piped.pt"}, 022, read_file(dir / blob));
  dir.convert({"/dev/stdin", "named.pt"}, 022, read_file(dir / blob));
  CHECK(dir.modes({"public.pt", "private.pt", "piped.pt", "named.pt"}) == "644 600 644 644");
}

TEST_CASE("permissions: what is replaced stays as private as it was") {
  const ModelWithModes dir;
  SUBCASE("a file") {
    dir.write("out.pt", "old");
    dir.set_mode("out.pt", 0640);
    dir.convert({"m", "out.pt", "--force"});
    CHECK(dir.modes({"out.pt"}) == "640");
  }
  SUBCASE("weights of other names, a companion and the folder") {
    dir.convert({"m", "out/model.safetensors.index.json"});
    dir.write("out/tokenizer.json", "old");
    dir.set_mode("out/model-00001-of-00001.safetensors", 0600);
    dir.set_mode("out/tokenizer.json", 0640);
    dir.set_mode("out", 0750);
    dir.convert({"m", "out", "--force"});
    CHECK(dir.modes(whole_output) == "600 644 640 644");
    CHECK(dir.modes({"out"}) == "750");
  }
}

TEST_CASE("permissions: a group gains nothing, and keeps a file that is replaced") {
  const ModelWithModes dir;
  const gid_t team = ::getegid() + 1;
  dir.write("old.pt", "old");
  for (const char* name : {"m/model.safetensors", "old.pt"}) {
    dir.set_mode(name, 0640);
    if (::chown((dir / name).c_str(), uid_t(-1), team) == 0) continue;
    MESSAGE("skipped: this user cannot give a file to another group");
    return;
  }
  dir.convert({"m", "new.pt"});
  dir.convert({"m", "old.pt", "--force"});
  CHECK(dir.modes({"new.pt", "old.pt"}) == "600 640");
  CHECK(dir.info("old.pt").st_gid == team);
}

TEST_CASE("permissions: access control lists count") {
  const ModelWithModes dir;
  // The list lets one further user read, and the file's group as `group_rights` says.
  const auto set_list = [&](const std::string& name, const std::string& kind, std::uint32_t group_rights) {
    const auto entry = [](std::uint32_t tag, std::uint32_t rights) {
      return bytes_of<std::uint32_t>({tag | (rights << 16U), 4321});
    };
    const std::string list = bytes_of<std::uint32_t>({2}) + entry(ACL_USER_OBJ, 7) + entry(ACL_USER, ACL_READ) +
                             entry(ACL_GROUP_OBJ, group_rights) + entry(ACL_MASK, ACL_READ) + entry(ACL_OTHER, 0);
    return ::setxattr((dir / name).c_str(), ("system.posix_acl_" + kind).c_str(), list.data(), list.size(), 0) == 0;
  };
  std::filesystem::create_directory(dir / "team");
  if (!set_list("m/model.safetensors", "access", 0) || !set_list("team", "default", ACL_READ)) {
    MESSAGE("skipped: the temporary folder has no access control lists");
    return;
  }
  // The source's mode shows a right for the group that the list denies it.
  dir.convert({"m", "denied.pt"});
  REQUIRE(set_list("m/model.safetensors", "access", ACL_READ));
  dir.convert({"m", "allowed.pt"});
  dir.convert({"m", "team/same.pt"});
  // The folder's list would add a user who cannot read this source.
  dir.convert({"allowed.pt", "team/more.pt"});
  CHECK(dir.modes({"denied.pt", "allowed.pt", "team/same.pt", "team/more.pt"}) == "600 640 640 600");
}

}  // namespace
}  // namespace ferry::test
