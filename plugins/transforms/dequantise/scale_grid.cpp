#include "scale_grid.hpp"

namespace ferry::dequantise {
namespace {

constexpr std::uint64_t usual_block = 128;

/// The block that cuts a length into that many, where nothing says which. 0 if there is none, or two are as likely.
std::uint64_t guess_block(std::uint64_t length, std::uint64_t count) {
  if (count == 1) return length;
  const std::uint64_t even = length % count == 0 ? length / count : 0;
  // At most one power of two fits.
  const std::uint64_t power = std::bit_ceil(GridAxis{length, count}.scale_count());
  if (GridAxis{length, power}.scale_count() != count) return even;
  return even == 0 || even == power || power == usual_block ? power : 0;
}

class Fitter {
 public:
  /// A scale with fewer axes than its weight has one value for all of the later ones.
  Fitter(ShapeView weight, ShapeView scale) : counts_(scale.begin(), scale.end()) {
    while (counts_.size() > weight.size() && counts_.back() == 1) counts_.pop_back();
    if (counts_.size() < weight.size()) counts_.resize(weight.size(), 1);
    for (std::size_t axis = 0; axis < weight.size(); ++axis)
      grid_.push_back({weight[axis], counts_[axis] == 1 ? weight[axis] : 1});
  }

  /// Each axis has one scale, or one for each index.
  bool broadcasts() const {
    return std::equal(grid_.begin(), grid_.end(), counts_.begin(), counts_.end(),
                      [](const GridAxis& axis, std::uint64_t count) { return axis.scale_count() == count; });
  }

  bool has_blocks_of(const BlockSize& size) {
    if (grid_.size() < 2 || size[0] == 0 || size[1] == 0) return false;
    grid_[grid_.size() - 2].block = size[0];
    grid_.back().block = size[1];
    return broadcasts();
  }

  bool guesses_blocks() {
    if (grid_.size() < 2 || grid_.size() != counts_.size() || element_count(counts_) == 0) return false;
    const std::size_t rows = grid_.size() - 2;
    return has_blocks_of(
        {guess_block(grid_[rows].length, counts_[rows]), guess_block(grid_.back().length, counts_.back())});
  }

  const ScaleGrid& grid() const { return grid_; }

 private:
  Shape counts_;
  ScaleGrid grid_;
};

/// Joins to the axis before it each last axis that has only one scale, so that runs with one scale are long.
ScaleGrid simplified(ScaleGrid grid) {
  for (GridAxis& axis : grid) axis.block = std::min(axis.block, axis.length);
  while (grid.size() > 1 && grid.back().scale_count() == 1) {
    const std::uint64_t length = grid.back().length;
    grid.pop_back();
    grid.back().length *= length;
    grid.back().block *= length;
  }
  return grid.empty() ? whole_grid({}) : grid;
}

}  // namespace

BlockSize parse_block_size(std::string_view text) {
  const std::size_t middle = std::min(text.find('x'), text.size());
  const auto rows = parse_number<std::uint64_t>(text.substr(0, middle));
  const auto columns = parse_number<std::uint64_t>(text.substr(std::min(middle + 1, text.size())));
  if (rows > 0U && columns > 0U) return {*rows, *columns};
  throw Error(Errc::invalid_argument, concat("option 'fp8-block' is ", quote(text), ", not a size such as 128x128"));
}

std::optional<BlockSize> block_size_in(const Value& list) {
  const auto is_size = [](const Value& value) { return value.is(Value::Kind::integer) && value.as_integer() > 0; };
  if (list.items.size() != 2 || !is_size(list.items[0]) || !is_size(list.items[1])) return std::nullopt;
  return BlockSize{list.items[0].bits, list.items[1].bits};
}

ScaleGrid grid_of_groups(ShapeView weight, std::uint64_t group) {
  return {{element_count(weight.first(weight.size() - 1)), 1}, {weight.back(), std::min(group, weight.back())}};
}

ScaleGrid fit_scale(const TensorInfo& weight, const TensorInfo& scale, const BlockRules& rules,
                    const Session& session) {
  Fitter fitter{weight.shape, scale.shape};
  // A flat scale is one for each row. Only with all the weight's axes can it say anything of blocks.
  const bool has_all_axes = scale.shape.size() >= weight.shape.size();
  if ((!rules.is_required || weight.shape.size() < 2) && fitter.broadcasts()) return simplified(fitter.grid());
  std::string sizes;
  for (const BlockSize& size : rules.sizes) {
    if ((has_all_axes || element_count(scale.shape) == 1) && fitter.has_blocks_of(size))
      return simplified(fitter.grid());
    sizes += concat(sizes.empty() ? " in blocks of " : " or ", size[0], 'x', size[1]);
  }
  if (rules.may_guess && rules.sizes.empty() && has_all_axes && fitter.guesses_blocks()) {
    const ScaleGrid& grid = fitter.grid();
    if (std::any_of(grid.begin(), grid.end(), [](const GridAxis& axis) { return axis.length % axis.block != 0; })) {
      session.warn(
          "no config gives the size of the FP8 blocks, which are cut short at the edges; it was taken to be "
          "the power of two that fits (-o fp8-block=ROWSxCOLUMNS sets it)");
    }
    return simplified(grid);
  }
  throw Error(Errc::unsupported,
              concat("its scale ", quote(scale.name), " of shape ", shape_text(scale.shape), " does not fit its shape ",
                     shape_text(weight.shape), sizes),
              rules.may_guess
                  ? "give the block size with -o fp8-block=ROWSxCOLUMNS, or leave out --dtype to keep it as it is"
                  : "the model is damaged, or the config is another's; fetch both again");
}

}  // namespace ferry::dequantise
