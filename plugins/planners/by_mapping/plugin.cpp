// Puts each tensor in the file that a given index names for it.
#include "ferry/plugin.hpp"

#include <filesystem>
#include <fstream>
#include <map>

#include "common/json_reader.hpp"
#include "ferry/encoding.hpp"
#include "ferry/url.hpp"
#include "models/files.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

constexpr const char* remedy = "name a model's *.index.json, or a JSON object from tensor names to file names";

fs::path index_at(const fs::path& given) {
  std::error_code problem;
  if (!fs::is_directory(given, problem)) return given;
  std::vector<fs::path> indexes;
  for (const auto& entry : fs::directory_iterator{given, problem}) {
    if (models::is_index_file(entry.path().filename().native())) indexes.push_back(entry.path());
  }
  if (indexes.size() == 1) return indexes.front();
  throw Error(Errc::invalid_argument, concat("the folder holds ", indexes.empty() ? "no index" : "several indexes"),
              remedy);
}

Value read_mapping(const fs::path& path, const Session& session) {
  std::error_code problem;
  const std::uint64_t size = fs::file_size(path, problem);
  if (problem) throw Error(Errc::not_found, problem.message(), remedy);
  session.check_limit(Limit::header_bytes, size, "its size");
  std::string text(size, '\0');
  if (!std::ifstream{path, std::ios::binary}.read(text.data(), std::streamsize(size)))
    throw Error(Errc::io, "it cannot be read");
  const Value json = read_json(decode_text(std::move(text)), session.limit(Limit::objects));
  const Value* weight_map = json.find("weight_map");
  Value mapping = weight_map != nullptr ? *weight_map : json;
  const auto is_text = [](const Value& item) { return item.is(Value::Kind::string); };
  if (!mapping.is(Value::Kind::dict) || !std::all_of(mapping.items.begin(), mapping.items.end(), is_text))
    throw Error(Errc::invalid_argument, "it does not map tensor names to file names", remedy);
  return mapping;
}

class ByMapping final : public Planner {
 public:
  void plan(Plan& plan) const override {
    const auto path = plan.option("layout-like");
    if (!path) return;
    if (is_url(*path))
      throw Error(Errc::unsupported, "a layout cannot be a URL", "download the index, and name that file");
    if (plan.option("ranks"))
      throw Error(Errc::invalid_argument, "--layout-like and --ranks each decide the files", "leave one out");
    if (plan.max_part_bytes() != 0) plan.warn("the shard size does not apply: the index decides the files");
    within([&] { return "the layout " + quote(*path); }, [&] { follow(read_mapping(index_at(*path), plan), plan); });
  }

 private:
  static void follow(const Value& mapping, Plan& plan) {
    const CheckpointView checkpoint = plan.checkpoint();
    std::map<std::string_view, std::vector<std::size_t>> tensors_of;
    std::vector<bool> is_mapped(checkpoint.size());
    std::vector<std::string_view> absent;
    for (std::size_t entry = 0; entry < mapping.entry_count(); ++entry) {
      std::vector<std::size_t>& tensors = tensors_of[mapping.value_at(entry).text];
      const std::string& name = mapping.key_at(entry).text;
      const auto index = checkpoint.find(name);
      if (!index) {
        absent.push_back(name);
        continue;
      }
      if (is_mapped[*index]) throw Error(Errc::invalid_argument, concat("it names tensor ", quote(name), " twice"));
      is_mapped[*index] = true;
      tensors.push_back(*index);
    }
    if (absent.size() == mapping.entry_count()) {
      throw Error(Errc::invalid_argument,
                  concat("it names none of the tensors, such as ", quote(checkpoint.tensor(0).name)),
                  "check that it is this model's index, and the names' prefixes");
    }
    if (!absent.empty()) plan.warn("the layout names tensors that are not there: " + quote_some(absent));
    // With a file left out, names such as "-of-00004" would no longer be true.
    const bool keeps_names = std::erase_if(tensors_of, [](const auto& file) { return file.second.empty(); }) == 0;
    std::vector<std::string_view> unmapped;
    for (std::size_t index = 0; index < checkpoint.size(); ++index) {
      if (is_mapped[index]) continue;
      unmapped.push_back(checkpoint.tensor(index).name);
      tensors_of.rbegin()->second.push_back(index);
    }
    if (!unmapped.empty()) plan.warn("the layout lacks tensors, which go into its last file: " + quote_some(unmapped));
    std::size_t part = 0;
    for (auto& [file, tensors] : tensors_of) {
      std::sort(tensors.begin(), tensors.end());
      for (const std::size_t index : tensors) plan.assign(index, part);
      if (keeps_names && file.find_first_of("/\\") == std::string_view::npos && printable(file) == file)
        plan.name_part(part, file);
      ++part;
    }
  }
};

}  // namespace
}  // namespace ferry

FERRY_PLUGIN(plugin) {
  plugin.add_planner({.name = "by-mapping",
                      .summary = "Puts each tensor in the file that a given index names",
                      .priority = 180,
                      .options = {{"layout-like", "INDEX", "Shard as this index or model folder does (--layout-like)",
                                   FERRY_OPTION_WRITE}}},
                     std::make_shared<ferry::ByMapping>());
}
