#include "tensor_items.hpp"

#include "metadata.hpp"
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

pieces::Replica TensorItems::read(const Source& item) {
  const torch::Records records{item, catalog_};
  const pickle::Object root = parsed(records).root();
  std::uint32_t crc = 0;
  auto resolve = [&, storages = torch::Storages{records, catalog_}](pickle::Object id) mutable {
    torch::StoredTensor storage = storages(id);
    crc = records.entry("data/" + torch::StorageId{id}.key).crc;
    return storage;
  };
  auto tensor = torch::Rebuilder{std::move(resolve), catalog_}.find(root);
  if (!tensor || !tensor->source || !tensor->companions.empty())
    throw Error(Errc::unsupported, "its item is not a plain tensor with values",
                "load it in torch, and save its parts");
  return {tensor->dtype,
          in_elements(std::move(tensor->shape), tensor->dtype),
          tensor->source,
          tensor->byte_offset,
          std::move(tensor->strides),
          tensor->flags,
          crc};
}

}  // namespace ferry::dcp
