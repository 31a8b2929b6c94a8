#include "ferry/plugin.hpp"

#include "npy.hpp"
#include "npz.hpp"

FERRY_PLUGIN(plugin) {
  using namespace ferry::numpy;
  plugin.add_format<NpyLoader, NpyWriter>({.name = "npy", .summary = "One NumPy array", .priority = 170},
                                          {.suffixes = ".npy"});
  plugin.add_format<NpzLoader, NpzWriter>({.name = "npz", .summary = "A zip archive of NumPy arrays", .priority = 170},
                                          {.suffixes = ".npz"});
}
