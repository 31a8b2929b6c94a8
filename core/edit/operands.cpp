#include "edit/operands.hpp"

#include <filesystem>

#include "ferry/url.hpp"
#include "load/open.hpp"
#include "models/files.hpp"

namespace ferry::core {
namespace {

/// A transform may name the files that it reads from an operand's folder, which could otherwise open as another
/// checkpoint that lies beside them. Such a file needs its folder's companions, which a named file does not get.
/// So does a local file that was renamed, and the transform must then judge whether they belong to it.
std::unique_ptr<Checkpoint> open_operand(const Checkpoint& base, std::string path, std::string_view operand_files) {
  std::error_code ignored;
  const bool names_folder = std::filesystem::is_directory(path, ignored);
  for (const std::string_view name : split(operand_files, ' ')) {
    const std::filesystem::path file = std::filesystem::path{path} / name;
    if (std::filesystem::is_regular_file(file, ignored)) path = file;
  }
  std::string companions;
  const std::size_t name = path.rfind('/') + 1;
  if (is_one_of(path.substr(name), operand_files) ||
      (!operand_files.empty() && std::filesystem::is_regular_file(path, ignored)))
    companions = name == 0 ? "." : path.substr(0, name);
  OpenRequest request{.origin = {path},
                      .verifies = base.arena().verifies,
                      .companions = companions,
                      .are_companions_named = names_folder};
  if (base.follows_links) request.settings["follow-links"] = "true";
  auto opened = open_checkpoint(base.arena().shared_context(), request);
  // A folder in an archive or at a URL shows its files only now, and has opened as the model if it has one.
  const bool is_elsewhere = is_url(path) ? companions.empty() : is_packed_folder(*opened);
  if (!is_elsewhere || !models::has_model_and_adapter(opened->companions())) return opened;
  for (const std::string_view file : split(operand_files, ' ')) {
    auto inner = open_companion_checkpoint(*opened, file);
    if (!inner) continue;
    inner->name = opened->name;
    inner->arena().depend_on(opened->shared_arena());
    inner->take_companions(*opened);
    return inner;
  }
  return opened;
}

std::string name_for_messages(const OperandRequest& request) {
  if (request.checkpoint == nullptr) return without_secrets(request.path);
  const std::string& name = request.checkpoint->name;
  if (name.empty()) return "memory";
  return name.size() > 1 && name.starts_with('\'') ? name.substr(1, name.size() - 2) : name;
}

}  // namespace

Operands::Operands(const Checkpoint& base, const Extension& transform, const std::vector<OperandRequest>& requests,
                   const std::function<void(std::unique_ptr<Checkpoint>&)>& prepare) {
  for (const OperandRequest& request : requests) {
    if (request.strength == 0) continue;
    std::unique_ptr<Checkpoint>& checkpoint = checkpoints_[{request.path, request.checkpoint}];
    if (!checkpoint) {
      checkpoint = request.checkpoint != nullptr
                       ? request.checkpoint->copy()
                       : open_operand(base, request.path, view(transform.bind<ferry_transform>().operand_files));
      if (prepare) prepare(checkpoint);
    }
    described_.push_back(
        {checkpoint.get(), request.strength, to_c(checkpoint->arena().intern(name_for_messages(request)))});
  }
}

}  // namespace ferry::core
