#include "lora/adapter.hpp"

#include <cmath>
#include <unordered_map>

#include "ferry/tree.hpp"
#include "ferry/url.hpp"
#include "models/experts.hpp"
#include "models/files.hpp"
#include "models/names.hpp"

namespace ferry::lora {
namespace {

constexpr std::string_view mlx_weight_file = "adapters.safetensors";
// What transformers calls the head of a classifier. PEFT saves those that it knows without being asked.
constexpr std::array classifier_names{"score", "classifier", "pre_classifier", "qa_outputs", "classification_head"};
constexpr std::array pair_roles{Role::a, Role::b, Role::alpha, Role::magnitude, Role::b_bias};

double scalar_of(const CheckpointView& checkpoint, std::size_t index, const Session& session) {
  const TensorInfo tensor = checkpoint.tensor(index);
  const bool is_integer =
      models::is_among(tensor.dtype.name, std::array{"I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8"});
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

std::optional<double> alpha_in_option(const Session& session) {
  const auto text = session.option(alpha_option.name);
  if (!text) return std::nullopt;
  if (const auto alpha = parse_number<double>(*text); alpha && std::isfinite(*alpha)) return alpha;
  throw Error(Errc::invalid_argument,
              concat("option ", quote(alpha_option.name), " is ", quote(*text), ", not a number"));
}

/// Whether the user named a file that is not called as its library calls it. A config beside it may be another's.
bool is_renamed(const Operand& operand) {
  const std::string_view last = operand.name.substr(operand.name.rfind('/') + 1);
  const bool is_folder =
      last.find_first_not_of('.') == std::string_view::npos || last == operand.checkpoint.folder_name();
  // A URL gets no files from beside it unless it is a folder, or has the usual name.
  return !is_folder && !is_url(operand.name) && last != mlx_weight_file &&
         !models::is_among(last, models::adapter_weight_files);
}

class Reader {
 public:
  Reader(Adapter& adapter, const Session& session)
      : adapter_(adapter),
        checkpoint_(adapter.operand->checkpoint),
        session_(session),
        metadata_(checkpoint_.metadata()),
        keys_(checkpoint_),
        given_alpha_(alpha_in_option(session)) {}

  void read() {
    if (checkpoint_.size() == 0) malformed("it has no tensors");
    for (std::size_t index = 0; index < checkpoint_.size(); ++index) add(index);
    for (std::size_t at = 0; at < adapter_.modules.size(); ++at) {
      Module& module = adapter_.modules[at];
      // The rest of a module would be wrong without the tensor that cannot be used.
      if (const auto spoilt = spoilt_.find(at); spoilt != spoilt_.end()) adapter_.leave_out(module, spoilt->second);
      find_rank(module);
    }
    choose_configs();
    for (Module& module : adapter_.modules) {
      if (module[Role::a]) find_parameter(module);
      describe(module);
    }
  }

 private:
  void add(std::size_t index) {
    const std::string_view name = checkpoint_.tensor(index).name;
    if (is_original_of_copy(name)) return;
    Key key = keys_.parse(name);
    if (const std::size_t at = models::training_prefix_of(key.module).size();
        std::string_view{key.module}.substr(at).starts_with(peft_prefix)) {
      key.module.erase(0, at + peft_prefix.size());
      has_peft_prefix_ = true;
    }
    const auto [entry, is_new] = index_of_.try_emplace({key.module, key.depth}, adapter_.modules.size());
    if (is_new) adapter_.modules.push_back({key.module});
    Module& module = adapter_.modules[entry->second];
    module.depth = key.depth;
    module.is_mlx = keys_.are_mlx();
    module.is_copy |= key.is_copy;
    if (key.role && !module[*key.role]) {
      module[*key.role] = index;
      module.is_embedding |= key.is_embedding;
      return;
    }
    if (key.role && are_names_of_one_copy(name, adapter_.tensor(module, *key.role).name)) return;
    const std::string reason =
        key.role ? "with several sets for one module" : concat("of ", key.method, ", which cannot be folded");
    adapter_.left_out[reason].push_back({name, key.module});
    spoilt_.try_emplace(entry->second, reason);
  }

  /// PEFT may save a copy both by its plain name and by its name in the wrapper.
  bool are_names_of_one_copy(std::string_view one, std::string_view other) const {
    return keys_.parse(one).is_copy != keys_.parse(other).is_copy;
  }

  void find_rank(Module& module) {
    if (!module[Role::a] || !module[Role::b]) {
      for (const Role role : pair_roles) adapter_.leave_out(module, role, "without both of A and B");
      return;
    }
    const Shape a = usual_shape(checkpoint_, module, Role::a);
    const Shape b = usual_shape(checkpoint_, module, Role::b);
    if (module.is_mlx && a.size() > 2) return adapter_.leave_out(module, "for stacked experts, which cannot be folded");
    if (a.size() < 2 || b.size() < 2 || a[0] == 0 || b[1] != a[0] || element_count(ShapeView{b}.subspan(2)) != 1) {
      const auto described = [&](Role role) {
        const TensorInfo tensor = adapter_.tensor(module, role);
        return concat(quote(tensor.name), ' ', shape_text(tensor.shape));
      };
      malformed("tensors ", described(Role::a), " and ", described(Role::b), " are not of the shapes ",
                module.is_mlx ? "[in, rank] and [rank, out]" : "[rank, in] and [out, rank]");
    }
    module.rank = a[0];
  }

  void choose_configs() {
    configs_ = configs_in_header(metadata_, session_);
    const bool is_found_nearby = configs_.empty() && is_renamed(*adapter_.operand);
    if (configs_.empty() && (!is_found_nearby || keys_.may_have_config()))
      configs_ = config_in_folder(checkpoint_, session_);
    adapter_.has_foreign_config = some_pair_has([](const Module& module, const AdapterConfig& config, auto path) {
      return config.parameters_of(path).empty() && config.rank.at(path) != double(module.rank);
    });
    if (is_found_nearby && !configs_.empty()) {
      if (is_nearby_config_its_own()) {
        session_.note(concat("adapter ", quote(adapter_.operand->name), " is described by the ",
                             quote(models::adapter_config_file), " beside it"));
      } else {
        configs_.clear();
        adapter_.has_foreign_config = false;
      }
    }
    if (const auto whole = configs_.find(""); whole != configs_.end()) {
      adapter_.trained_model = whole->second.trained_model;
      adapter_.follows_experts_orientation = whole->second.follows_experts_orientation;
    }
  }

  bool is_nearby_config_its_own() const {
    const auto stated = alpha_in_header(metadata_);
    return !adapter_.has_foreign_config && (!stated || *stated == configs_.begin()->second.alpha.usual()) &&
           some_pair_has([](const Module&, const AdapterConfig& config, auto path) {
             return config.may_target(path) || !config.parameters_of(path).empty();
           });
  }

  /// Whether `test(module, config, path)` holds for some module that has a pair and a config.
  template <class Test>
  bool some_pair_has(const Test& test) const {
    return std::any_of(adapter_.modules.begin(), adapter_.modules.end(), [&](const Module& module) {
      const auto [config, path] = config_of(module.path);
      return module[Role::a] && config != nullptr && test(module, *config, path);
    });
  }

  /// The module's config, if any, and its path as that config sees it.
  std::pair<const AdapterConfig*, std::string_view> config_of(std::string_view path) const {
    for (const std::size_t length : {path.find('.') + 1, std::size_t{0}}) {
      const auto found = configs_.find(path.substr(0, length));
      if (found != configs_.end()) return {&found->second, path.substr(length)};
    }
    return {nullptr, path};
  }

  /// The keys of a pair for `target_parameters` name only the module. PEFT wraps that once for each parameter, in the
  /// module's own order, so the last parameter's pair is the outermost.
  void find_parameter(Module& module) {
    const auto [config, path] = config_of(module.path);
    const std::set<std::string_view> targeted =
        config != nullptr ? config->parameters_of(path) : std::set<std::string_view>{};
    if (targeted.empty() && module.depth == 0) return;
    std::vector<std::string_view> names;
    std::copy_if(models::expert_parameters.rbegin(), models::expert_parameters.rend(), std::back_inserter(names),
                 [&targeted](std::string_view name) { return targeted.contains(name); });
    if (targeted.size() == 1) names = {*targeted.begin()};
    const auto has_pair_at = [&](std::size_t depth) { return index_of_.contains({module.path, depth}); };
    if (names.size() != targeted.size() || module.depth >= names.size() || !has_pair_at(names.size() - 1) ||
        has_pair_at(names.size())) {
      for (const Role role : pair_roles)
        adapter_.leave_out(module, role, "for a parameter that the config's 'target_parameters' does not tell");
      return;
    }
    module.parameter = names[module.depth];
    const double rank = config->rank.at(concat(path, '.', module.parameter));
    if (rank < 1 || rank > double(module.rank) || std::fmod(double(module.rank), rank) != 0 || rank != std::floor(rank))
      malformed("tensor ", quote(adapter_.tensor(module, Role::a).name), " does not have the rank of its config");
    module.experts = module.rank / std::uint64_t(rank);
    module.rank = std::uint64_t(rank);
    if (module.parameter != "weight") module.path += '.' + module.parameter;
  }

  void describe(Module& module) {
    const auto [config, path] = config_of(module.path);
    if (module[Role::a])
      find_scale(module, config, module.parameter == "weight" ? concat(path, ".weight") : std::string{path});
    if (config == nullptr && !has_peft_prefix_ && !keys_.are_of_live_model()) {
      for (const Role role : {Role::weight, Role::bias}) adapter_.leave_out(module, role, "of no known LoRA dialect");
    }
    if (config != nullptr) {
      if (config->uses_dora && module[Role::a] && !module[Role::magnitude])
        malformed("its config asks for DoRA, but ", quote(module.path), " has no ",
                  module.is_mlx ? "'m'" : "'lora_magnitude_vector'");
      module.has_fan_in_fan_out_flag = config->is_fan_in_fan_out;
      module.shares_pair = config->ensures_tying;
      module.is_copy |= config->saves_copy_of(path);
    }
    module.is_copy = module.is_copy && (module[Role::weight] || module[Role::bias]);
    // Older versions of PEFT do not list a classifier among the copies.
    module.is_task_head = module[Role::weight] && (module.is_copy || adapter_.trained_model.classifies()) &&
                          models::is_among(path.substr(0, path.find('.')), classifier_names);
  }

  void find_scale(Module& module, const AdapterConfig* config, std::string_view path) const {
    const auto rank = double(module.rank);
    const bool is_configured = config != nullptr && !adapter_.has_foreign_config;
    if (module[Role::alpha]) {
      module.alpha = scalar_of(checkpoint_, *module[Role::alpha], session_);
    } else if (is_configured && config->scale) {
      module.alpha = *config->scale * rank;
    } else if (is_configured && !module.is_mlx) {
      module.alpha = config->alpha.at(path);
    } else if (const auto stated = alpha_in_header(metadata_)) {
      module.alpha = *stated;
    } else if (given_alpha_) {
      module.alpha = *given_alpha_;
      module.alpha_source = AlphaSource::option;
    } else {
      module.alpha = rank;
      const bool needs_config = has_peft_prefix_ || module.is_mlx || config != nullptr;
      module.alpha_source = needs_config ? AlphaSource::unknown : AlphaSource::rank;
    }
    module.scale = module.alpha / (config != nullptr && config->uses_rslora ? std::sqrt(rank) : rank);
  }

  Adapter& adapter_;
  CheckpointView checkpoint_;
  const Session& session_;
  Value metadata_;
  Keys keys_;
  std::optional<double> given_alpha_;
  AdapterConfigs configs_;
  std::map<std::pair<std::string, std::size_t>, std::size_t> index_of_;  ///< By path and depth.
  std::unordered_map<std::size_t, std::string> spoilt_;
  bool has_peft_prefix_ = false;
};

}  // namespace

bool Module::is_empty() const {
  return std::none_of(tensors.begin(), tensors.end(), [](const auto& one) { return one.has_value(); });
}

Adapter::Adapter(const Operand& given, const Session& session) : operand(&given) { Reader{*this, session}.read(); }

void Adapter::leave_out(Module& module, Role role, const std::string& reason) {
  if (module[role]) left_out[reason].push_back({tensor(module, role).name, module.path});
  module[role].reset();
}

void Adapter::leave_out(Module& module, const std::string& reason) {
  for (std::size_t role = 0; role < role_count; ++role) leave_out(module, Role(role), reason);
}

Shape usual_shape(const CheckpointView& adapter, const Module& module, Role role) {
  const ShapeView stored = adapter.tensor(*module[role]).shape;
  const bool is_reversed = module.is_mlx && (role == Role::a || role == Role::b);
  return is_reversed ? Shape{stored.rbegin(), stored.rend()} : Shape{stored.begin(), stored.end()};
}

const char* weight_file_names() {
  static const std::string names =
      concat(models::adapter_weight_files[0], ' ', models::adapter_weight_files[1], ' ', mlx_weight_file);
  return names.c_str();
}

}  // namespace ferry::lora
