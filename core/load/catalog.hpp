// The checkpoint that a loader or transform is describing, and loading through the format plugins.
#pragma once

#include "io/mounted_folder.hpp"
#include "load/neighbours.hpp"
#include "model/checkpoint.hpp"

struct ferry_catalog {};

namespace ferry::core {

/// How many archives a file may lie in. A compressed tar counts as two.
inline constexpr int deepest_mount = 4;

class Catalog : public ferry_catalog {
 public:
  Catalog(Session& session, Checkpoint& checkpoint, std::shared_ptr<const Folder> folder = {}, int depth = 0)
      : session_(session), checkpoint_(checkpoint), folder_(std::move(folder)), depth_(depth) {}
  virtual ~Catalog() = default;

  Checkpoint& checkpoint() const { return checkpoint_; }
  Session& session() const { return session_; }

  /// Picks a format, by probing if `format_name` is empty, and has it fill the checkpoint.
  void load(const Input& input, std::string_view format_name);
  /// Checks what was described, and finds the ties.
  void conclude();

  /// Tensors outside this dotted path will be dropped. Empty if none will. Loading an archive takes off the part
  /// that names a member.
  std::string_view root;
  bool wants(std::string_view tensor_name) const;

  virtual void copy_tensor(const Checkpoint& from, std::size_t index, std::string_view name);
  const Source& open_file(std::string_view name);
  std::unique_ptr<Checkpoint> open_child(const Source& source, std::string_view name, std::string_view format_name);
  void load_subfolder(std::string_view name);
  void mount_files(const std::vector<MountedFile>& files);
  void load_instead(std::string_view name, std::string_view format_name);

  /// Whether the loader is the one that the user named for the input itself.
  bool is_chosen_by_user() const { return depth_ == 0 && mount_depth_ == 0 && is_format_named(); }
  /// The folder that the user takes companions from, or empty.
  std::string companions_path;
  /// The first model of a recipe was opened with those companions.
  bool has_lead_taken_companions = false;
  /// Set by a loader that opens models. Its input then says how they become the checkpoint, and so counts for resuming.
  bool is_recipe = false;

  /// No name means every tensor.
  void refuse_reading(std::optional<std::string_view> tensor_name, Error error);
  bool is_format_named() const { return named_format_ == checkpoint_.format; }

  /// If set, it is shown the files of each archive, also of one that a child is.
  std::function<void(const std::vector<MountedFile>&)> on_mount;

  Neighbours neighbours;
  std::string_view input_folder_name() const { return session_.keep(neighbours.folder_name()); }
  bool has_neighbour(std::string_view name) const;

  /// Opens the model of the companions' folder, or gives null. Empty if the user named no such folder.
  std::function<std::unique_ptr<Checkpoint>()> open_reference;

 private:
  /// A catalog for what lies within this one's input.
  Catalog nested(Checkpoint& checkpoint, std::shared_ptr<const Folder> folder, int depth) const;

  Session& session_;
  Checkpoint& checkpoint_;
  std::shared_ptr<const Folder> folder_;
  int depth_;
  int mount_depth_ = 0;                           ///< How many archives the input lies in.
  std::shared_ptr<const MountedFolder> mounted_;  ///< The input's own members, once they are mounted.
  bool is_replaced_ = false;                      ///< By load_instead.
  std::string input_name_;
  /// The format that was asked for, if the input proved to be an archive around it.
  std::string content_format_;
  /// The format that was asked for. One that the user names for a folder holds for the files in it.
  std::string named_format_;
  std::uint64_t child_values_ = 0;  ///< In the trees and metadata of the children opened so far.
  /// The names that files were opened by, under their plainest form.
  std::map<std::string, std::set<std::string>> spellings_;
};

Error archives_nest_too_deeply();

/// Adds a chunk as a plugin describes it.
void add_described_chunk(Tensor& tensor, const ferry_chunk& described);

}  // namespace ferry::core
