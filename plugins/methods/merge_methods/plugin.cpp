// The merge methods of mergekit's recipes, and the add-difference of diffusion models.
#include "merged.hpp"

FERRY_PLUGIN(plugin) {
  ferry::methods::add_linear_methods(plugin);
  ferry::methods::add_spherical_methods(plugin);
  ferry::methods::add_sparse_methods(plugin);
  ferry::methods::add_selective_methods(plugin);
}
