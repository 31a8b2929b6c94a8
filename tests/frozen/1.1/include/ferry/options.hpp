// The options of opening and saving, and their C twins.
#pragma once

#include <functional>

#include "ferry/buffer.hpp"
#include "ferry/save.h"

namespace ferry {

using Settings = std::vector<std::pair<std::string, std::string>>;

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

namespace detail {

inline const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

inline std::vector<ferry_setting> settings_to_c(const Settings& settings) {
  std::vector<ferry_setting> described;
  for (const auto& [name, value] : settings) described.push_back({name.c_str(), value.c_str()});
  return described;
}

inline std::vector<const char*> texts_to_c(const std::vector<std::string>& texts) {
  std::vector<const char*> described;
  described.reserve(texts.size());
  for (const std::string& text : texts) described.push_back(text.c_str());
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

}  // namespace ferry
