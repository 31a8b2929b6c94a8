// Stores one of each thing that later releases must open. usage: keep_files NEW_FOLDER
#include <filesystem>
#include <fstream>
#include <iostream>

#include "scenes.hpp"

namespace ferry::test {
namespace {

namespace fs = std::filesystem;

void keep_checkpoints(const Context& context) {
  const Checkpoint rich = rich_checkpoint(context);
  for (const char* name : {"tree.safetensors", "tree.gguf", "tree.mega"}) rich.save(name);
  rich.save("tree-shards/", {.max_shard_bytes = 16});
  edit(rich, {.drop_ties = true}).save("dropped-tie.safetensors");
  const Checkpoint plain = plain_checkpoint(context);
  for (const char* name : {"plain.pt", "plain.npz", "plain.pdparams"}) plain.save(name);
  plain.save("stream.pt", {.format = "torch-stream"});
  plain.save("compressed.mega",
             {.settings = {{"compression", "zstd"}, {"shuffle", "true"}, {"checksum", "sha256"}, {"alignment", "64"}}});
  for (const char* format : {"hf-shards", "dcp"})
    plain.save(concat(format, '/'), {.format = format, .settings = {{"ranks", "2"}}});
}

/// The two members that differ from save to save become placeholders.
void keep_message(const std::string& name, std::string text) {
  for (const std::string key : {"id", "folder"}) {
    const std::string start = concat('"', key, "\":\"");
    if (const std::size_t at = text.find(start); at != std::string::npos)
      text.replace(at + start.size(), text.find('"', at + start.size()) - at - start.size(), concat('<', key, '>'));
  }
  std::ofstream{"plans/" + name} << text;
}

void keep_plans(const Context& context) {
  fs::create_directory("plans");
  const std::vector<Rank> ranks = two_ranks(context);
  const JointSave joint{context, {ranks[0].plan(), ranks[1].plan()}, "unfinished/", {.format = "dcp"}};
  keep_message("global.json", std::string{joint.plan()});
  for (std::size_t number = 0; number < ranks.size(); ++number) {
    keep_message(concat("local-", number, ".json"), ranks[number].plan());
    keep_message(concat("result-", number, ".json"), ranks[number].write(joint.plan()));
  }
}

void keep_interrupted_save() {
  Context context{{.threads = 1}};
  ferry_error_release(guard([&] { over_flaky_line(context, 0, 5).save("out/", resumable()); }));
  fs::rename(".out.ferry-staging", "interrupted");
}

}  // namespace
}  // namespace ferry::test

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"usage: keep_files NEW_FOLDER"};
  std::filesystem::create_directories(argv[1]);
  std::filesystem::current_path(argv[1]);
  const ferry::Context context{{.on_notice = [](bool /*is_warning*/, std::string_view /*text*/) {}}};
  ferry::test::keep_checkpoints(context);
  ferry::test::keep_plans(context);
  ferry::test::keep_interrupted_save();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
