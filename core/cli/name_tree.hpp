// Tensor names nested at their dots, with numbered siblings of the same build folded into one.
#pragma once

#include "common/json_writer.hpp"
#include "ferry/checkpoint_view.hpp"

namespace ferry::cli {

void print_name_tree(const CheckpointView& checkpoint);
/// An array of the top nodes.
void write_name_tree(JsonWriter& json, const CheckpointView& checkpoint);

}  // namespace ferry::cli
