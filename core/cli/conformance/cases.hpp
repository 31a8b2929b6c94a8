// Generated checkpoints, and comparing what comes back with them.
#pragma once

#include "ferry/ferry.hpp"

namespace ferry::cli::conformance {

/// Fails the running check.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(Errc::plugin, concat(parts...));
}

struct GeneratedTensor {
  std::string name;
  Dtype dtype;
  Shape shape;
  std::shared_ptr<const std::string> bytes;  ///< Tensors that share them are tied.
  std::string location = {};
};

struct Case {
  std::string label;
  std::vector<GeneratedTensor> tensors;
  bool is_typical = false;  ///< Worth the slower checks too.
  Value metadata = Value::dict();
  Value tree = {};

  /// The case must outlive the checkpoint.
  Checkpoint build(const Context& context) const;
};

/// All that a format with these traits should either keep or refuse.
std::vector<Case> cases_for(std::uint32_t traits);
/// A few F32 tensors with a model's names, which nearly any format holds.
Case small_model();

/// The same for the same seed.
std::string noise(std::size_t size, std::uint64_t seed);

struct TensorSummary {
  std::string name;
  std::string type;  ///< "F32[2, 3]"
  std::size_t hash;  ///< Of its values, so that a large sample need not be kept.

  friend bool operator==(const TensorSummary&, const TensorSummary&) = default;
};
using Summary = std::vector<TensorSummary>;

/// Reads every tensor, starting with number `first` and going round.
Summary summarise(const Checkpoint& checkpoint, std::size_t first = 0);

/// These fail with the first difference. The order of tensors does not count.
void require_same(const Summary& actual, const Summary& expected);
void require_kept(const Checkpoint& actual, const Checkpoint& original, std::uint32_t traits);

}  // namespace ferry::cli::conformance
