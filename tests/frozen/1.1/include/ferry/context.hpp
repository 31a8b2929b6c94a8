// Plugins, policy and limits, and opening files with them. context.h and verify.h have the rules.
#pragma once

#include "ferry/checkpoint.hpp"
#include "ferry/plugin.hpp"

namespace ferry {

struct ContextOptions {
  bool default_plugins = true;
  std::uint32_t threads = 0;       ///< 0 means one for each processor, up to 8.
  std::uint64_t memory_bytes = 0;  ///< For tensor data in flight; 0 means 48 MiB.
  /// Must not throw. Without it, warnings go to standard error.
  std::function<void(bool is_warning, std::string_view text)> on_notice = {};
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
  std::vector<std::string> includes = {};  ///< Globs. With these or the next, only those tensors are read.
  std::vector<std::string> excludes = {};
};

struct Verification {
  std::vector<Error> findings;
  std::vector<std::pair<std::string, SignatureCheck>> signatures;  ///< By file name.
  std::size_t tensor_count = 0;
  std::size_t checksummed_tensor_count = 0;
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
        detail::as<Handler>(user)(level != FERRY_NOTICE_NOTE, view(text));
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
      detail::as<Verification>(user).findings.push_back(from_c(*finding));
    };
    const auto on_signature = [](void* user, ferry_str file, std::uint32_t status, ferry_str account) {
      detail::as<Verification>(user).signatures.emplace_back(
          view(file), SignatureCheck{Signature{status}, std::string{view(account)}});
    };
    const std::vector<const char*> includes = detail::texts_to_c(options.includes);
    const std::vector<const char*> excludes = detail::texts_to_c(options.excludes);
    const ferry_verify_options described{sizeof described,
                                         options.finite ? 1U : 0U,
                                         to_c(options.trust),
                                         &found,
                                         on_finding,
                                         on_signature,
                                         {includes.data(), includes.size()},
                                         {excludes.data(), excludes.size()}};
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
      if (file->error != nullptr) copy.error = from_c(*file->error);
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
