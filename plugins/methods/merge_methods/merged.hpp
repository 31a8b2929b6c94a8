// What the computations of all methods share.
#pragma once

#include "ferry/merge_method.hpp"
#include "kernels.hpp"

namespace ferry::methods {

/// The same range of each model's values, one after another in scratch memory.
class Strips {
 public:
  Strips(std::span<float> memory, std::size_t models, std::size_t count)
      : memory_(memory.data()), models_(models), count_(count) {}

  std::size_t count() const { return count_; }
  std::span<float> operator[](std::size_t model) const { return {memory_ + model * count_, count_}; }
  Stack stack() const { return {memory_, count_, models_, count_}; }

 private:
  float* memory_;
  std::size_t models_;
  std::size_t count_;
};

class Merged : public Tiled {
 public:
  explicit Merged(MergeInput input) : input_(std::move(input)) {}

  std::vector<Source> inputs() const final { return input_.sources(); }

 protected:
  /// The sums of a pass depend on its tiles and strips, so their sizes follow neither the budget nor the threads.
  static constexpr std::uint64_t pass_tile = 1 << 20;
  static constexpr std::uint64_t pass_strip = 16 << 10;

  const MergeInput& input() const { return input_; }
  const Kernels& kernels() const { return kernels_; }
  std::size_t model_count() const { return input_.models.size(); }
  /// The length of a row. Fails if one would not fit in memory.
  std::uint64_t row_length() const;

  /// Fills `base`, and gives each model's difference from it. Without a base it gives the models' own values.
  Strips read_differences(std::uint64_t first, std::span<float> base, std::span<float> memory) const;

  bool is_bf16() const { return !input_.as_bf16.empty(); }
  /// If `is_bf16`: the base, if there is one, and the models.
  Bf16Stack read_bf16(std::uint64_t first, std::size_t count, std::span<std::byte> memory) const;
  /// The same, where the first of them fills `leading`.
  Bf16Stack read_bf16(std::uint64_t first, std::span<std::byte> leading, std::span<std::byte> others) const;

  /// For a pass: calls `visit(first, base, differences)` for each strip of a tile. The scratch memory must have room
  /// for the base and the models.
  template <class Visit>
  void for_each_strip(const Tile& tile, std::uint64_t strip, std::span<std::byte> scratch, const Visit& visit) const {
    const std::span<float> memory = as_span<float>(scratch);
    for (std::uint64_t done = 0; done < tile.count; done += strip) {
      const std::span<float> base = memory.first(std::min(strip, tile.count - done));
      visit(tile.first + done, base, read_differences(tile.first + done, base, memory.subspan(base.size())));
    }
  }

  /// Sizes for tiles of `unit` elements, and passes in strips of whole units, with `extra` more runs of scratch memory.
  TileSizes sizes_for(std::uint64_t unit, std::uint64_t passes, std::uint64_t partial_bytes,
                      std::size_t extra = 0) const;
  std::uint64_t strip_for(std::uint64_t unit) const {
    return std::min(std::max(pass_strip / unit, std::uint64_t{1}) * unit, input_.count());
  }
  bool is_last(const Tile& tile) const { return tile.first + tile.count == input_.count(); }

 private:
  MergeInput input_;
  Kernels kernels_ = supported_kernels().front();
};

/// Makes a method of a function that gives the computation for one tensor.
void add_method(Plugin& plugin, const char* name, const char* summary, MergeRules rules,
                std::function<Source(const MergeInput&, Catalog&)> merge);

template <class Computation, class... Arguments>
Source computed(Catalog& catalog, const MergeInput& input, Arguments&&... arguments) {
  return compute_tiles(catalog, dtype::f32, input.count(),
                       std::make_unique<Computation>(input, std::forward<Arguments>(arguments)...));
}

/// For sums over a tensor or a row, through which one NaN or infinity would reach all of its values.
void require_finite_sums(std::span<const double> sums);

[[noreturn]] void refuse_parameters(std::string_view cause, std::string_view hint = {});

inline constexpr ferry_merge_parameter weight_parameter{"weight", 0,
                                                        FERRY_PARAMETER_PER_MODEL | FERRY_PARAMETER_REQUIRED};
inline constexpr ferry_merge_parameter switch_parameter(const char* name, bool fallback) {
  return {name, fallback ? 1.0 : 0.0, FERRY_PARAMETER_SWITCH};
}

// The methods, by what they need to know before they can compute.
void add_linear_methods(Plugin& plugin);
void add_spherical_methods(Plugin& plugin);
void add_sparse_methods(Plugin& plugin);
void add_selective_methods(Plugin& plugin);

}  // namespace ferry::methods
