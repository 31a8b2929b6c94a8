#pragma once

#include "ferry/interfaces.hpp"
#include "flatten.hpp"
#include "zip/builder.hpp"

namespace ferry::dcp {

class Writer : public TensorWriter {
 public:
  void lay_out(Layout& layout) override;
  void finish(Layout& layout) override;

 protected:
  /// Writes the data files and the metadata. Several leaves may have one tensor as their value.
  void write(Layout& layout, const std::vector<Leaf>& leaves);
  /// Appends a torch.save archive of that pickle and the boxes that are its storages.
  Place append_item(const Layout& layout, Output file, const std::string& pickle, std::span<const Piece> storages);

 private:
  zip::Series archives_;
};

}  // namespace ferry::dcp
