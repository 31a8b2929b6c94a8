#include "io/subfolder.hpp"

namespace ferry::core {
namespace {

class Subfolder final : public Folder {
 public:
  Subfolder(std::shared_ptr<const Folder> whole, std::string prefix, unsigned most_depth)
      : whole_(std::move(whole)), prefix_(std::move(prefix)), most_depth_(most_depth) {}

  const std::string& name() const override { return whole_->name(); }

  std::vector<std::string> files(unsigned depth) const override {
    const auto levels = unsigned(std::count(prefix_.begin(), prefix_.end(), '/'));
    std::vector<std::string> found;
    for (const std::string& file : whole_->files(levels + std::min(depth, most_depth_))) {
      if (file.starts_with(prefix_)) found.push_back(file.substr(prefix_.size()));
    }
    return found;
  }

  const Source* open(Arena& arena, std::string_view file_name) const override {
    return whole_->open(arena, concat(prefix_, file_name));
  }

  void require_no_stray_link(std::string_view file_name) const override {
    whole_->require_no_stray_link(concat(prefix_, file_name));
  }

 private:
  std::shared_ptr<const Folder> whole_;
  std::string prefix_;
  unsigned most_depth_;
};

}  // namespace

std::shared_ptr<const Folder> subfolder(std::shared_ptr<const Folder> whole, std::string prefix, unsigned most_depth) {
  return std::make_shared<Subfolder>(std::move(whole), std::move(prefix), most_depth);
}

}  // namespace ferry::core
