// The checkpoint that a loader or transform is describing, and loading through the format plugins.
#pragma once

#include "load/input.hpp"
#include "model/checkpoint.hpp"

struct ferry_catalog {};

namespace ferry::core {

class Catalog : public ferry_catalog {
 public:
  Catalog(Session& session, Checkpoint& checkpoint, std::optional<os::Path> folder = {}, int depth = 0)
      : session_(session), checkpoint_(checkpoint), folder_(std::move(folder)), depth_(depth) {}

  Checkpoint& checkpoint() const { return checkpoint_; }

  /// Picks a format, by probing if `format_name` is empty, and has it fill the checkpoint.
  void load(const Input& input, std::string_view format_name);
  /// Checks what was described, and finds the ties.
  void conclude();

  void add_chunk(std::size_t tensor_index, const ferry_chunk& described);
  const Source& open_file(std::string_view name);
  std::unique_ptr<Checkpoint> open_child(const Source& source, std::string_view name, std::string_view format_name);

 private:
  Session& session_;
  Checkpoint& checkpoint_;
  std::optional<os::Path> folder_;
  int depth_;
};

/// Whether a name from a file stays inside the folder that it is looked up in. Judged by its text alone.
bool stays_inside(std::string_view name);

}  // namespace ferry::core
