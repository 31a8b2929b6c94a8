#include "lora/adapter.hpp"

#include <cmath>
#include <unordered_map>

#include "ferry/tree.hpp"
#include "lora/peft_config.hpp"

namespace ferry::lora {
namespace {

constexpr std::string_view peft_prefix = "base_model.model.";

double scalar_of(const CheckpointView& checkpoint, std::size_t index, const Session& session) {
  const TensorInfo tensor = checkpoint.tensor(index);
  const bool is_integer = is_one_of(tensor.dtype.name, "I64 I32 I16 I8 U64 U32 U16 U8");
  if (element_count(tensor.shape) != 1 || !(is_integer || is_castable(tensor.dtype)))
    malformed("tensor ", quote(tensor.name), " should be one number");
  const Source source = checkpoint.tensor_source(index);
  source.verify();
  std::uint64_t bits = 0;
  source.read(0, &bits, tensor.dtype.block_bytes);
  const unsigned unused = 64 - 8 * tensor.dtype.block_bytes;
  if (is_integer)
    return tensor.dtype.name.starts_with('U') ? double(bits) : double(std::int64_t(bits << unused) >> unused);
  auto value = std::bit_cast<double>(bits);
  if (tensor.dtype != dtype::f64) session.caster()(tensor.dtype.name, dtype::f64.name, &bits, 1, &value);
  if (!std::isfinite(value)) malformed("tensor ", quote(tensor.name), " is not finite");
  return value;
}

class Reader {
 public:
  Reader(Adapter& adapter, const Session& session)
      : adapter_(adapter),
        checkpoint_(adapter.operand.checkpoint),
        session_(session),
        configs_(read_peft_configs(checkpoint_, session)) {}

  void read() {
    if (checkpoint_.size() == 0) malformed("it has no tensors");
    for (std::size_t index = 0; index < checkpoint_.size(); ++index) add(index);
    for (std::size_t at = 0; at < adapter_.modules.size(); ++at) {
      Module& module = adapter_.modules[at];
      // The rest of a module would be wrong without the tensor that cannot be used.
      if (const auto spoilt = spoilt_.find(at); spoilt != spoilt_.end()) adapter_.leave_out(module, spoilt->second);
      describe(module);
    }
    report();
  }

 private:
  void add(std::size_t index) {
    const std::string_view name = checkpoint_.tensor(index).name;
    // PEFT may also save the module that it made a copy of, which its merge discards.
    if (name.find(".original_module.") != std::string_view::npos) return;
    Key key = parse_key(name);
    if (key.module.starts_with(peft_prefix)) {
      key.module.erase(0, peft_prefix.size());
      has_peft_names_ = true;
    }
    const auto [entry, is_new] = index_of_.try_emplace(key.module, adapter_.modules.size());
    if (is_new) adapter_.modules.push_back({key.module});
    Module& module = adapter_.modules[entry->second];
    if (key.role && !module[*key.role]) {
      module[*key.role] = index;
      module.is_embedding |= key.is_embedding;
      return;
    }
    if (key.role && are_names_of_one_copy(name, adapter_.tensor(module, *key.role).name)) return;
    const std::string reason =
        key.role ? "with several sets for one module" : concat("of ", key.method, ", which cannot be folded");
    adapter_.left_out[reason].push_back(name);
    spoilt_.try_emplace(entry->second, reason);
  }

  /// PEFT may save a copy both by its plain name and by its name in the wrapper.
  static bool are_names_of_one_copy(std::string_view one, std::string_view other) {
    constexpr std::string_view mark = ".modules_to_save.";
    return (one.find(mark) == std::string_view::npos) != (other.find(mark) == std::string_view::npos);
  }

  /// The module's config, if any, and its path as that config sees it.
  std::pair<const PeftConfig*, std::string_view> config_of(std::string_view path) const {
    for (const std::size_t length : {path.find('.') + 1, std::size_t{0}}) {
      const auto found = configs_.find(path.substr(0, length));
      if (found != configs_.end()) return {&found->second, path.substr(length)};
    }
    return {nullptr, path};
  }

  void describe(Module& module) {
    const auto [config, path] = config_of(module.path);
    if (module[Role::a] && module[Role::b]) {
      describe_pair(module, config, path);
    } else {
      for (const Role role : {Role::a, Role::b, Role::alpha, Role::magnitude, Role::b_bias})
        adapter_.leave_out(module, role, "without both of A and B");
    }
    if (config == nullptr && !has_peft_names_) {
      for (const Role role : {Role::weight, Role::bias}) adapter_.leave_out(module, role, "of no known LoRA dialect");
    }
    if (config == nullptr) return;
    module.is_copy = module[Role::weight] && !config->ensures_tying && config->saves_copy_of(path);
    module.shares_pair = config->ensures_tying;
  }

  void describe_pair(Module& module, const PeftConfig* config, std::string_view path) {
    const TensorInfo a = adapter_.tensor(module, Role::a);
    const TensorInfo b = adapter_.tensor(module, Role::b);
    if (a.shape.size() < 2 || b.shape.size() < 2 || a.shape[0] == 0 || b.shape[1] != a.shape[0] ||
        element_count(b.shape.subspan(2)) != 1) {
      malformed("tensors ", quote(a.name), ' ', shape_text(a.shape), " and ", quote(b.name), ' ', shape_text(b.shape),
                " are not of the shapes [rank, in] and [out, rank]");
    }
    module.rank = a.shape[0];
    const auto rank = double(module.rank);
    if (module[Role::alpha]) {
      module.alpha = scalar_of(checkpoint_, *module[Role::alpha], session_);
    } else if (config != nullptr) {
      module.alpha = config->alpha.at(path);
    } else {
      module.alpha = rank;
      lacks_alpha_ = true;
    }
    module.scale = module.alpha / (config != nullptr && config->uses_rslora ? std::sqrt(rank) : rank);
    if (config == nullptr) return;
    module.is_fan_in_fan_out = config->is_fan_in_fan_out;
    if (config->rank.at(path) != rank) of_other_rank_.push_back(a.name);
    if (config->uses_dora && !module[Role::magnitude])
      malformed("its config sets 'use_dora', but ", quote(module.path), " has no 'lora_magnitude_vector'");
  }

  void report() const {
    const std::string name = quote(adapter_.operand.name);
    if (!of_other_rank_.empty()) {
      session_.warn(concat("adapter ", name, ": its config gives another rank for ", quote_some(of_other_rank_),
                           "; if the config belongs to another adapter, the scale is wrong"));
    }
    if (!lacks_alpha_ || !has_peft_names_) return;
    // Under another file name it is most likely an export for ComfyUI, which means a scale of 1.
    std::string_view file = adapter_.operand.name;
    file.remove_prefix(file.rfind('/') + 1);
    if (file.starts_with("adapter_model.") || !checkpoint_.folder_name().empty()) {
      throw Error(Errc::not_found, "it is PEFT's, but has no 'adapter_config.json' to give its alpha",
                  "fetch that file into the same folder");
    }
    session_.warn(concat("adapter ", name, " has PEFT's names but no 'adapter_config.json', so alpha is taken to ",
                         "equal the rank; if it does not, give the PEFT folder, or alpha / rank as the strength"));
  }

  Adapter& adapter_;
  CheckpointView checkpoint_;
  const Session& session_;
  PeftConfigs configs_;
  std::unordered_map<std::string, std::size_t> index_of_;
  std::unordered_map<std::size_t, std::string> spoilt_;
  std::vector<std::string_view> of_other_rank_;
  bool has_peft_names_ = false;
  bool lacks_alpha_ = false;
};

}  // namespace

Adapter::Adapter(const Operand& given, const Session& session) : operand(given) { Reader{*this, session}.read(); }

void Adapter::leave_out(Module& module, Role role, const std::string& reason) {
  if (module[role]) left_out[reason].push_back(tensor(module, role).name);
  module[role].reset();
}

void Adapter::leave_out(Module& module, const std::string& reason) {
  for (std::size_t role = 0; role < role_count; ++role) leave_out(module, Role(role), reason);
}

}  // namespace ferry::lora
