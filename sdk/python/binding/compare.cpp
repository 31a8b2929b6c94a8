// Comparing and hashing.
#include "ferry/compare.hpp"

#include "module.hpp"

namespace ferry::python {
namespace {

nb::list differences(const Checkpoint& first, const Checkpoint& second, double atol, double rtol, bool ignore_dtypes,
                     nb::object progress) {
  const CompareOptions options{atol, rtol, ignore_dtypes, progress_of(std::move(progress))};
  nb::list all;
  for (const ferry_comparison& one : unlocked([&] { return compare(first, second, options); })) {
    if (one.matches == 0)
      all.append(nb::make_tuple(text_of(view(one.name)), one.differing_count, one.absolute_error, one.relative_error));
  }
  return all;
}

nb::tuple hashes_of(const Checkpoint& checkpoint, nb::object progress) {
  const Hashes hashes = unlocked([&, report = progress_of(std::move(progress))] { return hash(checkpoint, report); });
  return nb::make_tuple(hashes.checkpoint, hashes.tensors);
}

}  // namespace

void bind_compare(nb::module_& module) {
  module.def("compare", differences, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("hash", hashes_of, nb::arg(), nb::arg().none());
}

}  // namespace ferry::python
