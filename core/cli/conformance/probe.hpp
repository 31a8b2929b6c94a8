// The check that a format claims its own files and no others.
#pragma once

#include "conformance/trial.hpp"

namespace ferry::cli::conformance {

/// Shows a file to the plugin's probes alone, so that neither a rival nor the file's suffix has a say.
class LoneProbe {
 public:
  explicit LoneProbe(const Trial& trial);
  LoneProbe(const LoneProbe&) = delete;
  LoneProbe& operator=(const LoneProbe&) = delete;
  ~LoneProbe() = default;

  /// Fails if the probe answers with an error.
  Match match(const Path& file);

 private:
  std::string name_;
  std::string warning_;
  Context alone_;
  Context outbid_;  ///< With a rival that wins every file of which the plugin is not certain.
};

Conclusion check_probe(Trial& trial);

}  // namespace ferry::cli::conformance
