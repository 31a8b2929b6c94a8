// One array in a file, as numpy.save writes.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::numpy {

class NpyLoader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
  void scan(const Input& input, Catalog& catalog) const override;
};

class NpyWriter final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
};

}  // namespace ferry::numpy
