// A checkpoint that a program holds: reading, building and saving it. checkpoint.h and save.h have the rules.
#pragma once

#include <map>

#include "ferry/checkpoint_view.hpp"
#include "ferry/options.hpp"
#include "ferry/task.hpp"
#include "ferry/verify.h"

namespace ferry {

/// A stored tensor that is part of a quantised weight. For a scale or the like, all members are empty.
struct QuantisedPart {
  std::string scheme;  ///< Such as "GPTQ".
  std::string name;    ///< This and the shape are those of the plain weight.
  Shape shape;
};

/// By the index of the stored tensor.
using QuantisedParts = std::map<std::size_t, QuantisedPart>;

class Checkpoint : public CheckpointView {
 public:
  explicit Checkpoint(ferry_checkpoint* handle)
      : CheckpointView(ferry_get_host(), handle), owner_(handle, ferry_checkpoint_release) {}

  ferry_checkpoint* handle() const { return owner_.get(); }
  std::string_view format() const { return ferry_checkpoint_format(handle()); }

  /// Such as "hf" or "megatron"; empty if nothing tells.
  std::string layout() const {
    std::string name;
    const auto take = [](void* user, ferry_str found) { detail::as<std::string>(user) = view(found); };
    check(ferry_detect_layout(handle(), take, &name));
    return name;
  }

  /// The subtrees that look like a model's weights, as values for OpenOptions::root.
  std::vector<std::string> likely_roots() const {
    std::vector<std::string> roots;
    const auto add = [](void* user, ferry_str root) { detail::as<decltype(roots)>(user).emplace_back(view(root)); };
    check(ferry_list_likely_roots(handle(), add, &roots));
    return roots;
  }

  /// Fails for weights that cannot be dequantised.
  QuantisedParts quantised_parts() const {
    QuantisedParts parts;
    const auto add = [](void* user, const ferry_quantised_part* part) {
      detail::as<QuantisedParts>(user)[part->tensor] = {
          std::string{view(part->scheme)}, std::string{view(part->name)}, {part->shape, part->shape + part->rank}};
    };
    check(ferry_list_quantised_parts(handle(), add, &parts));
    return parts;
  }

  /// Dense, row-major and verified. The buffer must have the tensor's byte_size.
  void read(std::size_t index, std::span<std::byte> buffer) const {
    check(ferry_read_tensor(handle(), index, buffer.data(), buffer.size()));
  }

  /// Restores a tensor to the location of its tag.
  Buffer load(std::size_t index) const {
    auto buffer = sized<ferry_buffer>();
    check(ferry_load_tensor(handle(), index, &buffer));
    return Buffer{buffer};
  }

  /// `data` is not copied: keep it unchanged while the checkpoint lives.
  void add_tensor(const TensorInfo& tensor, const void* data) {
    const ferry_tensor described = to_c(tensor);
    check(ferry_add_tensor(handle(), &described, data));
  }
  void set_metadata(std::string_view key, const Value& value) {
    check(ferry_set_metadata(handle(), to_c(key), CValue{value}.get()));
  }
  void set_tree(const Value& tree) { check(ferry_set_tree(handle(), CValue{tree}.get())); }

  /// Retags each tensor with what `map` returns for it.
  void map_locations(const std::function<std::string(const TensorInfo&)>& map) {
    struct State {
      decltype(map) map_tensor;
      std::string tag;
    } state{map, {}};
    const auto call = [](void* user, const ferry_tensor* tensor, ferry_str* tag) {
      auto& kept = detail::as<State>(user);
      return guard([&] { *tag = to_c(kept.tag = kept.map_tensor(from_c(*tensor))); });
    };
    check(ferry_map_locations(handle(), call, &state));
  }
  /// Retags the tensors whose tag is in the table. One with no tag counts as "cpu".
  void map_locations(const std::map<std::string, std::string>& table) {
    map_locations([&table](const TensorInfo& tensor) {
      const auto found = table.find(tensor.location.empty() ? "cpu" : std::string{tensor.location});
      return found == table.end() ? std::string{tensor.location} : found->second;
    });
  }
  /// Retags every tensor that has data.
  void map_locations(std::string_view place) {
    map_locations([place](const TensorInfo& tensor) { return std::string{tensor.has_data ? place : tensor.location}; });
  }

  /// To a file or a folder; "-" is standard output.
  ferry_save_result save(const std::string& path, const SaveOptions& options = {}) const {
    detail::CSaveOptions request{options};
    request.described.path = path.c_str();
    return save(request);
  }

  /// As `save`, but returns at once. The tensors' memory must stay as it is until the task has ended.
  Task start_save(const std::string& path, const SaveOptions& options = {}) const {
    const auto request = std::make_shared<detail::CSaveOptions>(options);
    request->described.path = path.c_str();
    ferry_task* task = nullptr;
    check(ferry_start_save(handle(), &request->described, &task));
    return {task, [request] { request->deliver_report(); }};
  }

  /// `write` gets the whole file, in order, once it is complete.
  ferry_save_result save_to_stream(std::function<void(std::span<const std::byte>)> write,
                                   const SaveOptions& options) const {
    const ferry_output_stream stream{
        sizeof(ferry_output_stream), &write, [](void* user, const void* data, std::size_t size) {
          return guard([&] { detail::as<decltype(write)>(user)({static_cast<const std::byte*>(data), size}); });
        }};
    detail::CSaveOptions request{options};
    request.described.stream = &stream;
    return save(request);
  }

  Buffer save_to_memory(const SaveOptions& options) const {
    auto buffer = sized<ferry_buffer>();
    detail::CSaveOptions request{options};
    request.described.memory = &buffer;
    save(request);
    return Buffer{buffer};
  }

  /// Appends a signature to each of its files, and returns their number. The signer's own certificate comes first.
  std::size_t sign(std::string_view private_key_pem, std::string_view certificates_pem,
                   const Settings& settings = {}) const {
    const std::vector<ferry_setting> described = detail::settings_to_c(settings);
    const ferry_sign_options options{sizeof options, to_c(private_key_pem), to_c(certificates_pem), described.data(),
                                     described.size()};
    std::size_t file_count = 0;
    check(ferry_sign(handle(), &options, &file_count));
    return file_count;
  }

 private:
  ferry_save_result save(const detail::CSaveOptions& request) const {
    auto result = sized<ferry_save_result>();
    check(ferry_save(handle(), &request.described, &result));
    request.deliver_report();
    return result;
  }

  std::unique_ptr<ferry_checkpoint, void (*)(ferry_checkpoint*)> owner_;
};

}  // namespace ferry
