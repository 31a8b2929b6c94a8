// One open, save or scan: its options, its notices and the pickle globals that it met.
#pragma once

#include <map>

#include "context/context.hpp"

struct ferry_session {};

namespace ferry::core {

using Settings = std::map<std::string, std::string, std::less<>>;

class Session : public ferry_session {
 public:
  enum class Mode {
    normal,
    quiet,    ///< Gives no notices.
    scanning  ///< Records every global and refuses none.
  };

  /// Fails for a setting that no extension declares for this direction (FERRY_OPTION_*).
  Session(Context& context, std::uint32_t direction, const Settings& settings, Mode mode = Mode::normal);

  Context& context() const { return context_; }
  bool is_scanning() const { return mode_ == Mode::scanning; }

  /// The limits that plugins see: the context's, unless an archive has lowered one.
  const Limits& limits() const { return lowered_limits ? *lowered_limits : context_.limits; }
  std::optional<Limits> lowered_limits;

  /// Checks the settings that an extension declares, because it is about to run.
  void involve(const Extension& extension);
  std::optional<std::string_view> option(std::string_view name) const;
  const Settings& settings() const { return settings_; }
  /// Whether the option was given, and no extension that declares it has run.
  bool is_unused(std::string_view name) const { return settings_.contains(name) && !used_.contains(name); }

  /// While it lives, the settings of one transform's step win over the session's.
  class StepOptions {
   public:
    /// Fails for a setting that the transform does not declare.
    StepOptions(Session& session, const Extension& transform, const Settings& settings);
    StepOptions(const StepOptions&) = delete;
    StepOptions& operator=(const StepOptions&) = delete;
    ~StepOptions() { session_.step_settings_.clear(); }

   private:
    Session& session_;
  };

  /// A copy that lives as long as the session.
  const char* keep(std::string text) { return kept_.insert(std::move(text)).first->c_str(); }

  /// Says each thing once.
  void notice(std::uint32_t level, std::string_view text);
  void note(std::string_view text) { notice(FERRY_NOTICE_NOTE, text); }
  void warn(std::string_view text) { notice(FERRY_NOTICE_WARNING, text); }

  /// What a save tells its transforms; see ferry_host.
  std::string output_format;
  bool is_reporting = false;

  /// If set, it gets the flaws that plugins report, which are otherwise warnings.
  std::function<void(std::string_view)> on_flaw;

  std::uint32_t admit_global(std::string_view module, std::string_view name);
  void record_global(const std::string& dotted_name, std::uint32_t verdict);
  /// With their verdicts, in the order met.
  const std::vector<std::pair<std::string, std::uint32_t>>& globals() const { return globals_; }

  /// Warns of inert globals, and of settings that nothing used. If the settings are those of an `outer` session, that
  /// one is told which were used, and gives the warning.
  void conclude(Session* outer = nullptr);

 private:
  Context& context_;
  std::uint32_t direction_;
  Mode mode_;
  Settings settings_;
  std::map<std::string_view, std::string_view> step_settings_;  // The texts are in `kept_`.
  std::set<std::string, std::less<>> used_;
  std::set<std::string, std::less<>> said_;
  std::set<std::string> kept_;
  std::set<std::string> met_;
  std::vector<std::pair<std::string, std::uint32_t>> globals_;
};

}  // namespace ferry::core
