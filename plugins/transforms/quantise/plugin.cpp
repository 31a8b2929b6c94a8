// Quantises a model that has GGUF's names as llama-quantize does, or a model folder to FP8. Saving runs it last.
#include "ferry/plugin.hpp"

#include "ferry/edits.h"
#include "fp8_model.hpp"
#include "models/ggml.hpp"
#include "plan.hpp"
#include "quantised.hpp"

namespace ferry::quantise {
namespace {

class ErrorFigure final : public ComputedBytes {
 public:
  explicit ErrorFigure(const Quantised& tensor) : tensor_(tensor) {}

  void read(std::uint64_t offset, std::span<std::byte> buffer) const override {
    const auto bytes = std::bit_cast<std::array<std::byte, sizeof(double)>>(tensor_.error());
    std::copy_n(bytes.begin() + std::ptrdiff_t(offset), buffer.size(), buffer.begin());
  }

 private:
  const Quantised& tensor_;  // Its source is an input of this one's, and lives as long.
};

void add_blocks(const CheckpointView& model, std::size_t index, const Target& target, const Weights& weights,
                Catalog& catalog) {
  const TensorInfo tensor = model.tensor(index);
  auto tiled = std::make_unique<Quantised>(weights, tensor.shape, *ggml::find_encoder(target.type), target.importance,
                                           catalog.is_reporting());
  auto figure = std::make_unique<ErrorFigure>(*tiled);
  const Source blocks = compute_tiles(catalog, target.type, element_count(tensor.shape), std::move(tiled));
  const std::size_t added = catalog.add_tensor({tensor.name, target.type, tensor.shape, tensor.location});
  catalog.add_chunk(added, {blocks});
  catalog.derive(added, index, FERRY_ACTION_QUANTISED);
  if (catalog.is_reporting())
    catalog.report_error(added, catalog.compute(sizeof(double), {&blocks, 1}, std::move(figure)));
}

void add_floats(const CheckpointView& model, std::size_t index, const Dtype& type, const Weights& weights,
                Catalog& catalog) {
  const TensorInfo tensor = model.tensor(index);
  const std::size_t added = catalog.add_tensor({tensor.name, dtype::f32, tensor.shape, tensor.location});
  catalog.add_chunk(
      added, {compute_tiles(catalog, dtype::f32, element_count(tensor.shape), std::make_unique<Checked>(weights))});
  catalog.round_tensor(added, type);
  catalog.derive(added, index, is_castable(tensor.dtype) ? 0 : unsigned{FERRY_ACTION_DEQUANTISED});
}

void add_tensors(const CheckpointView& model, const std::vector<Target>& targets, Catalog& catalog) {
  const ggml::Kernels kernels = ggml::supported_kernels().front();
  for (std::size_t index = 0; index < model.size(); ++index) {
    const TensorInfo tensor = model.tensor(index);
    const Dtype& type = targets[index].type;
    const bool fits_f32 = is_castable(type) && type != dtype::f64;
    if (!tensor.has_data) {
      catalog.add_tensor({tensor.name, type, tensor.shape, tensor.location, false});
    } else if (fits_f32 && tensor.byte_size > 0) {
      add_floats(model, index, type, {model, index, catalog.caster(), kernels}, catalog);
    } else if (type != tensor.dtype) {
      add_blocks(model, index, targets[index], {model, index, catalog.caster(), kernels}, catalog);
    } else {
      catalog.copy_tensor(model, index);
    }
  }
}

void require_gguf_destination(const Session& session) {
  if (session.output_format() == "gguf") return;
  throw Error(Errc::invalid_argument, "these types can be written only as GGUF",
              "end the destination with .gguf or pass --to gguf; for a model folder, choose fp8 or fp8-block");
}

/// A lone file would lack the config that makes sense of its scales.
void require_folder_destination(const Session& session) {
  if (session.option("imatrix")) throw Error(Errc::invalid_argument, "--imatrix has no effect on FP8");
  if (session.output_format().empty()) return;
  throw Error(Errc::invalid_argument, "FP8 can be written only as a model folder",
              "end the destination with '/', and leave out --to");
}

void require_model_for_mix(const Request& request, const CheckpointView& model) {
  if (request.mix == nullptr || model.metadata().find(models::gguf_architecture_key) != nullptr) return;
  throw Error(Errc::invalid_argument,
              concat(request.mix->name, " goes by the names of a llama.cpp model, and these are bare tensors"),
              concat("give the model's config with --companions DIR, or choose the tensors, as in --quantize '*=",
                     request.mix->usual_type.name, '\''));
}

/// The matrix's path is left out, since a model is often published.
void set_metadata(const Request& request, const ImportanceMatrix& matrix, Catalog& catalog) {
  constexpr std::uint32_t block_layout_version = 2;
  catalog.set_metadata(models::gguf_quantisation_version_key, Value::unsigned_integer(block_layout_version, 32));
  if (request.mix != nullptr)
    catalog.set_metadata(models::gguf_file_type_key, Value::unsigned_integer(request.mix->file_type, 32));
  if (!matrix.empty())
    catalog.set_metadata("quantize.imatrix.entries_count", Value::unsigned_integer(matrix.size(), 32));
}

class Quantise final : public Transform {
 public:
  bool apply(const TransformInput& input, Catalog& catalog) const override {
    const auto types = catalog.option("quantize");
    const auto matrix_path = catalog.option("imatrix");
    if (!types) {
      throw Error(Errc::invalid_argument,
                  matrix_path ? "--imatrix has no effect without --quantize" : "quantising needs a type",
                  "pass one, as in --quantize Q4_K_M");
    }
    if (const auto fp8 = parse_fp8_request(*types)) {
      require_folder_destination(catalog);
      if (input.checkpoint.size() > 0) quantise_to_fp8(input.checkpoint, *fp8, catalog);
      return input.checkpoint.size() > 0;
    }
    const Request request = parse_request(*types);
    require_gguf_destination(catalog);
    const ImportanceMatrix matrix = matrix_path ? open_importance_matrix(*matrix_path, catalog) : ImportanceMatrix{};
    // A streaming writer tries its options before it has any tensors.
    if (input.checkpoint.size() == 0) return false;
    require_model_for_mix(request, input.checkpoint);
    add_tensors(input.checkpoint, plan_targets(input.checkpoint, request, matrix, catalog), catalog);
    set_metadata(request, matrix, catalog);
    return true;
  }
};

}  // namespace
}  // namespace ferry::quantise

FERRY_PLUGIN(plugin) {
  plugin.add_transform(
      {.name = FERRY_QUANTISE_TRANSFORM,
       .summary = "Quantises a model as it is saved: to GGUF's types, or to FP8",
       .options = {{"quantize", "TYPE,GLOB=TYPE,...",
                    "fp8, fp8-block or a mix such as Q4_K_M, and types for single tensors", FERRY_OPTION_WRITE},
                   {"imatrix", "FILE", "An importance matrix from llama-imatrix", FERRY_OPTION_WRITE},
                   {"requantize", "true|false", "Also take tensors that are quantised already (default false)",
                    FERRY_OPTION_WRITE}},
       .flags = FERRY_EXTENSION_ON_REQUEST},
      std::make_shared<ferry::quantise::Quantise>());
}
