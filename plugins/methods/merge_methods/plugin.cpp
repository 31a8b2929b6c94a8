// The merge methods of mergekit's recipes, and the add-difference of diffusion models.
#include "merged.hpp"

FERRY_PLUGIN(plugin) {
  ferry::merge::add_linear_methods(plugin);
  ferry::merge::add_spherical_methods(plugin);
  ferry::merge::add_sparse_methods(plugin);
  ferry::merge::add_selective_methods(plugin);
}
