#pragma once

#include "ferry/interfaces.hpp"
#include "metadata.hpp"
#include "zip/builder.hpp"

namespace ferry::dcp {

class Writer final : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
  void finish(Layout& layout) override;

 private:
  /// Appends a torch.save archive of that pickle and the boxes that are its storages.
  Place append_item(const Layout& layout, Output file, const std::string& pickle, std::span<const Piece> storages);

  zip::Series archives_;
};

}  // namespace ferry::dcp
