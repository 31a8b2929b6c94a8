// The parts of tensorferry._native. They are thin and trust their caller, which is the package alone.
#pragma once

#include "conversions.hpp"

namespace ferry::python {

void bind_memory(nb::module_& module);
void bind_context(nb::module_& module);
void bind_checkpoint(nb::module_& module);
void bind_edits(nb::module_& module);
void bind_compare(nb::module_& module);
void bind_verify(nb::module_& module);
void bind_writer(nb::module_& module);
void bind_blocks(nb::module_& module);
void bind_ranks(nb::module_& module);

}  // namespace ferry::python
