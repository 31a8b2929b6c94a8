#pragma once

#include "ferry/interfaces.hpp"
#include "zip/builder.hpp"

namespace ferry::torch_zip {

class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
  void finish(Layout& /*layout*/) override { archive_->finish(); }

 private:
  std::unique_ptr<zip::Builder> archive_;
};

}  // namespace ferry::torch_zip
