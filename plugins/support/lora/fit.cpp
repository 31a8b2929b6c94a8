#include "lora/fit.hpp"

namespace ferry::lora {
namespace {

[[noreturn]] void misfit(const TensorInfo& given, std::string_view name, ShapeView shape) {
  throw Error(Errc::invalid_argument,
              concat("tensor ", quote(given.name), ' ', shape_text(given.shape), " does not fit ", quote(name), ' ',
                     shape_text(shape)),
              "check that the adapter was made for this base; one that adds tokens must have its embeddings saved");
}

/// Axes of length one do not count, so a linear layer's adapter fits a 1 x 1 convolution.
bool has_same_axes(ShapeView one, ShapeView other) {
  const auto squeezed = [](ShapeView shape) {
    Shape kept;
    std::copy_if(shape.begin(), shape.end(), std::back_inserter(kept), [](std::uint64_t size) { return size != 1; });
    return kept;
  };
  return squeezed(one) == squeezed(other);
}

void require_addend_fit(const Update& update, Role role, std::string_view name, ShapeView shape) {
  if (update.has(role) && !has_same_axes(update.tensor(role).shape, shape)) misfit(update.tensor(role), name, shape);
}

void require_parameter_fit(const Update& update, std::string_view name, ShapeView shape) {
  const Shape a = update.shape(Role::a);
  Shape wanted{update.shape(Role::b)[0], a[1]};
  if (update.is_transposed) std::swap(wanted[0], wanted[1]);
  if (shape.size() == 3 || update.module.experts > 1) wanted.insert(wanted.begin(), update.module.experts);
  if (a.size() != 2 || update.has(Role::magnitude) ||
      !std::equal(wanted.begin(), wanted.end(), shape.begin(), shape.end()))
    misfit(update.tensor(Role::a), name, shape);
}

void require_pair_fit(const Update& update, std::string_view name, ShapeView shape) {
  if (!update.module.parameter.empty()) return require_parameter_fit(update, name, shape);
  const Shape a = update.shape(Role::a);
  if (shape.size() < 2 || (update.is_transposed && shape.size() != 2)) misfit(update.tensor(Role::a), name, shape);
  const ShapeView in = update.is_transposed ? shape.first(1) : shape.subspan(1);
  const bool is_flattened = a.size() == 2 && a[1] == element_count(in);
  if (!is_flattened && !has_same_axes(ShapeView{a}.subspan(1), in)) misfit(update.tensor(Role::a), name, shape);
  if (update.shape(Role::b)[0] != shape[update.is_transposed ? 1 : 0]) misfit(update.tensor(Role::b), name, shape);
  const std::uint64_t units = shape[update.has_column_magnitudes() ? 1 : 0];
  if (update.has(Role::magnitude) && element_count(update.tensor(Role::magnitude).shape) != units)
    misfit(update.tensor(Role::magnitude), name, shape);
}

}  // namespace

void require_fit_in_place_of(const TensorInfo& old, const TensorInfo& saved) {
  // More tokens, or other classes, change the first axis only.
  if (saved.shape.size() != old.shape.size() ||
      (!old.shape.empty() && !std::equal(old.shape.begin() + 1, old.shape.end(), saved.shape.begin() + 1)))
    misfit(saved, old.name, old.shape);
}

void require_fit_to_weight(const Update& update, std::string_view name, ShapeView shape) {
  if (update.has(Role::a)) require_pair_fit(update, name, shape);
  require_addend_fit(update, Role::diff, name, shape);
}

void require_fit_to_bias(const Update& update, std::string_view name, ShapeView shape) {
  for (const Role role : {Role::b_bias, Role::diff_b}) require_addend_fit(update, role, name, shape);
}

}  // namespace ferry::lora
