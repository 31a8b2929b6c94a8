#include "adapter_layout.hpp"

#include "adapted_modules.hpp"
#include "converter.hpp"
#include "gguf_vocab/added_tokens.hpp"
#include "gguf_vocab/metadata.hpp"
#include "models/files.hpp"
#include "models/layouts.hpp"
#include "models/maps.hpp"
#include "table_moves.hpp"

namespace ferry::layout {
namespace {

/// The map of the model types that transformers keeps fused, if the config is of one.
std::optional<NamedMap> fused_projections_of(const Value& config) {
  const Value* type = config.find("model_type");
  for (const models::MapFile& file : models::built_in_maps(models::shared_maps)) {
    if (type == nullptr || file.name != "fused_projections") continue;
    NamedMap named{"the map of fused projections", parse_map(std::string{file.text})};
    if (models::is_among(type->text, named.map.model_types)) return named;
  }
  return std::nullopt;
}

bool has_other_tokens(const CheckpointView& adapter, const Value& gguf_metadata, const Session& session) {
  const vocab::AddedTokens added = vocab::added_tokens_of(adapter, session);
  if (added.empty()) return false;
  const std::vector<vocab::Token> tokens = vocab::from_metadata(gguf_metadata).tokens;
  return std::any_of(added.begin(), added.end(), [&tokens](const auto& token) {
    return token.first < tokens.size() && tokens[token.first].text != token.second.text;
  });
}

/// Moves a base's tensors, and remembers how to undo that.
class Detour {
 public:
  Detour(const CheckpointView& base, std::string_view layout, std::span<const Operand> adapters, Catalog& catalog)
      : base_(base), converter_(base, catalog), catalog_(catalog), root_(converter_.strip_root(layout)) {
    for (const Operand& adapter : adapters) adapters_.emplace_back(adapter.checkpoint);
    if (models::hub_of(layout) == models::diffusers_layout) {
      follow_diffusion_map(layout == models::diffusers_layout ? Direction::forward : Direction::backward);
    } else if (layout == models::hf_layout || layout == models::fused_layout) {
      follow_table(layout == models::fused_layout);
      if (const auto map = fused_projections_of(converter_.config()))
        take_wanted(converter_.match(*map, Direction::backward).moves);
    } else if (follow_trainer_map(layout, adapters)) {
      follow_table(false);
    }
  }

  bool is_needed() const { return !trainer_map_undone_.empty() || !wanted_undone_.empty(); }
  /// Whether the fold may change what the model's config or tokenizer says. Then nothing has been moved here, since the
  /// whole model must go to transformers' layout and back for the layout's own settings to follow.
  bool needs_whole_model() const { return needs_whole_model_; }
  Weights& weights() { return converter_.weights(); }

  void undo(Converter& folded) {
    std::vector<std::string> added;
    for (const std::string_view name : folded.weights().names()) {
      if (!weights().contains(std::string{name})) added.emplace_back(name);
    }
    for (auto moves = wanted_undone_.rbegin(); moves != wanted_undone_.rend(); ++moves) undo(*moves, folded.weights());
    if (!added.empty() && trainer_map_) name_like_the_rest(added, folded);
    undo(trainer_map_undone_, folded.weights());
    std::vector<Move> moves;
    for (const std::string_view name : folded.weights().names()) {
      if (!models::is_trainer_state(name)) moves.push_back(renaming(std::string{name}, concat(root_, name)));
    }
    folded.weights().apply(moves);
  }

 private:
  /// Tensor by tensor, since one adapter may have the UNet's names from one layout and the encoders' from the other.
  void follow_diffusion_map(Direction direction) {
    std::vector<Move> moves;
    try {
      const auto named = converter_.find_map("original", direction);
      if (!named) return;
      moves = converter_.match(*named, direction).moves;
    } catch (const Error& error) {
      // A base that is only a piece of a model still takes an adapter that has its own names.
      if (error.code() != Errc::not_found) throw;
    }
    take_wanted(std::move(moves));
  }

  bool changes_description(std::span<const Operand> operands) const {
    const Value* vocabulary = converter_.config().find("vocab_size");
    for (std::size_t at = 0; at < adapters_.size(); ++at) {
      const auto rows = adapters_[at].embedding_rows();
      if (rows && vocabulary != nullptr && *rows != vocabulary->bits) return true;
      // A GGUF model has its tokenizer in its metadata, and only the absence of a head shows that it is tied.
      if (trainer_map_->map.is_for_gguf() && (adapters_[at].reaches_beyond_layers() ||
                                              has_other_tokens(operands[at].checkpoint, base_.metadata(), catalog_)))
        return true;
    }
    return false;
  }

  /// Returns false if it moves nothing, as when the adapters have the base's own names.
  bool follow_trainer_map(std::string_view layout, std::span<const Operand> operands) {
    const std::vector<std::string_view> names = weights().names();
    const auto has_own_names = [&names](const AdaptedModules& adapter) {
      return std::any_of(names.begin(), names.end(), [&](std::string_view name) {
        return is_in_layer(name) == adapter.reaches_layers() && adapter.names(name);
      });
    };
    // Such adapters need no map, and so no config or known family.
    trainer_map_ = std::all_of(adapters_.begin(), adapters_.end(), has_own_names)
                       ? converter_.find_map(layout, Direction::backward)
                       : converter_.map_for(layout, Direction::backward);
    if (!trainer_map_) return false;
    std::vector<Move> moves = converter_.match(*trainer_map_, Direction::backward).moves;
    const auto is_for_base = [&moves](const AdaptedModules& adapter) {
      return std::any_of(moves.begin(), moves.end(), [&](const Move& move) { return needs_unmoved(adapter, move); });
    };
    if (std::any_of(adapters_.begin(), adapters_.end(), is_for_base)) {
      if (!std::all_of(adapters_.begin(), adapters_.end(), is_for_base)) refuse_together();
      trainer_map_.reset();
      return false;
    }
    needs_whole_model_ = changes_description(operands);
    if (needs_whole_model_) return false;
    const auto loading = models::Loading::of(converter_.config());
    const bool table_follows = loading && loading->converts();
    const auto is_wanted = [&](const Move& move) {
      const bool is_of_layer = is_in_layer(move.outputs({}).front());
      return std::any_of(adapters_.begin(), adapters_.end(), [&](const AdaptedModules& adapter) {
        // The embedding and the head move together, so that the fold sees their tie.
        return is_of_layer ? table_follows || adapter.names_output_of(move) : adapter.reaches_beyond_layers();
      });
    };
    std::erase_if(moves, [&](const Move& move) { return !move.outputs || !is_wanted(move); });
    trainer_map_undone_ = within([this] { return trainer_map_->label; },
                                 [&] {
                                   const Map& map = trainer_map_->map;
                                   Scope{map, converter_.config(), weights(), base_}.require(map.requirements);
                                   return weights().apply(moves);
                                 });
    return true;
  }

  void follow_table(bool is_fused) {
    const auto loading = models::Loading::of(converter_.config());
    if (!loading || !loading->converts() || !loading->is_exact()) return;
    std::vector<Move> moves;
    try {
      moves = (is_fused ? saving_moves : loading_moves)(*loading, weights(), catalog_);
    } catch (const Error& error) {
      // As above: some of the tensors that are fused with one another have been left out.
      if (error.code() != Errc::not_found) throw;
    }
    // The fold knows by itself what loading only renames, but has no config where a trainer's settings stand for it.
    if (!is_fused && !trainer_map_) std::erase_if(moves, [](const Move& move) { return move.operations.empty(); });
    take_wanted(std::move(moves));
  }

  static bool needs_moved(const AdaptedModules& adapter, const Move& move) {
    return adapter.names_output_of(move) && !adapter.names_input_of(move);
  }
  static bool needs_unmoved(const AdaptedModules& adapter, const Move& move) {
    return move.outputs && adapter.names_input_of(move) && !adapter.names_output_of(move);
  }

  void take_wanted(std::vector<Move> moves) {
    const auto some_adapter = [this](const auto& needs, const Move& move) {
      return std::any_of(adapters_.begin(), adapters_.end(), [&](const auto& one) { return needs(one, move); });
    };
    std::erase_if(moves, [&](const Move& move) { return !some_adapter(needs_moved, move); });
    for (const Move& move : moves) {
      if (some_adapter(needs_unmoved, move)) refuse_together();
    }
    if (!moves.empty()) wanted_undone_.push_back(weights().apply(moves));
  }

  /// The core answers Errc::unsupported by folding the adapters one after another.
  [[noreturn]] void refuse_together() const {
    const bool is_order_free = std::all_of(adapters_.begin() + 1, adapters_.end(),
                                           [](const AdaptedModules& adapter) { return adapter.only_adds(); });
    throw Error(
        is_order_free ? Errc::unsupported : Errc::invalid_argument,
        "the adapters name the same weights in different layouts, and a later one has DoRA or whole tensors",
        "name that one first, or fold them in separate runs; each then applies to the result of the one before");
  }

  /// The fold may have dropped a tensor, such as the head that a new one replaces.
  static void undo(std::vector<Move> moves, Weights& weights) {
    std::erase_if(moves, [&](const Move& move) { return !weights.contains(move.inputs.begin()->second.front()); });
    weights.apply(moves);
  }

  /// For what the fold added, such as a head that is no longer tied.
  void name_like_the_rest(const std::vector<std::string>& added, Converter& folded) const {
    Matched matched =
        match_rules(trainer_map_->map, Direction::forward,
                    Scope{trainer_map_->map, converter_.config(), folded.weights(), base_}, folded.weights(), catalog_);
    const auto is_added = [&added](const std::string& name) {
      return std::find(added.begin(), added.end(), name) != added.end();
    };
    if (const auto lost = std::find_if(matched.unmatched.begin(), matched.unmatched.end(), is_added);
        lost != matched.unmatched.end()) {
      throw Error(Errc::unsupported, concat(trainer_map_->label, " has no place for the adapter's ", quote(*lost)),
                  "convert the base with --layout hf first, and fold the adapter into that");
    }
    std::erase_if(matched.moves, [&](const Move& move) { return !is_added(move.inputs.begin()->second.front()); });
    folded.weights().apply(matched.moves);
  }

  CheckpointView base_;
  Converter converter_;
  Catalog& catalog_;
  std::vector<AdaptedModules> adapters_;
  std::string root_;
  std::optional<NamedMap> trainer_map_;
  std::vector<Move> trainer_map_undone_;
  std::vector<std::vector<Move>> wanted_undone_;
  bool needs_whole_model_ = false;
};

}  // namespace

bool move_to_adapters(const CheckpointView& base, std::string_view layout, std::span<const Operand> adapters,
                      Catalog& catalog) {
  if (layout == models::hf_layout) {
    const Value config = read_config(base, catalog);
    const auto loading = models::Loading::of(config);
    if (!loading || (!loading->converts() && !fused_projections_of(config))) return false;
  }
  Detour detour{base, layout, adapters, catalog};
  if (detour.needs_whole_model()) {
    Converter converter{base, catalog};
    converter.convert(layout, models::hf_layout);
    return converter.finish();
  }
  if (!detour.is_needed()) return false;
  catalog.set_tree({});
  detour.weights().describe();
  return true;
}

bool move_back(const CheckpointView& folded, const CheckpointView& base, std::string_view layout,
               std::span<const Operand> adapters, Catalog& catalog) {
  Converter converter{folded, catalog};
  Detour detour{base, layout, adapters, catalog};
  if (detour.needs_whole_model()) {
    converter.convert(models::hf_layout, layout);
    if (base.companion(models::config_file)) converter.keep_config();
    return converter.finish();
  }
  detour.undo(converter);
  catalog.set_tree(base.tree());
  converter.weights().describe();
  return true;
}

}  // namespace ferry::layout
