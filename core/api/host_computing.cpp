#include "api/host_computing.hpp"

#include "api/handles.hpp"
#include "edit/transform_catalog.hpp"
#include "fill/banded_source.hpp"
#include "fill/tensor_reader.hpp"
#include "fill/tiled_source.hpp"
#include "io/plain_sources.hpp"
#include "io/waiting.hpp"
#include "kernels/cast.hpp"

namespace ferry::core {
namespace {

std::vector<const Source*> sources_of(const ferry_source* const* handles, std::size_t count) {
  std::vector<const Source*> sources;
  for (const ferry_source* handle : items_of(handles, count, "its inputs"))
    sources.push_back(&behind<const Source>(handle));
  return sources;
}

TransformCatalog& transform_catalog(ferry_catalog* handle) {
  auto* catalog = dynamic_cast<TransformCatalog*>(&behind<Catalog>(handle));
  if (catalog == nullptr) throw Error(Errc::invalid_argument, "only a transform can call this function");
  return *catalog;
}

void round_to(Tensor& tensor, std::string_view type) {
  if (!is_castable(tensor.stored_dtype)) {
    throw Error(Errc::invalid_argument,
                concat("tensor ", quote(tensor.name), " is ", printable(tensor.dtype.name), ", which cannot be cast"));
  }
  tensor.dtype = castable_dtype_named(type);
}

}  // namespace

ferry_error* host_source_compute(ferry_catalog* catalog, const ferry_computed* described, const ferry_source** source) {
  return guard([&] {
    const ferry_computed computed = read_sized(described, "computed");
    const std::shared_ptr<void> self = owning(computed.self, computed.release);
    if (computed.read == nullptr) throw Error(Errc::invalid_argument, "a computed source has no read function");
    const auto read = [self, compute = computed.read](std::uint64_t offset, Bytes buffer) {
      check(compute(self.get(), offset, buffer.data(), buffer.size()));
    };
    Arena& arena = behind<Catalog>(catalog).checkpoint().arena();
    required(source, "source") =
        &arena.make<FunctionSource>(arena, computed.size, read, sources_of(computed.inputs, computed.input_count));
  });
}

ferry_error* host_cast_floats(ferry_str from, ferry_str to, const void* in, std::size_t count, void* out) {
  return guard([&] {
    const Dtype stored = castable_dtype_named(view(from));
    cast(stored, castable_dtype_named(view(to)), {static_cast<const std::byte*>(in), count * stored.block_bytes},
         static_cast<std::byte*>(out));
  });
}

ferry_error* host_poll() { return guard(WhileWaiting::poll); }

ferry_error* host_get_budget(ferry_session* session, ferry_budget* out) {
  return guard([&] {
    const Budget& budget = behind<Session>(session).context().budget;
    write_sized(out, {0, budget.threads, budget.memory_bytes, budget.computing_bytes()}, "budget");
  });
}

ferry_error* host_get_float_source(const ferry_checkpoint* handle, std::size_t index, ferry_dtype* type,
                                   const ferry_source** source) {
  return guard([&] {
    const auto& checkpoint = behind<const Checkpoint>(handle);
    Tensor tensor = checkpoint.tensor(index);
    const std::string_view wanted = view(required(type, "dtype").name);
    round_to(tensor, wanted.empty() ? tensor.stored_dtype.name : wanted);
    required(source, "source") = &source_for_computing(checkpoint.arena(), tensor);
    *type = to_c(tensor.dtype);
  });
}

ferry_error* host_source_gather(ferry_catalog* catalog, const ferry_tensor* described, const ferry_chunk* const* chunks,
                                std::size_t chunk_count, ferry_str type, const ferry_source** source) {
  return guard([&] {
    const Checkpoint& checkpoint = behind<Catalog>(catalog).checkpoint();
    Tensor tensor = checkpoint.describe(read_sized(described, "tensor"));
    for (const ferry_chunk* chunk : items_of(chunks, chunk_count, "chunks"))
      add_described_chunk(tensor, read_sized(chunk, "chunk"));
    within_tensor(tensor.name, [&] { tensor.conclude(); });
    if (type.size > 0) round_to(tensor, view(type));
    required(source, "source") = &checkpoint.arena().keep(make_tensor_source(checkpoint.arena(), tensor));
  });
}

ferry_error* host_source_tiled(ferry_catalog* catalog, const ferry_tiled* described, const ferry_source** source) {
  return guard([&] {
    ferry_tiled tiled = read_sized(described, "tiled");
    std::shared_ptr<void> self = owning(tiled.self, tiled.release);
    const Checkpoint& checkpoint = behind<Catalog>(catalog).checkpoint();
    // Describing it as a flat tensor checks the dtype and the size, and fills in a standard type's blocks.
    auto flat = sized<ferry_tensor>();
    flat.name = to_c("tiled");
    flat.dtype = tiled.dtype;
    flat.rank = 1;
    flat.shape = &tiled.element_count;
    tiled.dtype = to_c(checkpoint.describe(flat).dtype);
    required(source, "source") = &checkpoint.arena().keep(
        make_tiled_source(checkpoint.arena(), tiled, std::move(self), sources_of(tiled.inputs, tiled.input_count)));
  });
}

ferry_error* host_open_named(ferry_catalog* catalog, ferry_str path, const ferry_source** source) {
  return guard([&] { required(source, "source") = &transform_catalog(catalog).open_named(std::string{view(path)}); });
}

ferry_error* host_round_tensor(ferry_catalog* catalog, std::size_t tensor, ferry_str type) {
  return guard([&] { round_to(behind<Catalog>(catalog).checkpoint().tensor(tensor), view(type)); });
}

ferry_error* host_fix_dtype(ferry_catalog* catalog, std::size_t tensor) {
  return guard([&] { transform_catalog(catalog).checkpoint().tensor(tensor).is_dtype_final = true; });
}

ferry_error* host_derive(ferry_catalog* catalog, std::size_t tensor, std::size_t input_tensor, std::uint32_t actions) {
  return guard([&] { transform_catalog(catalog).derive(tensor, input_tensor, actions); });
}

ferry_str host_output_format(ferry_session* session) { return to_c(static_cast<Session*>(session)->output_format); }

int host_is_reporting(ferry_session* session) { return static_cast<Session*>(session)->is_reporting ? 1 : 0; }

ferry_error* host_report_error(ferry_catalog* catalog, std::size_t tensor, const ferry_source* error) {
  return guard([&] {
    const auto& source = behind<const Source>(error);
    if (source.size() != sizeof(double)) throw Error(Errc::invalid_argument, "a tensor's error must be one F64");
    transform_catalog(catalog).checkpoint().tensor(tensor).error = &source;
  });
}

}  // namespace ferry::core
