// Loading boxes of tensors in C++. load.h has the rules.
//
//   ferry::read_boxes(checkpoint, {{.tensor = *checkpoint.find("w"), .box = {{0, 0}, {8, 4}}, .buffer = mine}});
#pragma once

#include "ferry/context.hpp"
#include "ferry/load.h"

namespace ferry {

/// Empty shapes mean the whole tensor.
struct Box {
  Shape origin = {};
  Shape extent = {};
};

struct Read {
  std::size_t tensor;
  Box box = {};
  std::span<std::byte> buffer = {};  ///< Empty leaves the choice to the LoadPlanner.
};

/// Takes part in a load, on the calling thread. `read` is an index into the reads.
class LoadPlanner {
 public:
  virtual ~LoadPlanner() = default;
  /// Host memory of that size, for a read without a buffer, when it is due.
  virtual void* choose(std::size_t read, std::uint64_t /*size*/) {
    throw Error(Errc::invalid_argument, concat("read ", read, " has no buffer"));
  }
  virtual void commit(std::size_t /*read*/, void* /*data*/) {}
  /// A value of the tree that holds no tensor.
  virtual void receive(std::string_view /*name*/, const Value& /*value*/) {}
};

struct ReadOptions {
  bool verify_boxes = false;  ///< Ignored: boxes are verified as whole tensors are.
  LoadPlanner* planner = nullptr;
  Progress on_progress = {};
};

enum class Mapping : std::uint32_t {
  as_opened = FERRY_MAP_AS_OPENED,
  off = FERRY_MAP_OFF,
  copy_on_write = FERRY_MAP_PRIVATE,
  shared = FERRY_MAP_SHARED,
};

struct LoadOptions {
  bool verify_boxes = false;  ///< Ignored, as above.
  Mapping mapping = Mapping::as_opened;
  std::string location = {};  ///< Empty goes by the tensor's tag.
  Progress on_progress = {};
};

namespace detail {

/// The C side cannot tell how long the arrays are.
inline void require_rank(const Box& box, const TensorInfo& tensor) {
  if (box.origin.size() == box.extent.size() && (box.extent.empty() || box.extent.size() == tensor.shape.size()))
    return;
  throw Error(Errc::invalid_argument,
              concat("tensor ", quote(tensor.name), ": a box of shape ", shape_text(box.extent), " at ",
                     shape_text(box.origin), " does not have the rank of ", shape_text(tensor.shape)));
}

inline std::vector<ferry_read> reads_to_c(const Checkpoint& checkpoint, const std::vector<Read>& reads) {
  std::vector<ferry_read> described;
  for (const Read& read : reads) {
    require_rank(read.box, checkpoint.tensor(read.tensor));
    described.push_back({read.tensor, axes_or_null(read.box.origin), axes_or_null(read.box.extent), read.buffer.data(),
                         read.buffer.size()});
  }
  return described;
}

inline ferry_load_options load_options_to_c(const LoadOptions& options) {
  return {sizeof(ferry_load_options),
          options.verify_boxes ? 1U : 0U,
          std::uint32_t(options.mapping),
          or_null(options.location),
          const_cast<Progress*>(&options.on_progress),
          options.on_progress ? call_progress : nullptr};
}

}  // namespace detail

inline void read_boxes(const Checkpoint& checkpoint, const std::vector<Read>& reads, ReadOptions options = {}) {
  auto described = sized<ferry_read_options>();
  described.verify_boxes = options.verify_boxes ? 1 : 0;
  described.user = &options;
  if (options.planner != nullptr) {
    described.choose = [](void* user, std::size_t read, std::uint64_t size, void** data) {
      return guard([&] { *data = detail::as<ReadOptions>(user).planner->choose(read, size); });
    };
    described.commit = [](void* user, std::size_t read, void* data) {
      return guard([&] { detail::as<ReadOptions>(user).planner->commit(read, data); });
    };
    described.receive = [](void* user, ferry_str name, const ferry_value* value) {
      return guard([&] { detail::as<ReadOptions>(user).planner->receive(view(name), from_c(*value)); });
    };
  }
  if (options.on_progress) {
    described.on_progress = [](void* user, std::uint64_t done, std::uint64_t total) {
      return detail::call_progress(&detail::as<ReadOptions>(user).on_progress, done, total);
    };
  }
  check(ferry_read_boxes(checkpoint.handle(), detail::reads_to_c(checkpoint, reads).data(), reads.size(), &described));
}

/// The plan as JSON: for each read, the stored pieces that it needs, with their files.
inline std::string describe_reads(const Checkpoint& checkpoint, const std::vector<Read>& reads) {
  auto json = sized<ferry_buffer>();
  check(ferry_describe_reads(checkpoint.handle(), detail::reads_to_c(checkpoint, reads).data(), reads.size(), &json));
  return std::string{Buffer{json}.text()};
}

/// Into a new buffer, a mapping or a location.
inline Buffer load_box(const Checkpoint& checkpoint, std::size_t tensor, const Box& box = {},
                       const LoadOptions& options = {}) {
  detail::require_rank(box, checkpoint.tensor(tensor));
  const ferry_load_options described = detail::load_options_to_c(options);
  auto buffer = sized<ferry_buffer>();
  check(ferry_load_box(checkpoint.handle(), tensor, axes_or_null(box.origin), axes_or_null(box.extent), &described,
                       &buffer));
  return Buffer{buffer};
}

/// In parallel. Tied tensors share their memory.
inline std::vector<Buffer> load_tensors(const Checkpoint& checkpoint, const std::vector<std::size_t>& tensors,
                                        const LoadOptions& options = {}) {
  const ferry_load_options described = detail::load_options_to_c(options);
  std::vector<ferry_buffer> filled(tensors.size(), sized<ferry_buffer>());
  std::vector<ferry_buffer*> places(filled.size());
  std::transform(filled.begin(), filled.end(), places.begin(), [](ferry_buffer& buffer) { return &buffer; });
  std::vector<Buffer> buffers;
  buffers.reserve(filled.size());
  check(ferry_load_tensors(checkpoint.handle(), tensors.data(), tensors.size(), &described, places.data()));
  for (const ferry_buffer& buffer : filled) buffers.emplace_back(buffer);
  return buffers;
}

/// Every tensor, in order.
inline std::vector<Buffer> load_all(const Checkpoint& checkpoint, const LoadOptions& options = {}) {
  std::vector<std::size_t> all(checkpoint.size());
  for (std::size_t index = 0; index < all.size(); ++index) all[index] = index;
  return load_tensors(checkpoint, all, options);
}

}  // namespace ferry
