// Small checkpoints, made in memory.
#pragma once

#include <deque>

#include "support/library.hpp"

namespace ferry::test {

/// Keeps the bytes of its tensors, so it must outlive what is edited from it.
class Made : public Checkpoint {
 public:
  explicit Made(const Context& context) : Checkpoint(context.create()) {}

  /// With zeros, unless bytes are given.
  Made& add(const std::string& name, const Dtype& type, const Shape& shape, const std::string& bytes = {}) {
    bytes_.push_back(bytes.empty() ? std::string(byte_size(type, shape), '\0') : bytes);
    add_tensor({name, type, shape}, bytes_.back().data());
    return *this;
  }
  Made& add(const std::string& name, const std::vector<float>& values) {
    return add(name, dtype::f32, {values.size()}, bytes_of(values));
  }
  /// Another name for the last one.
  Made& tie(const std::string& name) {
    TensorInfo last = tensor(size() - 1);
    last.name = name;
    add_tensor(last, bytes_.back().data());
    return *this;
  }

 private:
  std::deque<std::string> bytes_;
};

/// "w:BF16 ids:I64"
inline std::string dtypes_of(const Checkpoint& checkpoint) {
  std::string text;
  for (std::size_t index = 0; index < checkpoint.size(); ++index)
    text += concat(index == 0 ? "" : " ", checkpoint.tensor(index).name, ':', checkpoint.tensor(index).dtype.name);
  return text;
}

}  // namespace ferry::test
