#include "assembly.hpp"

#include "ferry/tree.hpp"
#include "ferry/value_limit.hpp"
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

pieces::Replica replica_of(const Local& local) {
  const StoredTensor& stored = local.tensor;
  Shape shape = stored.shape;
  if (!shape.empty()) shape.back() = checked_mul(shape.back(), stored.dtype.block_elements);
  return {stored.dtype,   std::move(shape), stored.source,    stored.byte_offset,
          stored.strides, stored.flags,     local.storage_crc};
}

bool have_equal_values(const Local& one, const Local& other, Catalog& catalog) {
  const auto are_equal = [&catalog](const StoredTensor& left, const StoredTensor& right) {
    return pieces::are_equal(replica_of({{}, left}), replica_of({{}, right}), catalog);
  };
  const std::vector<StoredTensor>& scales = one.tensor.companions;
  const std::vector<StoredTensor>& other_scales = other.tensor.companions;
  return pieces::are_equal(replica_of(one), replica_of(other), catalog) &&
         std::equal(scales.begin(), scales.end(), other_scales.begin(), other_scales.end(), are_equal);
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

void Assembly::add(RankFile file, std::uint64_t rank, bool is_chosen) {
  if (is_chosen) chosen_rank_ = rank;
  file_bytes_ += file.source.size();
  tree_.add(std::move(file.tree), file.source, is_chosen);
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
    within_tensor(held.name, [&] { add(*found->second, held, file.source, rank); });
  }
}

void Assembly::add(Tensor& tensor, RankTensor& held, const Source& file, std::uint64_t rank) {
  const bool is_chosen = rank == chosen_rank_;
  const Distribution& distribution = tensor.distribution;
  // Plain tensors of different shapes are only different values.
  const bool is_plain = distribution.kind == Kind::plain && held.distribution.kind == Kind::plain;
  if (!is_plain && held.distribution != distribution) {
    throw Error(Errc::malformed,
                concat("it is ", describe(held.distribution), " in ", quote(file.file_name()), ", but ",
                       describe(distribution), " in ", quote(tensor.first_file.file_name())),
                std::string{mixed_hint});
  }
  std::uint64_t boxes = 1;
  for (const Placement& placement : distribution.placements) boxes = checked_mul(boxes, placement.split_factor);
  for (Local& local : held.locals) {
    box_count_ = checked_add(box_count_, boxes);
    check_value_count(box_count_, file_bytes_, catalog_.limit(Limit::objects), "the number of pieces");
    pieces::check_piece_count(box_count_, file_bytes_, catalog_);
    if (!is_plain && local.tensor.dtype != distribution.dtype)
      malformed(place_of(distribution, local), " is ", local.tensor.dtype.name, ", not ", distribution.dtype.name);
    if (is_chosen && distribution.kind == Kind::dtensor) tensor.chosen_position = local.position;
    if (is_chosen || !tensor.chosen_position) {
      add_replica(tensor, {std::move(local), file, is_chosen});
    } else if (local.position != tensor.chosen_position) {
      std::vector<Held>& copies = tensor.copies[local.position];
      copies.push_back({std::move(local), file, true});
    } else if (rank < chosen_rank_) {
      ++tensor.chosen_copy;
    }
  }
}

void Assembly::add_replica(Tensor& tensor, Held replica) {
  const auto found = tensor.by_position.find(replica.local.position);
  if (found == tensor.by_position.end()) {
    Shape position = replica.local.position;
    tensor.by_position.emplace(std::move(position), std::move(replica));
    return;
  }
  Held& kept = found->second;
  if (kept.is_chosen) return;
  if (!kept.differing_file && catalog_.wants_tensor(tensor.name) &&
      !have_equal_values(kept.local, replica.local, catalog_)) {
    kept.differing_file = replica.file;
  }
}

void Assembly::add_dtensor_chunks(const Tensor& tensor, std::size_t index) {
  const Distribution& distribution = tensor.distribution;
  const auto spans_of = [&](const Local& local, Striding striding) {
    return spans_at(local.position, distribution.whole, distribution.placements, striding);
  };
  const auto find_misfit = [&](Striding striding) {
    return std::find_if(tensor.by_position.begin(), tensor.by_position.end(), [&](const auto& entry) {
      const Shape shape = local_shape(spans_of(entry.second.local, striding));
      // An empty piece may have any shape.
      return shape != entry.second.local.tensor.shape &&
             element_count(shape) + element_count(entry.second.local.tensor.shape) != 0;
    });
  };
  const auto misfit = find_misfit(Striding::as_listed);
  const Striding striding = misfit == tensor.by_position.end() ? Striding::as_listed : Striding::as_order;
  if (striding == Striding::as_order && find_misfit(striding) != tensor.by_position.end()) {
    malformed("tensor ", quote(tensor.name), ", ", describe(distribution), ": ",
              place_of(distribution, misfit->second.local), " is stored with the shape ",
              shape_text(misfit->second.local.tensor.shape));
  }
  for (const auto& entry : tensor.by_position) {
    const StoredTensor& local = entry.second.local.tensor;
    if (element_count(local.shape) == 0) continue;
    const Shape strides = local.strides.empty() ? dense_strides(local.shape) : local.strides;
    const auto add_box = [&](ShapeView origin, ShapeView extent, std::uint64_t offset) {
      catalog_.add_chunk(index, {local.source, local.byte_offset + offset * local.dtype.block_bytes, strides, origin,
                                 extent, local.flags});
    };
    Shape origin;
    Shape extent;
    for_each_box(spans_of(entry.second.local, striding), strides, origin, extent, 0, add_box);
  }
}

void Assembly::add_to_catalog(const Tensor& tensor) {
  const Distribution& distribution = tensor.distribution;
  if (distribution.kind == Kind::plain) {
    StoredTensor first = tensor.by_position.begin()->second.local.tensor;
    if (first.source) first.location.clear();
    return first.add_to(catalog_, tensor.name);
  }
  const std::size_t index = catalog_.add_tensor({tensor.name, distribution.dtype, distribution.whole});
  if (distribution.kind == Kind::dtensor) return add_dtensor_chunks(tensor, index);
  for (const auto& entry : tensor.by_position) {
    const StoredTensor& shard = entry.second.local.tensor;
    within([&] { return "for " + place_of(distribution, entry.second.local); },
           [&] {
             catalog_.add_chunk(
                 index, {shard.source, shard.byte_offset, shard.strides, entry.first, shard.shape, shard.flags});
           });
  }
}

void Assembly::finish() {
  pieces::Differences differences;
  const Value tree = tree_.take(differences);
  for_each_tensor(tree, [&](const Value& node) {
    if (differences.contains(node.text) && !by_name_.contains(node.text)) differences.add_stand_in(node.text, catalog_);
  });
  by_name_.clear();
  for (; !tensors_.empty(); tensors_.pop_front()) {
    Tensor& tensor = tensors_.front();
    // A mesh is a grid, so the n-th ranks that hold each part have one copy together. That is so for a part of a larger
    // mesh too, whose placements say nothing of the other axes.
    for (auto& [position, copies] : tensor.copies) {
      if (tensor.chosen_copy < copies.size()) add_replica(tensor, std::move(copies[tensor.chosen_copy]));
    }
    add_to_catalog(tensor);
    for (const auto& entry : tensor.by_position) {
      const Held& kept = entry.second;
      if (kept.differing_file) differences.add(tensor.name, kept.file, *kept.differing_file);
    }
  }
  catalog_.set_tree(tree);
  differences.refuse(catalog_);
}

}  // namespace ferry::dtensor
