// Describing a checkpoint to the core.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "ferry/session.hpp"

namespace ferry {

/// Bytes worked out on demand. `read` is called from many threads at once, always within bounds.
class ComputedBytes {
 public:
  virtual ~ComputedBytes() = default;
  virtual void read(std::uint64_t offset, std::span<std::byte> buffer) const = 0;
};

/// A nested checkpoint. Its sources outlive it.
class ChildCheckpoint : public CheckpointView {
 public:
  ChildCheckpoint(const ferry_host* host, const ferry_checkpoint* handle)
      : CheckpointView(host, handle), owner_(handle, host->close_child) {}

 private:
  std::unique_ptr<const ferry_checkpoint, void (*)(const ferry_checkpoint*)> owner_;
};

/// ferry_model_request in host.h has the rules.
struct ModelRequest {
  std::string_view path;
  std::string_view root = {};
  std::string_view adapter = {};
  const CheckpointView* like = nullptr;
};

/// A file that lies within another.
struct Member {
  std::string name;
  Source source;
};

/// Arguments are copied. The core checks names, bounds and coverage.
class Catalog : public Session {
 public:
  Catalog(const ferry_host* host, ferry_session* session, ferry_catalog* handle)
      : Session(host, session), handle_(handle) {}

  /// Adds a tensor that lies in one piece, row-major and little-endian.
  void add_dense(std::string_view name, const Dtype& type, const Shape& shape, const Source& source,
                 std::uint64_t byte_offset) {
    add_chunk(add_tensor({name, type, shape}), {source, byte_offset});
  }

  /// Returns its index, for add_chunk.
  std::size_t add_tensor(const TensorInfo& tensor) {
    const ferry_tensor described = to_c(tensor);
    std::size_t index = 0;
    check(host()->add_tensor(handle_, &described, &index));
    return index;
  }

  /// Views that are not empty must have the tensor's rank.
  void add_chunk(std::size_t tensor, const Chunk& chunk) {
    const ferry_chunk described = to_c(chunk);
    check(host()->add_chunk(handle_, tensor, &described));
  }

  /// Fails now for a hole or an overlap, so that the loader can add what it knows to the error.
  void check_coverage() { check(host()->check_coverage(handle_)); }

  /// Adds a tensor of a child, or of a transform's input or operand, as it is.
  void copy_tensor(const CheckpointView& from, std::size_t index) { copy_tensor(from, index, from.tensor(index).name); }
  void copy_tensor(const CheckpointView& from, std::size_t index, std::string_view new_name) {
    check(host()->copy_tensor(handle_, from.handle(), index, to_c(new_name)));
  }

  /// False for a name that the user's choice of root will drop, which may then be added without data.
  bool wants_tensor(std::string_view name) const { return host()->wants_tensor(handle_, to_c(name)) != 0; }

  void set_companion(std::string_view name, std::string_view content) {
    const ferry_str bytes = to_c(content);
    check(host()->set_companion(handle_, to_c(name), &bytes));
  }
  void remove_companion(std::string_view name) { check(host()->set_companion(handle_, to_c(name), nullptr)); }

  void set_metadata(std::string_view key, const Value& value) {
    check(host()->set_metadata(handle_, to_c(key), CValue{value}.get()));
  }
  void remove_metadata(std::string_view key) { check(host()->remove_metadata(handle_, to_c(key))); }
  void set_tree(const Value& tree) { check(host()->set_tree(handle_, CValue{tree}.get())); }

  /// A file in the input folder, or beside the input file. The name cannot leave that folder.
  Source open_file(std::string_view name) {
    const ferry_source* source = nullptr;
    check(host()->open_file(handle_, to_c(name), &source));
    return {host(), source};
  }

  /// Loads a source as a checkpoint, by probing unless a format is named.
  ChildCheckpoint open_child(const Source& source, std::string_view name, const char* format = nullptr) {
    const ferry_checkpoint* child = nullptr;
    check(host()->open_child(handle_, source.handle(), to_c(name), format, &child));
    return {host(), child};
  }

  /// For a container with nothing of its own: loads this subfolder in the input's place, companions and all.
  void load_subfolder(std::string_view name) { check(host()->load_subfolder(handle_, to_c(name))); }

  /// Keeps an added tensor listed, but fails whatever needs its data. Call it after the last add_chunk.
  void refuse_reading(std::string_view tensor_name, std::string_view cause, std::string_view hint) {
    const ferry_str name = to_c(tensor_name);
    check(host()->refuse_reading(handle_, &name, to_c(cause), to_c(hint)));
  }
  /// The same for every tensor so far. One that is refused already keeps its cause.
  void refuse_all_reading(std::string_view cause, std::string_view hint) {
    check(host()->refuse_reading(handle_, nullptr, to_c(cause), to_c(hint)));
  }

  /// Whether this format was asked for by name, by the user or in open_child, and not found by probing.
  bool is_format_named() const { return host()->is_format_named(handle_) != 0; }

  /// Of the folder that the input lies in; empty if there is none.
  std::string_view input_folder_name() const {
    ferry_str name{};
    check(host()->input_folder_name(handle_, &name));
    return view(name);
  }

  /// Whether that folder has this file, or after a leading "../" the folder above it. False if a server will not say.
  bool has_neighbour(std::string_view name) const {
    int found = 0;
    check(host()->has_neighbour(handle_, to_c(name), &found));
    return found != 0;
  }

  /// The model in the folder that the user takes companions from, if there is one. Its sources do not outlive it.
  std::optional<ChildCheckpoint> open_reference() {
    const ferry_checkpoint* reference = nullptr;
    check(host()->open_reference(handle_, &reference));
    return reference == nullptr ? std::nullopt : std::optional{ChildCheckpoint{host(), reference}};
  }

  /// `inputs` are the sources that `bytes` reads; a conversion verifies their checksums.
  Source compute(std::uint64_t size, std::span<const Source> inputs, std::unique_ptr<ComputedBytes> bytes) {
    std::vector<const ferry_source*> handles;
    for (const Source& input : inputs) handles.push_back(input.handle());
    const auto read = [](void* self, std::uint64_t offset, void* buffer, std::size_t count) {
      return guard([&] { static_cast<ComputedBytes*>(self)->read(offset, {static_cast<std::byte*>(buffer), count}); });
    };
    const auto release = [](void* self) { delete static_cast<ComputedBytes*>(self); };
    const ferry_computed computed{sizeof(ferry_computed), size, handles.data(), handles.size(),
                                  bytes.release(),        read, release};
    const ferry_source* source = nullptr;
    check(host()->source_compute(handle_, &computed, &source));
    return {host(), source};
  }

  /// Opens a path or URL that the user gave in an option, never one from a file. Resuming checks its bytes.
  Source open_named(std::string_view path) {
    const ferry_source* source = nullptr;
    check(host()->open_named(handle_, to_c(path), &source));
    return {host(), source};
  }

  /// Gives an added tensor of floats another float type. The values are rounded once, to the last type that they get.
  void round_tensor(std::size_t tensor, const Dtype& type) {
    check(host()->round_tensor(handle_, tensor, to_c(type.name)));
  }
  /// Says that an added tensor's dtype is final, so that the user's cast passes it by.
  void fix_dtype(std::size_t tensor) { check(host()->fix_dtype(handle_, tensor)); }
  /// Tells the report which tensor of a transform's input an added one comes from, and by which FERRY_ACTION_*.
  void derive(std::size_t tensor, std::size_t input_tensor, std::uint32_t actions) {
    check(host()->derive(handle_, tensor, input_tensor, actions));
  }

  /// Tells the report an added tensor's relative RMS error. `error` holds one F64, and is read after the tensor.
  void report_error(std::size_t tensor, const Source& error) {
    check(host()->report_error(handle_, tensor, error.handle()));
  }

  /// Says in a few words what an added tensor is computed from, for listings and reports.
  void explain(std::size_t tensor, std::string_view made_from) {
    check(host()->explain(handle_, tensor, to_c(made_from)));
  }

  /// Opens a model with its weights dequantised. Only the format that the user asked for by name may call it.
  ChildCheckpoint open_model(const ModelRequest& wanted) {
    const ferry_model_request request{sizeof request, to_c(wanted.path), to_c(wanted.root), to_c(wanted.adapter),
                                      wanted.like == nullptr ? nullptr : wanted.like->handle()};
    const ferry_checkpoint* model = nullptr;
    check(host()->open_model(handle_, &request, &model));
    return {host(), model};
  }
  /// Takes the model's companions, or else those of the folder that the user has named, and then returns that folder.
  std::optional<ChildCheckpoint> take_companions(const CheckpointView& model) {
    const ferry_checkpoint* named = nullptr;
    check(host()->take_companions(handle_, model.handle(), &named));
    if (named == nullptr) return std::nullopt;
    return ChildCheckpoint{host(), named};
  }

  /// For an archive: from now on these files are the input's folder.
  void mount_files(std::span<const Member> members) {
    std::vector<ferry_member> described;
    described.reserve(members.size());
    for (const Member& member : members) described.push_back({to_c(member.name), member.source.handle()});
    check(host()->mount_files(handle_, described.data(), described.size()));
  }
  /// Loads one of those files in the input's place. A name that is empty or ends in '/' is that of a folder.
  void load_instead(std::string_view name, const char* format = nullptr) {
    check(host()->load_instead(handle_, to_c(name), format));
  }

  ferry_catalog* handle() const { return handle_; }

 private:
  ferry_catalog* handle_;
};

}  // namespace ferry
