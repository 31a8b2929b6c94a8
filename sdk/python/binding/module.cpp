#include "module.hpp"

NB_MODULE(_native, module) {
  using namespace ferry::python;
  // Python's collector cannot see a policy or a location that a context holds, so a cycle through one stays.
  nb::set_leak_warnings(false);
  translate_errors();
  module.attr("version") = ferry_version();
  bind_memory(module);
  bind_checkpoint(module);
  bind_context(module);
  bind_edits(module);
  bind_compare(module);
  bind_verify(module);
  bind_writer(module);
  bind_blocks(module);
  bind_ranks(module);
}
