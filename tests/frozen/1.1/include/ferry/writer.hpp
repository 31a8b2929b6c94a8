// Writing a checkpoint one tensor at a time in C++. writer.h has the rules.
//
//   ferry::Writer writer{context, "merged/", {.dtype = "bf16"}};
//   writer.append({.name = "w", .dtype = ferry::dtype::f32, .shape = shape}, std::as_bytes(std::span{values}));
//   writer.finish();
#pragma once

#include "ferry/load.hpp"
#include "ferry/writer.h"

namespace ferry {

/// Dropping it before `finish` publishes nothing.
class Writer {
 public:
  /// To a file or a folder; "-" is standard output.
  Writer(const Context& context, const std::string& path, const SaveOptions& options = {})
      : request_(std::make_unique<detail::CSaveOptions>(options)) {
    ferry_save_options described = request_->described;
    described.path = path.c_str();
    ferry_writer* made = nullptr;
    check(ferry_writer_create(context.handle(), &described, &made));
    owner_.reset(made);
  }

  ferry_writer* handle() const { return owner_.get(); }

  /// Its metadata, tree and companion files. It must be the first call.
  void inherit(const CheckpointView& checkpoint) { check(ferry_writer_inherit(handle(), checkpoint.handle())); }
  void set_metadata(std::string_view key, const Value& value) {
    check(ferry_writer_set_metadata(handle(), to_c(key), CValue{value}.get()));
  }
  void set_tree(const Value& tree) { check(ferry_writer_set_tree(handle(), CValue{tree}.get())); }

  void declare(const TensorInfo& tensor) {
    const ferry_tensor described = to_c(tensor);
    check(ferry_writer_declare(handle(), &described));
  }
  void append(const TensorInfo& tensor, std::span<const std::byte> data) {
    const ferry_tensor described = to_c(tensor);
    check(ferry_writer_append(handle(), &described, data.data(), data.size()));
  }
  /// Adds another name for a tensor.
  void tie(std::string_view name, std::string_view existing) {
    check(ferry_writer_tie(handle(), to_c(name), to_c(existing)));
  }

  /// Fills a declared tensor, or a box of it.
  void fill(std::string_view name, std::span<const std::byte> data, const Box& box = {}) {
    if (box.origin.size() != box.extent.size())
      throw Error(Errc::invalid_argument, concat("tensor ", quote(name), ": a box's origin and extent differ in rank"));
    check(ferry_writer_fill(handle(), to_c(name), axes_or_null(box.origin), axes_or_null(box.extent), box.extent.size(),
                            data.data(), data.size()));
  }

  ferry_save_result finish() {
    auto result = sized<ferry_save_result>();
    check(ferry_writer_finish(handle(), &result));
    request_->deliver_report();
    return result;
  }

 private:
  std::unique_ptr<detail::CSaveOptions> request_;
  std::unique_ptr<ferry_writer, void (*)(ferry_writer*)> owner_{nullptr, ferry_writer_release};
};

}  // namespace ferry
