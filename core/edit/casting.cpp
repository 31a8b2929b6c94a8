#include "edit/casting.hpp"

#include "edit/model_facts.hpp"
#include "edit/naming.hpp"
#include "edit/scales.hpp"
#include "kernels/cast.hpp"
#include "model/ledger.hpp"
#include "models/files.hpp"
#include "models/ggml.hpp"
#include "models/names.hpp"

namespace ferry::core {
namespace {

struct Reason {
  std::string_view word;  ///< For the report.
  std::string_view text;
};

constexpr Reason asked{"keep", "as --keep asks"};
constexpr Reason fixed{"final", "as a transform has fixed it"};
constexpr Reason packed{"packed", "as part of weights that stay quantised"};
constexpr Reason scaling{"scale", "as scales need their precision (--cast-all overrides)"};
constexpr Reason sensitive{"sensitive", "as transformers does (--cast-all overrides)"};
constexpr Reason runnable{"llama.cpp", "as llama.cpp needs them in F32 (--cast-all overrides)"};
constexpr Reason deliberate{"mixed", "as F32 in a mostly 16-bit checkpoint is deliberate (--cast-all overrides)"};

/// A config that cannot be read is no reason not to cast.
models::Model facts_for_casting(const Checkpoint& checkpoint, const Session& session) {
  try {
    if (checkpoint.companion(models::config_file) != nullptr) return model_facts(checkpoint, session);
  } catch (const Error& error) {
    if (error.code() != Errc::malformed) throw;
  }
  return {Value{}, {}};
}

bool narrows(const Dtype& from, const Dtype& to) { return from != to && to.block_bytes <= from.block_bytes; }

std::vector<bool> find_dequantised(const Checkpoint& checkpoint) {
  std::vector<bool> dequantised(checkpoint.tensors().size());
  if (!checkpoint.ledger) return dequantised;
  for (const Ledger::Entry& entry : checkpoint.ledger->entries) {
    if ((entry.actions & FERRY_ACTION_DEQUANTISED) != 0 && entry.tensor != FERRY_NO_TENSOR)
      dequantised[entry.tensor] = true;
  }
  for (const Ledger::Branch& branch : checkpoint.ledger->branches) {
    if ((branch.actions & FERRY_ACTION_DEQUANTISED) != 0) dequantised[branch.tensor] = true;
  }
  return dequantised;
}

/// By the number of floats. A dequantised tensor is F32 only on its way.
bool is_mostly_narrow(const Checkpoint& checkpoint, const std::vector<bool>& dequantised) {
  double lead = 0;
  for (std::size_t index = 0; index < dequantised.size(); ++index) {
    const Tensor& tensor = checkpoint.tensor(index);
    if (!is_castable(tensor.dtype) || tensor.tied_to != FERRY_NO_TENSOR) continue;
    lead += (dequantised[index] || tensor.dtype.block_bytes == 2 ? 1 : -1) * double(element_count(tensor.shape));
  }
  return lead > 0;
}

/// For each tensor, why it is not to be cast, or null.
std::vector<const Reason*> find_reasons(const Checkpoint& checkpoint, const Casting& casting, const Dtype& target,
                                        const Session& session) {
  const models::Model model = facts_for_casting(checkpoint, session);
  const std::vector<bool> kept = matching(checkpoint, casting.kept, "--keep");
  const std::vector<bool> dequantised = find_dequantised(checkpoint);
  const bool is_mixed = is_mostly_narrow(checkpoint, dequantised);
  const bool is_gguf_model = models::missing_gguf_key(checkpoint.metadata()).empty();
  // Where the globs also go to a quantiser, what they match is to be dequantised, and then left so.
  const bool spares_from_quantising = std::all_of(casting.kept.begin(), casting.kept.end(), [&](const auto& glob) {
    return concat(',', session.option("quantize").value_or(""), ',').find(concat(',', glob, "=keep,")) !=
           std::string::npos;
  });
  std::vector<const Reason*> reasons(kept.size());
  for (std::size_t index = 0; index < reasons.size(); ++index) {
    const Tensor& tensor = checkpoint.tensor(index);
    if (kept[index] && dequantised[index] && !spares_from_quantising) {
      throw Error(Errc::invalid_argument, concat("--keep matches ", quote(tensor.name), ", which --dtype dequantises"),
                  "all quantised tensors are dequantised or none; narrow the glob, or leave out --dtype");
    }
    if (kept[index] && !dequantised[index]) reasons[index] = &asked;
    if (tensor.is_dtype_final) reasons[index] = &fixed;
    if (reasons[index] != nullptr || casting.casts_all || dequantised[index] || !narrows(tensor.dtype, target))
      continue;
    if (models::is_scale_name(tensor.name)) {
      reasons[index] = &scaling;
    } else if (tensor.dtype == dtype::f32) {
      const bool is_sensitive = models::is_sensitive_to_rounding(tensor.name) || model.keeps_f32(tensor.name, target);
      reasons[index] = is_mixed ? &deliberate : is_sensitive ? &sensitive : nullptr;
      if (!is_mixed && is_gguf_model && models::gguf_needs_f32(tensor.name, tensor.shape)) reasons[index] = &runnable;
    }
  }
  const std::vector<std::size_t> weight_of = find_scaled_weights(checkpoint);
  for (std::size_t index = 0; index < reasons.size(); ++index) {
    if (weight_of[index] != FERRY_NO_TENSOR) reasons[index] = reasons[weight_of[index]] = &packed;
  }
  // A tie holds only if all its names are treated alike.
  for (std::size_t index = 0; index < reasons.size(); ++index) {
    const std::size_t first = checkpoint.tensor(index).tied_to;
    if (first != FERRY_NO_TENSOR && reasons[first] == nullptr) reasons[first] = reasons[index];
  }
  for (std::size_t index = 0; index < reasons.size(); ++index) {
    const Tensor& tensor = checkpoint.tensor(index);
    if (tensor.tied_to != FERRY_NO_TENSOR) reasons[index] = reasons[tensor.tied_to];
    if (!is_castable(tensor.dtype) || tensor.dtype == target) reasons[index] = nullptr;
  }
  return reasons;
}

void account_for(const std::vector<const Reason*>& reasons, Checkpoint& checkpoint, Session& session) {
  bool keeps_any = false;
  for (const Reason* reason : {&asked, &fixed, &packed, &scaling, &sensitive, &runnable, &deliberate}) {
    std::vector<std::string_view> names;
    for (std::size_t index = 0; index < reasons.size(); ++index) {
      if (reasons[index] == reason) names.push_back(checkpoint.tensor(index).name);
    }
    if (names.empty()) continue;
    session.note(
        concat("kept the dtype of ", count_of(names.size(), "tensor"), ", ", reason->text, ": ", quote_some(names)));
    keeps_any = true;
  }
  if (!keeps_any && !checkpoint.ledger) return;
  for (Ledger::Entry& entry : own_ledger(checkpoint).entries) {
    const Reason* reason = entry.tensor == FERRY_NO_TENSOR ? nullptr : reasons[entry.tensor];
    entry.kept_because = reason == nullptr ? "" : reason->word;
  }
}

}  // namespace

void apply_casting(Checkpoint& checkpoint, const Casting& casting, Session& session) {
  if (!casting.dtype) {
    if (casting.kept.empty() && !casting.casts_all && casting.on_overflow == Overflow::error) return;
    throw Error(Errc::invalid_argument, "--keep, --cast-all and --on-overflow have no effect without a cast",
                "add --dtype, or leave them out");
  }
  const Dtype target = *casting.dtype;
  const std::vector<const Reason*> reasons = find_reasons(checkpoint, casting, target, session);
  account_for(reasons, checkpoint, session);
  bool loses_range = false;
  for (std::size_t index = 0; index < reasons.size(); ++index) {
    Tensor& tensor = checkpoint.tensor(index);
    if (!is_castable(tensor.dtype)) continue;
    tensor.on_overflow = casting.on_overflow;
    if (reasons[index] != nullptr) continue;
    loses_range |= tensor.dtype == dtype::bf16 && target == dtype::f16;
    tensor.dtype = target;
  }
  if (loses_range)
    session.warn("F16 has far less range than BF16: tiny weights become 0, and some models overflow when they are run");
  checkpoint.find_ties();
}

}  // namespace ferry::core
