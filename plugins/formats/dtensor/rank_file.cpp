#include "rank_file.hpp"

#include <variant>

#include "pieces/proportion.hpp"
#include "torch/describe.hpp"
#include "torch/dtypes.hpp"
#include "torch/records.hpp"

namespace ferry::dtensor {
namespace {

using pickle::Object;
using torch::Rebuilder;
using torch::StoredTensor;

/// These classes have moved between modules.
bool is_class(std::string_view dotted_name, std::string_view name) {
  return dotted_name.starts_with("torch.distributed.") && dotted_name.substr(dotted_name.rfind('.') + 1) == name;
}

class Unwrapper {
 public:
  Unwrapper(std::uint64_t file_bytes, const Session& session) : file_bytes_(file_bytes), session_(session) {}

  /// Empty if the object is no distributed tensor.
  std::optional<RankTensor> unwrap(Object object, Rebuilder& rebuilder) {
    if (!object.maker().starts_with("torch._tensor._rebuild_from_type") ||
        !object.arguments()[1].is(pickle::Kind::global))
      return std::nullopt;
    const Object call = object.arguments();
    const bool is_dtensor = is_class(call[1].text(), "DTensor");
    if (!is_dtensor && !is_class(call[1].text(), "ShardedTensor")) return std::nullopt;

    // The wrapper is made from (class, dtype, shape, ...), and then given its state.
    const torch::ElementType* type = torch::type_for_global(call[2][1].text());
    if (type == nullptr || type->dtype.block_elements != 1)
      throw Error(Errc::unsupported, concat("distributed tensors of ", quote(call[2][1].text()), " are not supported"));
    using enum Distribution::Kind;
    RankTensor tensor{{}, {is_dtensor ? dtensor : sharded_tensor, type->dtype, axes(call[2][2])}, {}};
    is_dtensor ? read_dtensor(call[3], rebuilder, tensor) : read_sharded_tensor(call[3], rebuilder, tensor);
    return tensor;
  }

  std::uint64_t rank_count() const { return rank_count_; }

 private:
  Shape axes(Object numbers) const {
    Shape values = numbers.naturals();
    session_.check_limit(Limit::rank, values.size(), "the rank of a tensor or mesh");
    return values;
  }

  static StoredTensor local_tensor(Object object, Rebuilder& rebuilder) {
    auto tensor = rebuilder.find(object);
    if (!tensor || !tensor->source || !tensor->companions.empty()) {
      throw Error(Errc::unsupported, "a distributed tensor's piece is no plain tensor with values",
                  "gather the model in torch, and save that");
    }
    return std::move(*tensor);
  }

  /// A mesh has its ranks as a tensor, or from torch 2.10 on a layout, in which one axis may have several extents.
  Shape mesh_shape(Object mesh, Rebuilder& rebuilder) const {
    if (const auto ranks = mesh.find_attribute("mesh")) return local_tensor(*ranks, rebuilder).shape;
    const Object layout = mesh.attribute("_layout");
    const auto listed = layout.find_attribute("axes");
    const Object all = listed ? *listed : layout.attribute("shape");
    if (all.is(pickle::Kind::integer)) return {all.natural()};
    if (all.maker() == "torch.Size") return axes(all);
    session_.check_limit(Limit::rank, all.size(), "a mesh's rank");
    Shape shape;
    for (std::size_t at = 0; at < all.size(); ++at) {
      const Object extents = listed ? all[at].attribute("shape") : all[at];
      shape.push_back(extents.is(pickle::Kind::integer) ? extents.natural() : element_count(axes(extents)));
    }
    return shape;
  }

  static Placement placement_of(Object object, std::uint64_t rank_count, std::size_t tensor_rank) {
    if (is_class(object.maker(), "Replicate")) return {rank_count, std::nullopt};
    const bool is_strided = is_class(object.maker(), "_StridedShard");
    if (!is_strided && !is_class(object.maker(), "Shard")) {
      throw Error(
          Errc::unsupported,
          concat("a DTensor has the placement ", quote(object.maker()), ", so its pieces are no parts of its values"),
          "redistribute it to Shard or Replicate before saving");
    }
    const std::int64_t axis = object.attribute("dim").integer();
    const auto rank = std::int64_t(tensor_rank);
    if (axis < -rank || axis >= rank) malformed("a DTensor of rank ", rank, " is divided on axis ", axis);
    const std::uint64_t split_factor = is_strided ? object.attribute("split_factor").natural() : 1;
    if (split_factor == 0) malformed("a DTensor has the split factor 0");
    return {rank_count, std::size_t(axis < 0 ? axis + rank : axis), split_factor};
  }

  /// Strided shards say the order themselves, which some versions of torch repeat here.
  void require_usual_order(Object spec, const std::vector<Placement>& placements) const {
    const auto is_strided = [](const Placement& placement) { return placement.split_factor > 1; };
    if (std::any_of(placements.begin(), placements.end(), is_strided)) return;
    const auto order = spec.find_attribute("shard_order");
    if (order) session_.check_limit(Limit::rank, order->size(), "a tensor's rank");
    for (std::size_t at = 0; order && at < order->size(); ++at) {
      const Shape mesh_axes = axes((*order)[at].arguments()[1]);
      if (std::is_sorted(mesh_axes.begin(), mesh_axes.end())) continue;
      throw Error(Errc::unsupported, "a DTensor has a shard_order of its own", "redistribute it before saving");
    }
  }

  /// The state is the slots, or a pair of the attributes and the slots.
  void read_dtensor(Object state, Rebuilder& rebuilder, RankTensor& tensor) {
    const Object slots = state.is(pickle::Kind::tuple) ? state[1] : state;
    const Object spec = slots.at("_spec");
    const Object placements = spec.attribute("placements");
    const Shape mesh = mesh_shape(spec.attribute("mesh"), rebuilder);
    if (placements.size() != mesh.size() || element_count(mesh) == 0)
      malformed("a DTensor has ", count_of(placements.size(), "placement"), " for the mesh ", shape_text(mesh));
    Distribution& distribution = tensor.distribution;
    for (std::size_t at = 0; at < mesh.size(); ++at)
      distribution.placements.push_back(placement_of(placements[at], mesh[at], distribution.whole.size()));
    require_usual_order(spec, distribution.placements);
    rank_count_ = std::max(rank_count_, element_count(mesh));

    // A rank outside the mesh has no coordinate, and holds nothing.
    const auto coordinate = spec.attribute("mesh").find_attribute("_coordinate_on_dim");
    if (!coordinate) return;
    Shape position = axes(*coordinate);
    if (!std::equal(position.begin(), position.end(), mesh.begin(), mesh.end(), std::less{}))
      malformed("the coordinate ", shape_text(position), " is outside the mesh ", shape_text(mesh));
    for (std::size_t at = 0; at < mesh.size(); ++at) {
      if (!distribution.placements[at].axis) position[at] = 0;
    }
    tensor.locals.push_back(
        {.position = std::move(position), .tensor = local_tensor(slots.at("_local_tensor"), rebuilder)});
  }

  /// The state is (local shards, metadata, process group, ...).
  void read_sharded_tensor(Object state, Rebuilder& rebuilder, RankTensor& tensor) {
    rank_count_ = std::max(rank_count_, state[2].attribute("global_world_size").natural());
    const Object shards = state[0];
    pieces::check_piece_count(shard_count_ += shards.size(), file_bytes_, session_);
    for (std::size_t at = 0; at < shards.size(); ++at) {
      const Object metadata = shards[at].attribute("metadata");
      Local local{axes(metadata.attribute("shard_offsets")), local_tensor(shards[at].attribute("tensor"), rebuilder)};
      const Shape extent = axes(metadata.attribute("shard_sizes"));
      if (element_count(extent) == 0) continue;
      const std::size_t rank = tensor.distribution.whole.size();
      if (local.tensor.shape != extent || extent.size() != rank || local.position.size() != rank) {
        malformed("a shard of ", shape_text(local.tensor.shape), " is said to be ", shape_text(extent), " at ",
                  shape_text(local.position), " of ", shape_text(tensor.distribution.whole));
      }
      tensor.locals.push_back(std::move(local));
    }
  }

  std::uint64_t file_bytes_;
  const Session& session_;
  std::uint64_t rank_count_ = 1;
  std::uint64_t shard_count_ = 0;
};

}  // namespace

RankFile::RankFile(const Source& file, Catalog& catalog) : source(file) {
  const torch::Records records{file, catalog};
  std::unordered_map<const ferry_source*, std::uint32_t> crc_of;
  auto resolve = [&, storages = torch::Storages{records, catalog}](Object id) mutable {
    StoredTensor storage = storages(id);
    crc_of[storage.source.handle()] = records.entry("data/" + torch::StorageId{id}.key).crc;
    return storage;
  };

  Unwrapper unwrapper{file.size(), catalog};
  // A refusal waits until the tensor has a name.
  std::unordered_map<pickle::Id, std::variant<RankTensor, Error>> unwrapped;
  const auto find = [&](Object object, Rebuilder& rebuilder) -> std::optional<StoredTensor> {
    try {
      auto tensor = unwrapped.contains(object.id()) ? std::nullopt : unwrapper.unwrap(object, rebuilder);
      if (tensor) unwrapped.emplace(object.id(), std::move(*tensor));
    } catch (const Error& error) {
      unwrapped.emplace(object.id(), error);
    }
    return unwrapped.contains(object.id()) ? std::optional{StoredTensor{}} : std::nullopt;
  };
  std::uint64_t local_count = 0;
  const auto take = [&](const std::string& name, const StoredTensor& plain, pickle::Id object) {
    const auto found = unwrapped.find(object);
    if (found == unwrapped.end()) {
      tensors.push_back({name, {Distribution::Kind::plain, plain.dtype, plain.shape}, {{{}, plain}}});
    } else if (const auto* error = std::get_if<Error>(&found->second)) {
      within_tensor(name, [error] { throw Error{*error}; });
    } else {
      tensors.push_back(std::get<RankTensor>(found->second));
      tensors.back().name = name;
    }
    pieces::check_piece_count(local_count += tensors.back().locals.size(), file.size(), catalog);
    for (Local& local : tensors.back().locals) local.storage_crc = crc_of[local.tensor.source.handle()];
  };
  tree = torch::read_tree(records.read_pickle(), std::move(resolve), catalog, {.find_tensor = find}, take);
  rank_count = unwrapper.rank_count();
}

}  // namespace ferry::dtensor
