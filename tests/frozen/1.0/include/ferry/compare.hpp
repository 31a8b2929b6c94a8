// Comparing and hashing checkpoints in C++. compare.h has the definitions.
#pragma once

#include "ferry/compare.h"
#include "ferry/context.hpp"

namespace ferry {

/// Two elements agree if |first - second| <= atol + rtol * |second|, or both are NaN, or the same infinity.
struct CompareOptions {
  double atol = 0;
  double rtol = 0;
  bool ignore_dtypes = false;  ///< Tensors whose values agree match, whatever their dtypes.
  Progress on_progress = {};
};

/// One for each name of `first` in order, then for those that only `second` has. The names live as long as both.
inline std::vector<ferry_comparison> compare(const CheckpointView& first, const CheckpointView& second,
                                             const CompareOptions& options = {}) {
  struct State {
    Progress on_progress;
    std::vector<ferry_comparison> found;
  } state{options.on_progress, {}};
  auto described = sized<ferry_compare_options>();
  described.ignore_dtypes = options.ignore_dtypes ? 1 : 0;
  described.atol = options.atol;
  described.rtol = options.rtol;
  described.user = &state;
  described.visit = [](void* user, const ferry_comparison* comparison) {
    return guard([&] { detail::as<State>(user).found.push_back(*comparison); });
  };
  if (options.on_progress) {
    described.on_progress = [](void* user, std::uint64_t done, std::uint64_t total) {
      return detail::call_progress(&detail::as<State>(user).on_progress, done, total);
    };
  }
  check(ferry_compare(first.handle(), second.handle(), &described));
  return std::move(state.found);
}

/// Each is a SHA-256 in lower-case hexadecimal.
struct Hashes {
  std::string checkpoint;            ///< Does not depend on format, order or sharding.
  std::vector<std::string> tensors;  ///< Of each one's dense bytes, by index.
};

inline Hashes hash(const CheckpointView& checkpoint, Progress on_progress = {}) {
  const auto text_of = [](const ferry_sha256& digest) {
    return hex({reinterpret_cast<const char*>(digest.bytes), sizeof digest.bytes});
  };
  std::vector<ferry_sha256> tensors(checkpoint.size());
  const ferry_hash_options options{sizeof options, tensors.data(), &on_progress,
                                   on_progress ? detail::call_progress : nullptr};
  ferry_sha256 whole{};
  check(ferry_hash(checkpoint.handle(), &options, &whole));
  Hashes hashes{text_of(whole), {}};
  for (const ferry_sha256& digest : tensors) hashes.tensors.push_back(text_of(digest));
  return hashes;
}

}  // namespace ferry
