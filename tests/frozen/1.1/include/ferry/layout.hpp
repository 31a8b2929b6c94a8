// Describing output files to the core.
#pragma once

#include "ferry/checkpoint_view.hpp"
#include "ferry/plugin.h"
#include "ferry/session.hpp"

namespace ferry {

/// How a tensor is to be stored.
struct Storing {
  const char* checksum = nullptr;                ///< An algorithm to run over the stored bytes.
  std::span<const ferry_codec_step> steps = {};  ///< Codecs, applied in order.
  double max_ratio = 0;                          ///< Store it plain if encoded / plain size is above this.
  ShapeView origin = {};                         ///< With `extent`, stores only that box of the tensor.
  ShapeView extent = {};
};

/// A box of a tensor in one part of a plan.
struct Piece {
  std::size_t tensor;
  ShapeView origin;
  ShapeView extent;
};

/// Where and how a tensor was stored.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool encoded = false;
  std::string_view checksum;
};

/// One file, described from its first byte to its last. Valid from lay_out to the end of finish.
class Output {
 public:
  Output() = default;
  Output(const ferry_host* host, ferry_output* handle) : host_(host), handle_(handle) {}

  std::uint64_t size() const {
    std::uint64_t size = 0;
    check(host_->output_size(handle_, &size));
    return size;
  }

  void append(std::string_view bytes) { check(host_->append_bytes(handle_, bytes.data(), bytes.size())); }
  void append_zeros(std::uint64_t count) { check(host_->append_bytes(handle_, nullptr, count)); }

  /// In lay_out only: appends a copy of all of a source, such as a companion.
  void append_source(const Source& source) { check(host_->append_source(handle_, source.handle())); }

  /// In lay_out only. Returns an index for `extent`; they count from 0.
  std::size_t append_tensor(std::size_t tensor, const Storing& how = {}) {
    const ferry_storing storing{sizeof(ferry_storing),   how.checksum,  how.steps.data(),
                                how.steps.size(),        how.max_ratio, axes_or_null(how.origin),
                                axes_or_null(how.extent)};
    std::size_t extent = 0;
    check(host_->append_tensor(handle_, tensor, &storing, &extent));
    return extent;
  }

  // The rest is for finish only.

  Extent extent(std::size_t index) const {
    auto extent = sized<ferry_extent>();
    check(host_->get_extent(handle_, index, &extent));
    return {extent.offset, extent.size, extent.encoded != 0, view(extent.checksum)};
  }

  void patch(std::uint64_t offset, std::string_view bytes) {
    check(host_->patch(handle_, offset, bytes.data(), bytes.size()));
  }

  std::string digest(const char* algorithm, std::uint64_t offset, std::uint64_t size) {
    ferry_str digest{};
    check(host_->digest_range(handle_, algorithm, offset, size, &digest));
    return std::string{view(digest)};
  }

 private:
  const ferry_host* host_ = nullptr;
  ferry_output* handle_ = nullptr;
};

class Layout : public Session {
 public:
  explicit Layout(const ferry_save_call& call) : Session(call.host, call.session), call_(call) {}

  /// Already reduced to what the format's traits say it holds.
  CheckpointView checkpoint() const { return {host(), call_.checkpoint}; }
  /// Of the file asked for; empty when a folder was.
  std::string_view name() const { return view(call_.name); }

  /// Of the plan; 0 for a file that no container asked for.
  std::size_t part_count() const { return call_.part_count; }
  /// Which of them this file is.
  std::size_t part_index() const { return call_.part_index; }
  /// What all of them hold together; else the same as `checkpoint`.
  CheckpointView whole() const { return {host(), call_.whole}; }

  /// The file asked for.
  Output create_file() { return create_file(name()); }
  /// Files become visible in the order of their creation.
  Output create_file(std::string_view file_name) {
    ferry_output* output = nullptr;
    check(host()->create_file(call_.layout, to_c(file_name), &output));
    return {host(), output};
  }

  // The rest is for containers.

  /// The format that the user chose for the parts, or empty.
  std::string_view part_format() const { return view(call_.part_format); }
  /// The first part that has a box of it.
  std::size_t part_of(std::size_t tensor) const { return call_.part_of[tensor]; }
  /// The file name that the planner asked for, or empty.
  std::string_view part_name(std::size_t part) const { return view(described(part).name); }

  std::vector<Piece> pieces(std::size_t part) const {
    std::vector<Piece> all(described(part).piece_count);
    for (std::size_t index = 0; index < all.size(); ++index) {
      auto piece = sized<ferry_piece>();
      check(host()->get_piece(call_.layout, part, index, &piece));
      const std::size_t rank = checkpoint().tensor(piece.tensor).shape.size();
      all[index] = {piece.tensor, {piece.origin, rank}, {piece.extent, rank}};
    }
    return all;
  }

  /// That format sees each box as a whole tensor.
  void write_part(std::size_t part, const char* format, std::string_view file_name,
                  const Value& more_metadata = Value::dict()) {
    check(host()->write_part(call_.layout, part, format, to_c(file_name), CValue{more_metadata}.get()));
  }

  /// In place of the plan: has the tensors under a dotted path written as a checkpoint of their own, without that path.
  /// They are planned anew, and this container is called for `file_name`.
  void write_subtree(std::string_view root, std::string_view file_name, const Value& metadata) {
    check(host()->write_subtree(call_.layout, to_c(root), to_c(file_name), CValue{metadata}.get()));
  }

  /// Has no tensors. If a folder was asked for, its companions are the files there now, listed one level down.
  CheckpointView destination() const { return {host(), call_.destination}; }

  /// The checkpoint that opens by this file name, if the destination has one, is being replaced. With `*`, the
  /// name is a pattern for the files of one.
  void supersede(std::string_view file_name) { check(host()->supersede(call_.layout, to_c(file_name))); }

 private:
  ferry_part described(std::size_t index) const {
    auto part = sized<ferry_part>();
    check(host()->get_part(call_.layout, index, &part));
    return part;
  }

  const ferry_save_call& call_;
};

}  // namespace ferry
