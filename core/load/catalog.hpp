// The checkpoint that a loader or transform is describing, and loading through the format plugins.
#pragma once

#include "load/input.hpp"
#include "model/checkpoint.hpp"

struct ferry_catalog {};

namespace ferry::core {

class Catalog : public ferry_catalog {
 public:
  Catalog(Session& session, Checkpoint& checkpoint, std::shared_ptr<const Folder> folder = {}, int depth = 0)
      : session_(session), checkpoint_(checkpoint), folder_(std::move(folder)), depth_(depth) {}
  virtual ~Catalog() = default;

  Checkpoint& checkpoint() const { return checkpoint_; }

  /// Picks a format, by probing if `format_name` is empty, and has it fill the checkpoint.
  void load(const Input& input, std::string_view format_name);
  /// Checks what was described, and finds the ties.
  void conclude();

  /// Tensors outside this dotted path will be dropped. Empty if none will.
  std::string_view root;
  bool wants(std::string_view tensor_name) const;

  virtual void copy_tensor(const Checkpoint& from, std::size_t index, std::string_view name);
  const Source& open_file(std::string_view name);
  std::unique_ptr<Checkpoint> open_child(const Source& source, std::string_view name, std::string_view format_name);
  void load_subfolder(std::string_view name);

 private:
  Session& session_;
  Checkpoint& checkpoint_;
  std::shared_ptr<const Folder> folder_;
  int depth_;
  /// The names that files were opened by, under their plainest form.
  std::map<std::string, std::set<std::string>> spellings_;
};

/// Adds a chunk as a plugin describes it.
void add_described_chunk(Tensor& tensor, const ferry_chunk& described);

}  // namespace ferry::core
