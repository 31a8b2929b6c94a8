// The embedding API in C++. Failures are thrown as ferry::Error.
//
//   ferry::Context context;
//   context.open("model.pt").save("model.safetensors", {.dtype = "bf16"});
#pragma once

#include <functional>
#include <map>

#include "ferry/ferry.h"
#include "ferry/plugin.hpp"

namespace ferry {

using Settings = std::vector<std::pair<std::string, std::string>>;

struct ContextOptions {
  bool default_plugins = true;
  std::uint32_t threads = 0;       ///< 0 means one for each processor, up to 8.
  std::uint64_t memory_bytes = 0;  ///< For tensor data in flight; 0 means 48 MiB.
  /// Must not throw. Without it, warnings go to standard error.
  std::function<void(bool is_warning, std::string_view text)> on_notice = {};
};

struct OpenOptions {
  std::string format = {};  ///< Empty finds it from the content.
  std::string root = {};    ///< Open only the subtree at this dotted path.
  bool verify = true;
  Settings settings = {};
  std::string companions = {};  ///< Take config and tokenizer files from this folder or URL instead.
};

/// Returning false or throwing cancels the work.
using Progress = std::function<bool(std::uint64_t done_bytes, std::uint64_t total_bytes)>;

struct SaveOptions {
  std::string format = {};  ///< Empty goes by the path's suffix.
  std::string dtype = {};   ///< Cast F64, F32, F16 and BF16 tensors to this.
  std::uint64_t max_shard_bytes = 0;
  bool force = false;
  bool sync = false;
  Settings settings = {};
  Progress on_progress = {};      ///< Called on the saving thread.
  bool dry_run = false;           ///< Plan and check everything, and write nothing.
  bool resume = false;            ///< Keep the finished files of an interrupted save, and continue from any.
  std::string executor = {};      ///< Share the work among the processes of this executor plugin.
  std::string* report = nullptr;  ///< Receives a JSON account of the files and of every input tensor.
};

/// Set `read_at` and `size` if the stream can seek, else `read`, which returns 0 at the end.
struct InputStream {
  std::function<std::size_t(std::span<std::byte> buffer)> read = {};
  std::function<void(std::uint64_t offset, std::span<std::byte> buffer)> read_at = {};
  std::uint64_t size = 0;
};

struct ScannedFile {
  std::string name;
  std::string format;
  std::vector<std::pair<std::string, Verdict>> globals;
  std::optional<Error> error;  ///< Set if it could not be read to its end.
};

struct VerifyOptions {
  bool finite = false;     ///< A NaN or an infinity is a finding too.
  std::string trust = {};  ///< PEM text of root certificates. If given, each file must be signed under one of them.
};

struct Verification {
  std::vector<Error> findings;
  std::vector<std::pair<std::string, SignatureCheck>> signatures;  ///< By file name.
  std::size_t tensor_count = 0;
  std::size_t checksummed_tensor_count = 0;
};

/// Owns a tensor's memory, or a file saved to memory.
class Buffer {
 public:
  explicit Buffer(const ferry_buffer& buffer) : buffer_(buffer) {}
  Buffer(Buffer&& other) noexcept : buffer_(std::exchange(other.buffer_, {})) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  ~Buffer() {
    if (buffer_.release != nullptr) buffer_.release(buffer_.owner);
  }

  void* data() const { return buffer_.data; }
  std::uint64_t size() const { return buffer_.size; }
  /// For memory that the host can address.
  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(buffer_.data), buffer_.size}; }
  std::string_view text() const { return {static_cast<const char*>(buffer_.data), buffer_.size}; }

 private:
  ferry_buffer buffer_;
};

namespace detail {

inline const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

inline std::vector<ferry_setting> settings_to_c(const Settings& settings) {
  std::vector<ferry_setting> described;
  for (const auto& [name, value] : settings) described.push_back({name.c_str(), value.c_str()});
  return described;
}

/// An on_progress callback, whose `user` is a Progress.
inline int call_progress(void* user, std::uint64_t done, std::uint64_t total) {
  bool go_on = false;
  ferry_error_release(guard([&] { go_on = as<Progress>(user)(done, total); }));
  return go_on ? 0 : 1;
}

/// Options as C sees them, but for where to read from. Valid while the options are.
struct COpenOptions {
  explicit COpenOptions(const OpenOptions& options) : settings(settings_to_c(options.settings)) {
    described.no_verify = options.verify ? 0 : 1;
    described.format = or_null(options.format);
    described.root = or_null(options.root);
    described.settings = settings.data();
    described.setting_count = settings.size();
    described.companions = or_null(options.companions);
  }

  std::vector<ferry_setting> settings;
  ferry_open_options described = sized<ferry_open_options>();
};

/// Options as C sees them, but for where to write to.
class CSaveOptions {
 public:
  explicit CSaveOptions(SaveOptions options)
      : options_(std::move(options)), settings_(settings_to_c(options_.settings)) {
    described.force = options_.force ? 1 : 0;
    described.sync = options_.sync ? 1 : 0;
    described.format = or_null(options_.format);
    described.dtype = or_null(options_.dtype);
    described.max_shard_bytes = options_.max_shard_bytes;
    described.settings = settings_.data();
    described.setting_count = settings_.size();
    described.user = &options_.on_progress;
    described.on_progress = options_.on_progress ? call_progress : nullptr;
    described.dry_run = options_.dry_run ? 1 : 0;
    described.resume = options_.resume ? 1 : 0;
    described.executor = or_null(options_.executor);
    described.report = options_.report != nullptr ? &report_ : nullptr;
  }
  CSaveOptions(const CSaveOptions&) = delete;
  CSaveOptions& operator=(const CSaveOptions&) = delete;
  ~CSaveOptions() { const Buffer unclaimed{report_}; }

  /// Call it once the save has succeeded.
  void deliver_report() const {
    if (report_.data != nullptr) options_.report->assign(static_cast<const char*>(report_.data), report_.size);
  }

  ferry_save_options described = sized<ferry_save_options>();

 private:
  SaveOptions options_;
  std::vector<ferry_setting> settings_;
  ferry_buffer report_ = sized<ferry_buffer>();
};

}  // namespace detail

/// Work on a thread of its own. Dropping it cancels what is not done yet.
class Task {
 public:
  /// `conclude` runs after a wait that succeeds. What it holds lives as long as the work.
  Task(ferry_task* handle, std::function<void()> conclude)
      : conclude_(std::move(conclude)), owner_(handle, ferry_task_release) {}
  Task(Task&&) = default;
  Task& operator=(Task&&) = delete;
  ~Task() = default;

  /// Whether it has ended by then.
  bool wait_for(std::uint64_t milliseconds) const { return ferry_task_wait_for(owner_.get(), milliseconds) != 0; }
  void cancel() const { ferry_task_cancel(owner_.get()); }

  /// Throws what the work failed with.
  ferry_save_result wait() const {
    auto result = sized<ferry_save_result>();
    check(ferry_task_wait(owner_.get(), &result));
    conclude_();
    return result;
  }

 private:
  std::function<void()> conclude_;
  std::unique_ptr<ferry_task, void (*)(ferry_task*)> owner_;
};

class Checkpoint : public CheckpointView {
 public:
  explicit Checkpoint(ferry_checkpoint* handle)
      : CheckpointView(ferry_get_host(), handle), owner_(handle, ferry_checkpoint_release) {}

  ferry_checkpoint* handle() const { return owner_.get(); }
  std::string_view format() const { return ferry_checkpoint_format(handle()); }

  /// The subtrees that look like a model's weights, as values for OpenOptions::root.
  std::vector<std::string> likely_roots() const {
    std::vector<std::string> roots;
    const auto add = [](void* user, ferry_str root) { detail::as<decltype(roots)>(user).emplace_back(view(root)); };
    check(ferry_list_likely_roots(handle(), add, &roots));
    return roots;
  }

  /// Dense, row-major and verified. The buffer must have the tensor's byte_size.
  void read(std::size_t index, std::span<std::byte> buffer) const {
    check(ferry_read_tensor(handle(), index, buffer.data(), buffer.size()));
  }

  /// Restores a tensor to the location of its tag.
  Buffer load(std::size_t index) const {
    auto buffer = sized<ferry_buffer>();
    check(ferry_load_tensor(handle(), index, &buffer));
    return Buffer{buffer};
  }

  /// `data` is not copied: keep it unchanged while the checkpoint lives.
  void add_tensor(const TensorInfo& tensor, const void* data) {
    const ferry_tensor described = to_c(tensor);
    check(ferry_add_tensor(handle(), &described, data));
  }
  void set_metadata(std::string_view key, const Value& value) {
    check(ferry_set_metadata(handle(), to_c(key), CValue{value}.get()));
  }
  void set_tree(const Value& tree) { check(ferry_set_tree(handle(), CValue{tree}.get())); }

  /// Retags each tensor with what `map` returns for it.
  void map_locations(const std::function<std::string(const TensorInfo&)>& map) {
    struct State {
      decltype(map) map_tensor;
      std::string tag;
    } state{map, {}};
    const auto call = [](void* user, const ferry_tensor* tensor, ferry_str* tag) {
      auto& kept = detail::as<State>(user);
      return guard([&] { *tag = to_c(kept.tag = kept.map_tensor(from_c(*tensor))); });
    };
    check(ferry_map_locations(handle(), call, &state));
  }
  /// Retags the tensors whose tag is in the table. One with no tag counts as "cpu".
  void map_locations(const std::map<std::string, std::string>& table) {
    map_locations([&table](const TensorInfo& tensor) {
      const auto found = table.find(tensor.location.empty() ? "cpu" : std::string{tensor.location});
      return found == table.end() ? std::string{tensor.location} : found->second;
    });
  }
  /// Retags every tensor that has data.
  void map_locations(std::string_view place) {
    map_locations([place](const TensorInfo& tensor) { return std::string{tensor.has_data ? place : tensor.location}; });
  }

  /// To a file or a folder; "-" is standard output.
  ferry_save_result save(const std::string& path, const SaveOptions& options = {}) const {
    detail::CSaveOptions request{options};
    request.described.path = path.c_str();
    return save(request);
  }

  /// As `save`, but returns at once. The tensors' memory must stay as it is until the task has ended.
  Task start_save(const std::string& path, const SaveOptions& options = {}) const {
    const auto request = std::make_shared<detail::CSaveOptions>(options);
    request->described.path = path.c_str();
    ferry_task* task = nullptr;
    check(ferry_start_save(handle(), &request->described, &task));
    return {task, [request] { request->deliver_report(); }};
  }

  /// `write` gets the whole file, in order, once it is complete.
  ferry_save_result save_to_stream(std::function<void(std::span<const std::byte>)> write,
                                   const SaveOptions& options) const {
    const ferry_output_stream stream{
        sizeof(ferry_output_stream), &write, [](void* user, const void* data, std::size_t size) {
          return guard([&] { detail::as<decltype(write)>(user)({static_cast<const std::byte*>(data), size}); });
        }};
    detail::CSaveOptions request{options};
    request.described.stream = &stream;
    return save(request);
  }

  Buffer save_to_memory(const SaveOptions& options) const {
    auto buffer = sized<ferry_buffer>();
    detail::CSaveOptions request{options};
    request.described.memory = &buffer;
    save(request);
    return Buffer{buffer};
  }

  /// Appends a signature to each of its files, and returns their number. The signer's own certificate comes first.
  std::size_t sign(std::string_view private_key_pem, std::string_view certificates_pem,
                   const Settings& settings = {}) const {
    const std::vector<ferry_setting> described = detail::settings_to_c(settings);
    const ferry_sign_options options{sizeof options, to_c(private_key_pem), to_c(certificates_pem), described.data(),
                                     described.size()};
    std::size_t file_count = 0;
    check(ferry_sign(handle(), &options, &file_count));
    return file_count;
  }

 private:
  ferry_save_result save(const detail::CSaveOptions& request) const {
    auto result = sized<ferry_save_result>();
    check(ferry_save(handle(), &request.described, &result));
    request.deliver_report();
    return result;
  }

  std::unique_ptr<ferry_checkpoint, void (*)(ferry_checkpoint*)> owner_;
};

/// Plugins, policy and limits. Contexts share nothing.
class Context {
 public:
  explicit Context(const ContextOptions& options = {}) {
    auto described = sized<ferry_context_options>();
    described.no_default_plugins = options.default_plugins ? 0 : 1;
    described.threads = options.threads;
    described.memory_bytes = options.memory_bytes;
    if (options.on_notice) {
      using Handler = decltype(options.on_notice);
      described.user = new Handler{options.on_notice};
      described.release = [](void* user) { delete static_cast<Handler*>(user); };
      described.on_notice = [](void* user, std::uint32_t level, ferry_str text) {
        detail::as<Handler>(user)(level == FERRY_NOTICE_WARNING, view(text));
      };
    }
    ferry_context* made = nullptr;
    check(ferry_context_create(&described, &made));
    owner_.reset(made);
  }

  ferry_context* handle() const { return owner_.get(); }

  /// A shared object, or all in a folder.
  void load_plugins(const std::string& path) { check(ferry_context_load_plugins(handle(), path.c_str())); }
  void add_plugin(Plugin plugin) { check(ferry_context_add_plugin(handle(), std::move(plugin).release())); }
  void set_limit(const std::string& name, std::uint64_t value) {
    check(ferry_context_set_limit(handle(), name.c_str(), value));
  }

  /// By kind, then priority.
  std::vector<ferry_extension_info> extensions() const {
    std::vector<ferry_extension_info> all(ferry_extension_count(handle()), sized<ferry_extension_info>());
    for (std::size_t index = 0; index < all.size(); ++index) check(ferry_get_extension(handle(), index, &all[index]));
    return all;
  }

  void allow_global(const std::string& dotted_name) { check(ferry_allow_global(handle(), dotted_name.c_str())); }
  void clear_allowed_globals() { ferry_clear_allowed_globals(handle()); }
  std::vector<std::string> allowed_globals() const {
    std::vector<std::string> names;
    const auto add = [](void* user, const char* name) { detail::as<decltype(names)>(user).emplace_back(name); };
    check(ferry_list_allowed_globals(handle(), add, &names));
    return names;
  }
  void set_strict(bool strict) { ferry_set_strict(handle(), strict ? 1 : 0); }

  /// A file, an index, a folder or a URL; "-" is standard input. Reads headers only.
  Checkpoint open(const std::string& path, const OpenOptions& options = {}) const {
    Request request{options};
    request.described.path = path.c_str();
    return open(request);
  }

  /// The memory is not copied: keep it unchanged while the checkpoint lives.
  Checkpoint open_memory(std::span<const std::byte> memory, const OpenOptions& options = {}) const {
    Request request{options};
    request.described.memory = memory.empty() ? static_cast<const void*>("") : memory.data();
    request.described.memory_size = memory.size();
    return open(request);
  }

  Checkpoint open_stream(InputStream stream, const OpenOptions& options = {}) const {
    Request request{options};
    auto described = sized<ferry_input_stream>();
    if (stream.read_at) {
      described.size = stream.size;
      described.read_at = [](void* user, std::uint64_t offset, void* buffer, std::size_t size) {
        return guard([&] { detail::as<InputStream>(user).read_at(offset, {static_cast<std::byte*>(buffer), size}); });
      };
    } else {
      described.read = [](void* user, void* buffer, std::size_t capacity, std::size_t* size) {
        return guard([&] { *size = detail::as<InputStream>(user).read({static_cast<std::byte*>(buffer), capacity}); });
      };
    }
    described.user = new InputStream{std::move(stream)};
    described.release = [](void* user) { delete static_cast<InputStream*>(user); };
    request.described.stream = &described;
    return open(request);
  }

  /// An empty checkpoint, to add tensors to and save.
  Checkpoint create() const {
    ferry_checkpoint* made = nullptr;
    check(ferry_checkpoint_create(handle(), &made));
    return Checkpoint{made};
  }

  /// Reads all of a checkpoint. Throws only if it cannot be examined.
  Verification verify(const std::string& path, const VerifyOptions& options = {},
                      const OpenOptions& opening = {}) const {
    Verification found;
    const auto on_finding = [](void* user, const ferry_error* finding) {
      detail::as<Verification>(user).findings.emplace_back(Errc{finding->code}, finding->message, finding->hint);
    };
    const auto on_signature = [](void* user, ferry_str file, std::uint32_t status, ferry_str account) {
      detail::as<Verification>(user).signatures.emplace_back(
          view(file), SignatureCheck{Signature{status}, std::string{view(account)}});
    };
    const ferry_verify_options described{
        sizeof described, options.finite ? 1U : 0U, to_c(options.trust), &found, on_finding, on_signature};
    Request request{opening};
    request.described.path = path.c_str();
    auto result = sized<ferry_verify_result>();
    check(ferry_verify(handle(), &request.described, &described, &result));
    found.tensor_count = result.tensor_count;
    found.checksummed_tensor_count = result.checksummed_tensor_count;
    return found;
  }

  /// The globals of every pickle in a file, or in each file under a folder.
  std::vector<ScannedFile> scan(const std::string& path, const OpenOptions& options = {}) const {
    std::vector<ScannedFile> files;
    const auto add = [](void* user, const ferry_scanned_file* file) {
      ScannedFile copy{std::string{view(file->name)}, file->format, {}, {}};
      for (const ferry_scanned_global& global : std::span{file->globals, file->global_count}) {
        copy.globals.emplace_back(view(global.dotted_name), Verdict{global.verdict});
      }
      if (const ferry_error* error = file->error) copy.error.emplace(Errc{error->code}, error->message, error->hint);
      detail::as<decltype(files)>(user).push_back(std::move(copy));
    };
    Request request{options};
    request.described.path = path.c_str();
    check(ferry_scan(handle(), &request.described, add, &files));
    return files;
  }

 private:
  using Request = detail::COpenOptions;

  Checkpoint open(const Request& request) const {
    ferry_checkpoint* opened = nullptr;
    check(ferry_open(handle(), &request.described, &opened));
    return Checkpoint{opened};
  }

  std::unique_ptr<ferry_context, void (*)(ferry_context*)> owner_{nullptr, ferry_context_release};
};

/// Allows pickle globals until it goes out of scope. The context must outlive it.
class AllowedGlobals {
 public:
  // Delegates, so that the destructor undoes the earlier names if a later one is refused.
  AllowedGlobals(Context& context, const std::vector<std::string>& dotted_names) : AllowedGlobals(context.handle()) {
    names_.reserve(dotted_names.size());
    for (const std::string& name : dotted_names) {
      context.allow_global(name);
      names_.push_back(name);
    }
  }
  AllowedGlobals(const AllowedGlobals&) = delete;
  AllowedGlobals& operator=(const AllowedGlobals&) = delete;
  ~AllowedGlobals() {
    for (const std::string& name : names_) ferry_disallow_global(context_, name.c_str());
  }

 private:
  explicit AllowedGlobals(ferry_context* context) : context_(context) {}

  ferry_context* context_;
  std::vector<std::string> names_;
};

}  // namespace ferry
