// The embedding API: tensors and boxes of them into memory.
#include "api/load_api.hpp"

#include "api/handles.hpp"
#include "api/requests.hpp"
#include "read/boxes.hpp"

using namespace ferry;
using namespace ferry::core;

namespace {

std::vector<BoxRead> reads_of(const Checkpoint& checkpoint, const ferry_read* reads, std::size_t count) {
  std::vector<BoxRead> all;
  for (const ferry_read& read : items_of(reads, count, "reads")) {
    const Tensor& tensor = checkpoint.tensor(read.tensor);
    all.push_back({&tensor,
                   box_of(tensor, read.origin, read.extent),
                   {static_cast<std::byte*>(read.data), read.data == nullptr ? 0 : read.size}});
  }
  return all;
}

ReadHooks hooks_of(const ferry_read_options& options) {
  ReadHooks hooks;
  if (options.choose != nullptr) {
    hooks.choose = [options](std::size_t read, std::uint64_t size) {
      void* data = nullptr;
      check(options.choose(options.user, read, size, &data));
      return data;
    };
  }
  if (options.commit != nullptr)
    hooks.commit = [options](std::size_t read, void* data) { check(options.commit(options.user, read, data)); };
  return hooks;
}

}  // namespace

Restoring ferry::core::restoring_of(const ferry_load_options* options) {
  if (options == nullptr) return {};
  const ferry_load_options given = read_sized(options, "options");
  constexpr std::array<std::optional<Mapping>, 4> mappings{std::nullopt, Mapping::off, Mapping::copy_on_write,
                                                           Mapping::shared};
  if (given.mapping >= mappings.size())
    throw Error(Errc::invalid_argument, concat("there is no mapping ", given.mapping));
  return {mappings.at(given.mapping), view(given.location), report_to(given.on_progress, given.user)};
}

ferry_error* ferry_read_boxes(const ferry_checkpoint* handle, const ferry_read* reads, size_t count,
                              const ferry_read_options* options) {
  return guard([&] {
    const auto& checkpoint = behind<const Checkpoint>(handle);
    const ferry_read_options given = options == nullptr ? ferry_read_options{} : read_sized(options, "options");
    if (given.receive != nullptr) {
      for_each_plain_value(checkpoint.tree(), [&](const std::string& name, const Value& value) {
        check(given.receive(given.user, to_c(name), CValue{value}.get()));
      });
    }
    Workers workers{checkpoint.context().budget, report_to(given.on_progress, given.user)};
    read_boxes(checkpoint, reads_of(checkpoint, reads, count), workers, hooks_of(given));
  });
}

ferry_error* ferry_read_tensor(const ferry_checkpoint* checkpoint, size_t index, void* buffer, uint64_t size) {
  const ferry_read read{index, nullptr, nullptr, buffer, size};
  return ferry_read_boxes(checkpoint, &read, 1, nullptr);
}

ferry_error* ferry_describe_reads(const ferry_checkpoint* handle, const ferry_read* reads, size_t count,
                                  ferry_buffer* json) {
  return guard([&] {
    shared_size(json, sizeof(ferry_buffer), "json");
    write_sized(json, make_buffer(describe_reads(reads_of(behind<const Checkpoint>(handle), reads, count))), "json");
  });
}

ferry_error* ferry_load_box(const ferry_checkpoint* handle, size_t index, const uint64_t* origin,
                            const uint64_t* extent, const ferry_load_options* options, ferry_buffer* buffer) {
  return guard([&] {
    const auto& checkpoint = behind<const Checkpoint>(handle);
    const Tensor& tensor = checkpoint.tensor(index);
    shared_size(buffer, sizeof(ferry_buffer), "buffer");
    write_sized(buffer, load_box(checkpoint, tensor, box_of(tensor, origin, extent), restoring_of(options)), "buffer");
  });
}

ferry_error* ferry_load_tensor(const ferry_checkpoint* checkpoint, size_t index, ferry_buffer* buffer) {
  return ferry_load_box(checkpoint, index, nullptr, nullptr, nullptr, buffer);
}

ferry_error* ferry_load_tensors(const ferry_checkpoint* handle, const size_t* tensors, size_t count,
                                const ferry_load_options* options, ferry_buffer* const* buffers) {
  return guard([&] {
    std::vector<std::size_t> indices;
    for (std::size_t at = 0; at < count; ++at) {
      shared_size((&required(buffers, "buffers"))[at], sizeof(ferry_buffer), "a buffer");
      indices.push_back(tensors == nullptr ? at : tensors[at]);
    }
    const std::vector<ferry_buffer> loaded =
        load_tensors(behind<const Checkpoint>(handle), indices, restoring_of(options));
    for (std::size_t at = 0; at < count; ++at) write_sized(buffers[at], loaded[at], "a buffer");
  });
}
