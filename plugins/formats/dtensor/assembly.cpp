#include "assembly.hpp"

#include "pieces/proportion.hpp"

namespace ferry::dtensor {
namespace {

using torch::StoredTensor;
using Kind = Distribution::Kind;

constexpr std::string_view mixed_hint = "the files may come from different saves; take them all from one";

/// "F32 [5, 3] as (Shard(0) over 2, Replicate over 2)"
std::string describe(const Distribution& distribution) {
  std::string how = distribution.kind == Kind::sharded_tensor ? "a ShardedTensor" : "";
  for (const Placement& placement : distribution.placements) {
    const std::string strides = placement.split_factor == 1 ? "" : concat(", split_factor=", placement.split_factor);
    how +=
        concat(how.empty() ? "" : ", ", placement.axis ? concat("Shard(", *placement.axis, strides, ')') : "Replicate",
               " over ", placement.rank_count);
  }
  return concat(distribution.dtype.name, ' ', shape_text(distribution.whole), how.empty() ? "" : " as " + how);
}

/// Of a DTensor, the box around it.
std::string region_of(const Distribution& distribution, const Local& local) {
  if (distribution.kind != Kind::dtensor) return region_text(local.position, local.tensor.shape);
  Shape origin;
  Shape extent;
  for (const Spans& spans :
       spans_at(local.position, distribution.whole, distribution.placements, Striding::as_listed)) {
    origin.push_back(spans.empty() ? 0 : spans.front().start);
    extent.push_back(spans.empty() ? 0 : spans.back().start + spans.back().size - origin.back());
  }
  return region_text(origin, extent);
}

std::string place_of(const Distribution& distribution, const Local& local) {
  return concat(region_of(distribution, local), " in ", quote(local.tensor.source.file_name()));
}

bool have_equal_bytes(const StoredTensor& one, const StoredTensor& other, std::uint64_t size) {
  constexpr std::uint64_t block = 256 << 10;
  for (std::uint64_t at = 0; at < size; at += block) {
    const std::uint64_t count = std::min(block, size - at);
    if (one.source.read(one.byte_offset + at, count) != other.source.read(other.byte_offset + at, count)) return false;
  }
  return true;
}

/// The zips' checksums nearly always settle it. Views with gaps, or in different orders, are taken to be equal.
bool are_known_to_differ(const Local& left, const Local& right) {
  const StoredTensor& one = left.tensor;
  const StoredTensor& other = right.tensor;
  if (one.shape != other.shape) return true;
  if (!one.source || !other.source || one.strides != other.strides || one.flags != other.flags) return false;
  if (left.storage_crc != 0 && left.storage_crc == right.storage_crc && one.byte_offset == other.byte_offset)
    return false;
  const std::uint64_t count = element_count(one.shape);
  if (!one.strides.empty() && strided_span(one.shape, one.strides) != count) return false;
  return !have_equal_bytes(one, other, count * one.dtype.block_bytes);
}

/// Calls `visit(origin, extent, offset)` for each box, where `offset` counts the local tensor's elements.
template <class Visit>
void for_each_box(const std::vector<Spans>& spans, ShapeView strides, Shape& origin, Shape& extent,
                  std::uint64_t offset, const Visit& visit) {
  const std::size_t axis = origin.size();
  if (axis == spans.size()) return visit(origin, extent, offset);
  for (const Span& span : spans[axis]) {
    origin.push_back(span.start);
    extent.push_back(span.size);
    for_each_box(spans, strides, origin, extent, offset, visit);
    origin.pop_back();
    extent.pop_back();
    offset += span.size * strides[axis];
  }
}

}  // namespace

void Assembly::add(RankFile file) {
  file_bytes_ += file.source.size();
  if (!tree_) {
    tree_ = std::move(file.tree);
  } else if (file.tree != *tree_) {
    catalog_.warn("the ranks differ in their nesting or in values that are no tensors; kept the first rank's");
  }
  for (RankTensor& held : file.tensors) {
    auto found = by_name_.find(held.name);
    if (found == by_name_.end()) {
      catalog_.check_limit(Limit::tensors, tensors_.size() + 1, "the number of tensors");
      tensors_.push_back({held.name, held.distribution, file.source});
      found = by_name_.emplace(tensors_.back().name, &tensors_.back()).first;
    } else if (found->second->last_file.handle() == file.source.handle()) {
      malformed("names clash: ", quote(file.source.file_name()), " has two tensors called ", quote(held.name));
    }
    found->second->last_file = file.source;
    within_tensor(held.name, [&] { add(*found->second, held, file.source); });
  }
}

void Assembly::add(Tensor& tensor, RankTensor& held, const Source& file) {
  const Distribution& distribution = tensor.distribution;
  if (held.distribution != distribution) {
    throw Error(Errc::malformed,
                concat("it is ", describe(held.distribution), " in ", quote(file.file_name()), ", but ",
                       describe(distribution), " in ", quote(tensor.first_file.file_name())),
                std::string{mixed_hint});
  }
  std::uint64_t boxes = 1;
  for (const Placement& placement : distribution.placements) boxes = checked_mul(boxes, placement.split_factor);
  for (Local& local : held.locals) {
    catalog_.check_limit(Limit::objects, box_count_ = checked_add(box_count_, boxes), "the number of pieces");
    pieces::check_piece_count(box_count_, file_bytes_, catalog_);
    if (local.tensor.dtype != distribution.dtype)
      malformed(place_of(distribution, local), " is ", local.tensor.dtype.name, ", not ", distribution.dtype.name);
    const auto first = tensor.by_position.find(local.position);
    if (first == tensor.by_position.end()) {
      tensor.by_position.emplace(local.position, std::move(local));
    } else if (!tensor.differing_file && are_known_to_differ(first->second, local)) {
      tensor.differing_file = file;
      if (distribution.kind == Kind::plain) continue;
      throw Error(Errc::malformed,
                  concat(place_of(distribution, local), " differs from its replica in ",
                         quote(first->second.tensor.source.file_name())),
                  concat(mixed_hint, ". Else the ranks divide it in a way that its placements do not record"));
    }
  }
}

/// Running statistics may differ by rank. But where no tensor has a placement, those that differ are likelier pieces.
void Assembly::report_differing_plain_tensors() const {
  const bool are_all_plain = std::all_of(tensors_.begin(), tensors_.end(),
                                         [](const Tensor& tensor) { return tensor.distribution.kind == Kind::plain; });
  std::vector<std::string_view> names;
  for (const Tensor& tensor : tensors_) {
    if (!tensor.differing_file) continue;
    names.push_back(tensor.name);
    if (!are_all_plain) continue;
    throw Error(Errc::unsupported,
                concat("tensor ", quote(tensor.name), " differs between ", quote(tensor.first_file.file_name()),
                       " and ", quote(tensor.differing_file->file_name()), ", and no placement says how to join them"),
                "to take one rank's tensors as they are, name its file and pass --from torch-zip");
  }
  if (!names.empty())
    catalog_.warn("tensors without a placement differ between the ranks; kept the first rank's: " + quote_some(names));
}

void Assembly::add_dtensor_chunks(const Tensor& tensor, std::size_t index) {
  const Distribution& distribution = tensor.distribution;
  const auto spans_of = [&](const Local& local, Striding striding) {
    return spans_at(local.position, distribution.whole, distribution.placements, striding);
  };
  const auto find_misfit = [&](Striding striding) {
    return std::find_if(tensor.by_position.begin(), tensor.by_position.end(), [&](const auto& entry) {
      const Shape shape = local_shape(spans_of(entry.second, striding));
      // An empty piece may have any shape.
      return shape != entry.second.tensor.shape && element_count(shape) + element_count(entry.second.tensor.shape) != 0;
    });
  };
  const auto misfit = find_misfit(Striding::as_listed);
  const Striding striding = misfit == tensor.by_position.end() ? Striding::as_listed : Striding::as_order;
  if (striding == Striding::as_order && find_misfit(striding) != tensor.by_position.end()) {
    malformed("tensor ", quote(tensor.name), ", ", describe(distribution), ": ", place_of(distribution, misfit->second),
              " is stored with the shape ", shape_text(misfit->second.tensor.shape));
  }
  for (const auto& entry : tensor.by_position) {
    const StoredTensor& local = entry.second.tensor;
    if (element_count(local.shape) == 0) continue;
    const Shape strides = local.strides.empty() ? dense_strides(local.shape) : local.strides;
    const auto add_box = [&](ShapeView origin, ShapeView extent, std::uint64_t offset) {
      catalog_.add_chunk(index, {local.source, local.byte_offset + offset * local.dtype.block_bytes, strides, origin,
                                 extent, local.flags});
    };
    Shape origin;
    Shape extent;
    for_each_box(spans_of(entry.second, striding), strides, origin, extent, 0, add_box);
  }
}

void Assembly::add_to_catalog(const Tensor& tensor) {
  const Distribution& distribution = tensor.distribution;
  if (distribution.kind == Kind::plain) {
    StoredTensor first = tensor.by_position.begin()->second.tensor;
    if (first.source) first.location.clear();
    return first.add_to(catalog_, tensor.name);
  }
  const std::size_t index = catalog_.add_tensor({tensor.name, distribution.dtype, distribution.whole});
  if (distribution.kind == Kind::dtensor) return add_dtensor_chunks(tensor, index);
  for (const auto& entry : tensor.by_position) {
    const StoredTensor& shard = entry.second.tensor;
    within([&] { return "for " + place_of(distribution, entry.second); },
           [&] {
             catalog_.add_chunk(
                 index, {shard.source, shard.byte_offset, shard.strides, entry.first, shard.shape, shard.flags});
           });
  }
}

void Assembly::finish() {
  report_differing_plain_tensors();
  by_name_.clear();
  for (; !tensors_.empty(); tensors_.pop_front()) add_to_catalog(tensors_.front());
  if (tree_) catalog_.set_tree(*tree_);
}

}  // namespace ferry::dtensor
