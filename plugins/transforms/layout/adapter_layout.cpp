#include "adapter_layout.hpp"

#include <unordered_set>

#include "converter.hpp"
#include "lora/keys.hpp"
#include "lora/wrappers.hpp"
#include "models/layouts.hpp"
#include "table_moves.hpp"

namespace ferry::layout {
namespace {

/// No module's own path is longer, and a name's endings take memory as the square of its length.
constexpr std::size_t longest_compared_path = 256;

/// The modules that adapters change. Trainers put all kinds of words before a path, so only the ends are compared.
class AdaptedModules {
 public:
  explicit AdaptedModules(std::span<const Operand> adapters) {
    for (const Operand& adapter : adapters) {
      const lora::Keys keys{adapter.checkpoint};
      for (std::size_t index = 0; index < adapter.checkpoint.size(); ++index) {
        const std::string path = lora::flattened(keys.parse(adapter.checkpoint.tensor(index).name).module);
        for (const std::string_view ending : endings_of(path)) endings_.emplace(ending);
      }
    }
  }

  /// Whether the adapters' names fit what the move makes better than what it takes.
  bool want(const Move& move) const {
    if (!move.outputs) return false;
    std::size_t taken = 0;
    for (const auto& [numbers, names] : move.inputs) taken = std::max(taken, longest_match(names));
    return longest_match(move.outputs({})) > taken;
  }

  /// Whether some module has a path of several words in common with one of these weights.
  bool name_some_of(const Weights& weights) const {
    constexpr std::size_t telling_words = 4;
    const std::vector<std::string_view> names = weights.names();
    return std::any_of(names.begin(), names.end(),
                       [this](auto name) { return longest_match({std::string{name}}) >= telling_words; });
  }

 private:
  /// Those that start a word, from the longest to the shortest.
  static std::vector<std::string_view> endings_of(std::string_view path) {
    std::vector<std::string_view> endings;
    for (std::size_t at = path.size() - std::min(path.size(), longest_compared_path); at < path.size(); ++at) {
      if (at == 0 || path[at - 1] == '_') endings.push_back(path.substr(at));
    }
    return endings;
  }

  /// In words.
  std::size_t longest_match(const std::vector<std::string>& names) const {
    std::size_t longest = 0;
    for (const std::string& name : names) {
      const std::string path = lora::flattened(std::string_view{name}.substr(0, name.rfind('.')));
      const std::vector<std::string_view> endings = endings_of(path);
      const auto found = std::find_if(endings.begin(), endings.end(),
                                      [this](auto one) { return endings_.contains(std::string{one}); });
      longest = std::max(longest, std::size_t(endings.end() - found));
    }
    return longest;
  }

  std::unordered_set<std::string> endings_;
};

/// Moves a base's tensors, and remembers how to undo that.
class Detour {
 public:
  Detour(const CheckpointView& base, std::string_view layout, std::span<const Operand> adapters, Catalog& catalog)
      : base_(base),
        converter_(base, catalog),
        catalog_(catalog),
        modules_(adapters),
        root_(converter_.strip_root(layout)) {
    const bool is_hub = layout == models::hub_of(layout);
    if (layout == models::diffusers_layout) {
      follow_map("original", Direction::forward);
    } else if (!is_hub && layout != models::fused_layout) {
      follow_map(layout, Direction::backward);
    }
    if (models::hub_of(layout) == models::hf_layout &&
        (is_hub || layout == models::fused_layout || !map_undone_.empty()))
      follow_table(layout == models::fused_layout);
  }

  bool is_needed() const { return !map_undone_.empty() || !table_undone_.empty(); }
  Weights& weights() { return converter_.weights(); }

  void undo(Converter& folded) {
    std::vector<std::string> added;
    for (const std::string_view name : folded.weights().names()) {
      if (!weights().contains(std::string{name})) added.emplace_back(name);
    }
    undo(table_undone_, folded.weights());
    if (!added.empty() && moves_whole_model_) name_like_the_rest(added, folded);
    undo(map_undone_, folded.weights());
    std::vector<Move> moves;
    for (const std::string_view name : folded.weights().names()) {
      if (!models::is_trainer_state(name)) moves.push_back(renaming(std::string{name}, concat(root_, name)));
    }
    folded.weights().apply(moves);
  }

 private:
  void follow_map(std::string_view layout, Direction direction) {
    // An adapter with the base's own names needs no map, and so no config or known family.
    moves_whole_model_ = models::hub_of(layout) == models::hf_layout;
    if (moves_whole_model_ && modules_.name_some_of(weights())) return;
    map_ = moves_whole_model_ ? converter_.map_for(layout, direction) : converter_.find_map(layout, direction);
    if (!map_) return;
    std::vector<Move> moves = converter_.match(*map_, direction).moves;
    // A language model moves as a whole, so that the fold sees its ties. A pipeline's adapter may mix both layouts.
    std::erase_if(moves,
                  [this](const Move& move) { return moves_whole_model_ ? !move.outputs : !modules_.want(move); });
    map_undone_ = within([this] { return map_->label; }, [&] { return weights().apply(moves); });
  }

  void follow_table(bool is_fused) {
    const auto loading = models::Loading::of(converter_.config());
    if (!loading || !loading->converts() || !loading->is_exact()) return;
    std::vector<Move> moves = (is_fused ? saving_moves : loading_moves)(*loading, weights(), catalog_);
    // The fold knows by itself what loading only renames.
    std::erase_if(moves,
                  [&](const Move& move) { return (!is_fused && move.operations.empty()) || !modules_.want(move); });
    table_undone_ = weights().apply(moves);
  }

  /// The fold may have dropped a tensor, such as the head that a new one replaces.
  static void undo(std::vector<Move> moves, Weights& weights) {
    std::erase_if(moves, [&](const Move& move) { return !weights.contains(move.inputs.begin()->second.front()); });
    weights.apply(moves);
  }

  /// For what the fold added, such as a head that is no longer tied.
  void name_like_the_rest(const std::vector<std::string>& added, Converter& folded) const {
    Matched matched =
        match_rules(map_->map, Direction::forward, Scope{map_->map, converter_.config(), folded.weights(), base_},
                    folded.weights(), catalog_);
    const auto is_added = [&added](const std::string& name) {
      return std::find(added.begin(), added.end(), name) != added.end();
    };
    if (const auto lost = std::find_if(matched.unmatched.begin(), matched.unmatched.end(), is_added);
        lost != matched.unmatched.end()) {
      throw Error(Errc::unsupported, concat(map_->label, " has no place for the adapter's ", quote(*lost)),
                  "convert the base with --layout hf first, and fold the adapter into that");
    }
    std::erase_if(matched.moves, [&](const Move& move) { return !is_added(move.inputs.begin()->second.front()); });
    folded.weights().apply(matched.moves);
  }

  CheckpointView base_;
  Converter converter_;
  Catalog& catalog_;
  AdaptedModules modules_;
  std::string root_;
  std::optional<NamedMap> map_;
  bool moves_whole_model_ = false;
  std::vector<Move> map_undone_;
  std::vector<Move> table_undone_;
};

}  // namespace

bool move_to_adapters(const CheckpointView& base, std::string_view layout, std::span<const Operand> adapters,
                      Catalog& catalog) {
  if (layout == models::hf_layout) {
    const auto loading = models::Loading::of(read_config(base, catalog));
    if (!loading || !loading->converts()) return false;
  }
  Detour detour{base, layout, adapters, catalog};
  if (!detour.is_needed()) return false;
  catalog.set_tree({});
  detour.weights().describe();
  return true;
}

bool move_back(const CheckpointView& folded, const CheckpointView& base, std::string_view layout,
               std::span<const Operand> adapters, Catalog& catalog) {
  Converter converter{folded, catalog};
  Detour{base, layout, adapters, catalog}.undo(converter);
  catalog.set_tree(base.tree());
  converter.weights().describe();
  return true;
}

}  // namespace ferry::layout
