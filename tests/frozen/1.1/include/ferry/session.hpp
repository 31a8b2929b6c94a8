// What every loader, writer and planner can ask of the core.
#pragma once

#include <optional>

#include "ferry/error.hpp"
#include "ferry/host.h"

namespace ferry {

enum class Limit : std::uint32_t {
  header_bytes = FERRY_LIMIT_HEADER_BYTES,
  tensors = FERRY_LIMIT_TENSORS,
  rank = FERRY_LIMIT_RANK,
  depth = FERRY_LIMIT_DEPTH,
  objects = FERRY_LIMIT_OBJECTS,
  expansion = FERRY_LIMIT_EXPANSION,
};

enum class Verdict : std::uint32_t {
  none = FERRY_VERDICT_NONE,
  allow = FERRY_VERDICT_ALLOW,
  inert = FERRY_VERDICT_INERT,
  deny = FERRY_VERDICT_DENY,
  code = FERRY_VERDICT_CODE,
};

/// Converts among F64, F32, F16 and BF16 with the core's kernels. Any thread may use it while the plugin is loaded.
class Caster {
 public:
  explicit Caster(const ferry_host* host) : host_(host) {}

  void operator()(std::string_view from, std::string_view to, const void* in, std::size_t count, void* out) const {
    check(host_->cast_floats(to_c(from), to_c(to), in, count, out));
  }

 private:
  const ferry_host* host_;
};

/// Valid during the call that received it.
class Session {
 public:
  Session(const ferry_host* host, ferry_session* handle) : host_(host), session_(handle) {}

  std::optional<std::string_view> option(const char* name) const {
    ferry_str value{};
    return host_->option(session_, name, &value) != 0 ? std::optional{view(value)} : std::nullopt;
  }

  /// For an option declared with the values "true|false".
  bool flag_option(const char* name, bool fallback) const {
    const auto value = option(name);
    return value ? *value == "true" : fallback;
  }

  std::uint64_t number_option(const char* name, std::uint64_t fallback, std::uint64_t least, std::uint64_t most) const {
    const auto text = option(name);
    if (!text) return fallback;
    if (const auto value = parse_number<std::uint64_t>(*text); value && *value >= least && *value <= most)
      return *value;
    throw Error(Errc::invalid_argument,
                concat("option ", quote(name), " is ", quote(*text), ", not a number from ", least, " to ", most));
  }

  std::uint64_t limit(Limit which) const { return host_->limit(session_, std::uint32_t(which)); }
  void check_limit(Limit which, std::uint64_t amount, const char* what) const {
    check(host_->check_limit(session_, std::uint32_t(which), amount, what));
  }

  /// Tells the user of something that was done on their behalf.
  void note(std::string_view text) const { host_->notice(session_, FERRY_NOTICE_NOTE, to_c(text)); }
  /// Tells the user of something that may be wrong or lost.
  void warn(std::string_view text) const { host_->notice(session_, FERRY_NOTICE_WARNING, to_c(text)); }

  /// As `warn`, for a defect of the input that `ferry verify` should fail on.
  void flaw(std::string_view text) const { host_->notice(session_, FERRY_NOTICE_FLAW, to_c(text)); }

  /// A loader may then look for flaws that take more than headers to find.
  bool is_verifying() const { return host_->is_verifying(session_) != 0; }

  /// The format that will hold the tensors; empty in an edit, and where a model folder chooses.
  std::string_view output_format() const { return view(host_->output_format(session_)); }
  /// Whether a report will be made once the tensors are written.
  bool is_reporting() const { return host_->is_reporting(session_) != 0; }

  /// Throws if the file must be refused.
  Verdict admit_global(std::string_view module, std::string_view name) const {
    std::uint32_t verdict = 0;
    check(host_->admit_global(session_, to_c(module), to_c(name), &verdict));
    return Verdict{verdict};
  }
  bool user_allows(std::string_view dotted_name) const { return host_->user_allows(session_, to_c(dotted_name)) != 0; }

  /// The writable format with this name, or for this file name's suffix.
  std::optional<ferry_format_identity> find_format(std::string_view name) const {
    auto format = sized<ferry_format_identity>();
    return host_->find_format(session_, to_c(name), &format) != 0 ? std::optional{format} : std::nullopt;
  }

  Caster caster() const { return Caster{host_}; }

  ferry_budget budget() const {
    auto budget = sized<ferry_budget>();
    check(host_->get_budget(session_, &budget));
    return budget;
  }

  /// The C table, which lives as long as the plugin is loaded.
  const ferry_host* host() const { return host_; }
  ferry_session* session_handle() const { return session_; }

 private:
  const ferry_host* host_;
  ferry_session* session_;
};

}  // namespace ferry
