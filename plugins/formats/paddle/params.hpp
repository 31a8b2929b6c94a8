// What paddle.save puts in a pickle.
#pragma once

#include "ferry/value.hpp"

namespace ferry::paddle {

inline constexpr const char* params_format = "pdparams";

/// In the flat form, maps each key that is a tensor to Paddle's internal name for it.
inline constexpr std::string_view name_table_key = "StructuredToParameterName@@";
/// Maps each key whose array was flattened and cut to its shape and the keys of its slices.
inline constexpr std::string_view slicing_key = "UnpackBigParamInfor@@";
inline constexpr std::string_view sliced_shape_key = "OriginShape";
inline constexpr std::string_view slices_key = "slices";

/// The entries of a dict or an OrderedDict; null for anything else.
inline Value* entries_of(Value& tree) {
  Value& dict = tree.is(Value::Kind::object) && tree.text == "collections.OrderedDict" ? tree.items[2] : tree;
  return dict.is(Value::Kind::dict) ? &dict : nullptr;
}

inline bool is_numpy(const Value& tensor) { return (tensor.bits & FERRY_ROLE_NUMPY) != 0; }

/// paddle.save can write safetensors under any name, and the length that starts one can look like a pickle's header.
inline bool starts_like_a_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 && (head.size() < 9 || head[8] != '{');
}

}  // namespace ferry::paddle
