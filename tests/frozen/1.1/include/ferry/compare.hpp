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
  std::vector<std::string> includes = {};  ///< Globs. With these or the next, only those tensors are compared.
  std::vector<std::string> excludes = {};
};

namespace detail {

/// Collects what a C function visits.
template <class Result>
struct Collector {
  Progress on_progress;
  std::vector<Result> found = {};

  template <class Options>
  void attach_to(Options& options) {
    options.user = this;
    options.visit = [](void* user, const Result* result) {
      return guard([&] { as<Collector>(user).found.push_back(*result); });
    };
    if (!on_progress) return;
    options.on_progress = [](void* user, std::uint64_t done, std::uint64_t total) {
      return call_progress(&as<Collector>(user).on_progress, done, total);
    };
  }
};

}  // namespace detail

/// One for each name of `first` in order, then for those that only `second` has. The names live as long as both.
inline std::vector<ferry_comparison> compare(const CheckpointView& first, const CheckpointView& second,
                                             const CompareOptions& options = {}) {
  detail::Collector<ferry_comparison> collector{options.on_progress};
  auto described = sized<ferry_compare_options>();
  described.ignore_dtypes = options.ignore_dtypes ? 1 : 0;
  described.atol = options.atol;
  described.rtol = options.rtol;
  const std::vector<const char*> includes = detail::texts_to_c(options.includes);
  const std::vector<const char*> excludes = detail::texts_to_c(options.excludes);
  described.includes = {includes.data(), includes.size()};
  described.excludes = {excludes.data(), excludes.size()};
  collector.attach_to(described);
  check(ferry_compare(first.handle(), second.handle(), &described));
  return std::move(collector.found);
}

/// |first - second| / |second| in Euclidean norms; infinite if only the second is all zeros.
inline double relative_norm(const ferry_comparison& comparison) {
  return comparison.difference_norm == 0 ? 0 : comparison.difference_norm / comparison.second_norm;
}

/// One for each tensor that holds real numbers, in order.
inline std::vector<ferry_statistics> statistics(const CheckpointView& checkpoint, Progress on_progress = {}) {
  detail::Collector<ferry_statistics> collector{std::move(on_progress)};
  auto described = sized<ferry_statistics_options>();
  collector.attach_to(described);
  check(ferry_get_statistics(checkpoint.handle(), &described));
  return std::move(collector.found);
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
