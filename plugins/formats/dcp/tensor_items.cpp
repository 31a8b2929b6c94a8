#include "tensor_items.hpp"

#include "torch/rebuild.hpp"

namespace ferry::dcp {
namespace {

// A tensor's pickle takes some 150 bytes.
constexpr std::uint64_t longest_pickle = 64 << 10;
constexpr std::size_t most_pickles = 256;

}  // namespace

const pickle::Pickle& TensorItems::parsed(const torch::Records& records) {
  if (const std::uint64_t size = records.entry(torch::main_record).size; size > longest_pickle)
    malformed("its pickle has ", size, " bytes, too many for one tensor");
  std::string bytes = records.read(torch::main_record);
  if (const auto known = pickles_.find(bytes); known != pickles_.end()) return known->second;
  if (pickles_.size() == most_pickles) pickles_.clear();
  return pickles_.emplace(std::move(bytes), records.read_pickle()).first->second;
}

torch::StoredTensor TensorItems::read(const Source& item) {
  const torch::Records records{item, catalog_};
  const pickle::Object root = parsed(records).root();
  auto tensor = torch::Rebuilder{torch::Storages{records, catalog_}, catalog_}.find(root);
  if (!tensor || !tensor->source || !tensor->companions.empty())
    throw Error(Errc::unsupported, "its item is not a plain tensor with values",
                "load it in torch, and save its parts");
  return std::move(*tensor);
}

}  // namespace ferry::dcp
