// A zip archive of .npy files, as numpy.savez writes.
#pragma once

#include "ferry/interfaces.hpp"
#include "zip/builder.hpp"

namespace ferry::numpy {

class NpzLoader final : public TensorLoader {
 public:
  Match probe(const Input& input) const override;
  void load(const Input& input, Catalog& catalog) const override;
  void scan(const Input& input, Catalog& catalog) const override;
};

class NpzWriter final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
  void finish(Layout& layout) override;

 private:
  std::optional<zip::Builder> archive_;
};

}  // namespace ferry::numpy
