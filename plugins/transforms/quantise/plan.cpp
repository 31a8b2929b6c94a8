#include "plan.hpp"

#include "ferry/names.hpp"
#include "ggml/blocks.hpp"
#include "ggml/encoders.hpp"
#include "models/ggml_mixes.hpp"

namespace ferry::quantise {
namespace {

using WantedTypes = std::vector<std::optional<Dtype>>;

/// The first override that matches a tensor counts.
void apply_overrides(const std::vector<Override>& overrides, const CheckpointView& model, WantedTypes& wanted) {
  for (auto rule = overrides.rbegin(); rule != overrides.rend(); ++rule) {
    bool has_effect = false;
    std::string_view spared;
    for (std::size_t index = 0; index < model.size(); ++index) {
      const TensorInfo tensor = model.tensor(index);
      if (!matches_glob(tensor.name, rule->glob)) continue;
      if (can_quantise(tensor)) {
        wanted[index] = rule->type;
        has_effect = true;
      } else {
        spared = tensor.name;
      }
    }
    if (has_effect) continue;
    if (!spared.empty()) {
      throw Error(Errc::invalid_argument,
                  concat("--quantize ", quote(rule->glob), " matches only tensors that keep their type, such as ",
                         quote(spared)),
                  "leave it out: only matrices named *.weight are quantised, and no norms or routers");
    }
    throw Error(Errc::invalid_argument, concat("--quantize ", quote(rule->glob), " matches no tensor"),
                "a glob must match a whole name as the GGUF file has it, like '*.attn_v.weight'; --dry-run lists them");
  }
}

void require_floats_or_consent(const TensorInfo& tensor, const Dtype& target, const Session& session) {
  if (is_castable(tensor.dtype) || tensor.dtype == target) return;
  if (ggml::find_block_type(tensor.dtype) == nullptr) {
    throw Error(Errc::unsupported, concat(printable(tensor.dtype.name), " cannot be dequantised"),
                "start from the model in 16 or 32 bits");
  }
  if (session.flag_option("requantize", false)) return;
  throw Error(Errc::invalid_argument,
              concat("it is ", tensor.dtype.name, " already, and turning that into ", target.name, " adds to the loss"),
              "start from the model in 16 or 32 bits, or pass -o requantize=true");
}

void attach_importance(const CheckpointView& model, const ImportanceMatrix& matrix, std::vector<Target>& targets,
                       const Session& session) {
  std::size_t covered = 0;
  std::vector<std::string_view> uncovered;
  bool knows_any = false;
  for (std::size_t index = 0; index < model.size(); ++index) {
    const TensorInfo tensor = model.tensor(index);
    const auto entry = matrix.find(tensor.name);
    knows_any |= entry != matrix.end();
    const ggml::Encoder* encoder = ggml::find_encoder(targets[index].type);
    if (encoder == nullptr || encoder->weigh == nullptr || tensor.dtype == encoder->dtype) continue;
    const models::GgufRole role = models::gguf_role_of(tensor.name);
    const std::uint64_t needed =
        entry == matrix.end() ? 0 : element_count(tensor.shape) / tensor.shape[tensor.shape.size() - 2];
    if (entry == matrix.end()) {
      // llama-imatrix leaves these two out.
      if (role != models::GgufRole::embedding && role != models::GgufRole::head) uncovered.push_back(tensor.name);
    } else if (entry->second.sum_count == needed) {
      targets[index].importance = entry->second;
      ++covered;
    } else if (role != models::GgufRole::embedding) {
      throw Error(Errc::invalid_argument,
                  concat("the importance matrix has ", entry->second.sum_count, " values for ", quote(tensor.name),
                         ", which needs ", needed),
                  "use one that was made for this model");
    }
  }
  if (!knows_any)
    throw Error(Errc::invalid_argument, "the importance matrix names none of the tensors",
                "use one that was made for this model");
  if (!uncovered.empty()) {
    session.warn("the importance matrix has nothing for " + quote_some(uncovered));
  } else if (covered == 0) {
    session.warn("the importance matrix has no effect, as with Q8_0");
  }
}

}  // namespace

std::vector<Target> plan_targets(const CheckpointView& model, const Request& request, const ImportanceMatrix& matrix,
                                 const Session& session) {
  WantedTypes wanted =
      request.mix == nullptr ? WantedTypes(model.size()) : types_in_mix(*request.mix, model, !matrix.empty());
  apply_overrides(request.overrides, model, wanted);
  std::vector<Target> targets;
  std::vector<std::string_view> misfits;
  for (std::size_t index = 0; index < model.size(); ++index) {
    const TensorInfo tensor = model.tensor(index);
    const Dtype type = wanted[index] ? fitted_to_rows(*wanted[index], tensor.shape) : tensor.dtype;
    within_tensor(tensor.name, [&] {
      if (type.name.starts_with("F8")) {
        throw Error(Errc::unsupported,
                    concat(printable(type.name), " weights must be scaled before they are quantised"),
                    "add --dtype bf16");
      }
      require_floats_or_consent(tensor, type, session);
    });
    if (wanted[index] && type != *wanted[index]) misfits.push_back(tensor.name);
    targets.push_back({type});
  }
  if (std::none_of(wanted.begin(), wanted.end(), [](const auto& type) { return type.has_value(); }))
    throw Error(Errc::invalid_argument, "there is nothing to quantise", "only matrices named *.weight are quantised");
  if (!misfits.empty()) {
    session.note(concat("gave ", count_of(misfits.size(), "tensor"),
                        " a larger type, as the rows do not divide into blocks: ", quote_some(misfits)));
  }
  if (!matrix.empty()) attach_importance(model, matrix, targets, session);
  return targets;
}

}  // namespace ferry::quantise
