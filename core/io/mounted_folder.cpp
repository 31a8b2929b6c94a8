#include "io/mounted_folder.hpp"

#include "ferry/error.hpp"

namespace ferry::core {
namespace {

class MountedFolder final : public Folder {
 public:
  MountedFolder(std::string name, std::map<std::string, const Source*, std::less<>> files)
      : name_(std::move(name)), files_(std::move(files)) {}

  const std::string& name() const override { return name_; }

  std::vector<std::string> files(unsigned depth) const override {
    std::vector<std::string> found;
    for (const auto& [path, source] : files_) {
      const std::string subfolder = concat('/', path.substr(0, path.rfind('/') + 1));
      const bool is_hidden = subfolder.find("/.") != std::string::npos;
      if (!is_hidden && unsigned(std::count(path.begin(), path.end(), '/')) <= depth) found.push_back(path);
    }
    return found;
  }

  const Source* open(Arena& /*arena*/, std::string_view file_name) const override {
    const auto found = files_.find(os::Path{file_name}.lexically_normal().native());
    return found == files_.end() ? nullptr : found->second;
  }

 private:
  std::string name_;
  std::map<std::string, const Source*, std::less<>> files_;
};

}  // namespace

std::shared_ptr<const Folder> mounted_folder(std::string name,
                                             std::map<std::string, const Source*, std::less<>> files) {
  for (const auto& [path, source] : files) {
    if (stays_inside(path)) continue;
    throw Error(Errc::denied, concat("the name of its member ", quote(path), " points outside the archive"),
                "nothing was unpacked; do not unpack it yourself, and get it from a source that you trust");
  }
  return std::make_shared<MountedFolder>(std::move(name), std::move(files));
}

}  // namespace ferry::core
