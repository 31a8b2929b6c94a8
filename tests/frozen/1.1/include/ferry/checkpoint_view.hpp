// Looking at a checkpoint that the core holds.
#pragma once

#include "ferry/dtype.hpp"
#include "ferry/source.hpp"
#include "ferry/value.hpp"

namespace ferry {

/// Its views are valid while the checkpoint lives.
struct TensorInfo {
  std::string_view name;
  Dtype dtype;
  ShapeView shape;
  std::string_view location = {};  ///< Where it lived when saved; empty when not recorded.
  bool has_data = true;
  // The core fills in the rest.
  std::uint64_t byte_size = 0;
  std::optional<std::size_t> tied_to = {};  ///< The earlier tensor of which this is another name.
  std::size_t chunk_count = 0;
  bool is_cast = false;             ///< It is stored in another dtype, so it shows no chunks.
  bool is_computed = false;         ///< A plugin works its values out from other bytes.
  std::string_view made_from = {};  ///< What that plugin says of it, such as "GPTQ"; may be empty.
};

inline TensorInfo from_c(const ferry_tensor& tensor) {
  return {view(tensor.name),
          from_c(tensor.dtype),
          {tensor.shape, tensor.rank},
          view(tensor.location),
          (tensor.flags & FERRY_TENSOR_NO_DATA) == 0,
          tensor.byte_size,
          tensor.tied_to == FERRY_NO_TENSOR ? std::nullopt : std::optional{tensor.tied_to},
          tensor.chunk_count,
          (tensor.flags & FERRY_TENSOR_CAST) != 0,
          (tensor.flags & FERRY_TENSOR_COMPUTED) != 0,
          view(tensor.made_from)};
}

inline ferry_tensor to_c(const TensorInfo& tensor) {
  return {sizeof(ferry_tensor),
          tensor.has_data ? 0U : unsigned{FERRY_TENSOR_NO_DATA},
          to_c(tensor.name),
          to_c(tensor.dtype),
          tensor.shape.size(),
          tensor.shape.data(),
          to_c(tensor.location),
          tensor.byte_size,
          tensor.tied_to.value_or(FERRY_NO_TENSOR),
          tensor.chunk_count,
          to_c(tensor.made_from)};
}

/// One box of a tensor and where its bytes are. Empty views mean the whole tensor, row-major.
struct Chunk {
  Source source;
  std::uint64_t byte_offset = 0;
  ShapeView strides = {};  ///< In blocks, which run along the last axis.
  ShapeView origin = {};
  ShapeView extent = {};
  std::uint32_t flags = 0;  ///< FERRY_CHUNK_*
};

inline ferry_chunk to_c(const Chunk& chunk) {
  return {sizeof(ferry_chunk),         chunk.flags,           axes_or_null(chunk.origin), axes_or_null(chunk.extent),
          axes_or_null(chunk.strides), chunk.source.handle(), chunk.byte_offset};
}

class CheckpointView {
 public:
  CheckpointView(const ferry_host* host, const ferry_checkpoint* handle) : host_(host), handle_(handle) {}

  const ferry_checkpoint* handle() const { return handle_; }
  std::size_t size() const { return host_->tensor_count(handle_); }

  std::optional<std::size_t> find(std::string_view name) const {
    const std::size_t index = host_->find_tensor(handle_, to_c(name));
    return index == FERRY_NO_TENSOR ? std::nullopt : std::optional{index};
  }

  TensorInfo tensor(std::size_t index) const {
    auto tensor = sized<ferry_tensor>();
    check(host_->get_tensor(handle_, index, &tensor));
    return from_c(tensor);
  }

  Chunk chunk(std::size_t tensor_index, std::size_t index) const {
    auto chunk = sized<ferry_chunk>();
    check(host_->get_chunk(handle_, tensor_index, index, &chunk));
    const std::size_t rank = tensor(tensor_index).shape.size();
    const auto axes = [rank](const std::uint64_t* values) { return ShapeView{values, values == nullptr ? 0 : rank}; };
    return {{host_, chunk.source}, chunk.byte_offset,  axes(chunk.strides),
            axes(chunk.origin),    axes(chunk.extent), chunk.flags};
  }

  /// The tensor's values as dense, row-major, little-endian bytes.
  Source tensor_source(std::size_t index) const {
    const ferry_source* source = nullptr;
    check(host_->get_tensor_source(handle_, index, &source));
    return {host_, source};
  }

  /// A float tensor's dense values and their type: the one asked for, or else the one that they are stored in.
  /// A cast that is pending is skipped, so nothing is rounded twice.
  std::pair<Source, Dtype> float_source(std::size_t index, const Dtype& wanted = {}) const {
    ferry_dtype type = to_c(wanted);
    const ferry_source* source = nullptr;
    check(host_->get_float_source(handle_, index, &type, &source));
    return {{host_, source}, from_c(type)};
  }

  /// A file such as "config.json" in the model folder that it was read from.
  std::optional<Source> companion(std::string_view name) const {
    const ferry_source* source = nullptr;
    check(host_->open_companion(handle_, to_c(name), &source));
    return source == nullptr ? std::nullopt : std::optional{Source{host_, source}};
  }

  /// The sorted names of all files under that folder, as "sub/name".
  std::vector<std::string> companions() const {
    std::vector<std::string> names;
    const auto add = [](void* user, ferry_str name) { static_cast<decltype(names)*>(user)->emplace_back(view(name)); };
    check(host_->list_companions(handle_, add, &names));
    return names;
  }

  /// That folder's own name; empty if there is none.
  std::string_view folder_name() const { return view(host_->folder_name(handle_)); }

  /// A copy, as a dict with string keys.
  Value metadata() const { return copy_of(host_->get_metadata); }
  /// A copy; null if the checkpoint is only its named tensors.
  Value tree() const { return copy_of(host_->get_tree); }

 private:
  Value copy_of(decltype(ferry_host::get_tree) get) const {
    const ferry_value* value = nullptr;
    check(get(handle_, &value));
    return from_c(*value);
  }

  const ferry_host* host_;
  const ferry_checkpoint* handle_;
};

/// Whether two tensors have one dtype, shape and bytes. It reads them unless they are tied.
inline bool is_same_tensor(const CheckpointView& one, std::size_t index, const CheckpointView& other,
                           std::size_t other_index) {
  const TensorInfo first = one.tensor(index);
  const TensorInfo second = other.tensor(other_index);
  if (first.dtype != second.dtype ||
      !std::equal(first.shape.begin(), first.shape.end(), second.shape.begin(), second.shape.end()))
    return false;
  if (!first.has_data || !second.has_data) return first.has_data == second.has_data;
  const bool is_tied =
      one.handle() == other.handle() && first.tied_to.value_or(index) == second.tied_to.value_or(other_index);
  return is_tied || has_same_bytes(one.tensor_source(index), other.tensor_source(other_index));
}

}  // namespace ferry
