#include "megatron_ranks.hpp"

#include "megatron_grid.hpp"
#include "megatron_names.hpp"

namespace ferry::megatron {
namespace {

using pieces::Sharing;

bool is_weight_name(std::string_view name) { return parse_name(name).has_value(); }

class RankJoiner {
 public:
  RankJoiner(const Grid& grid, Catalog& catalog)
      : grid_(grid), catalog_(catalog), joiner_(catalog, chosen_tensor_rank(grid, catalog)) {}

  void run() {
    // A virtual pipeline deals its chunks of layers out to the stages in turn, so that they follow in this order.
    std::map<std::pair<std::uint64_t, std::size_t>, std::vector<StoredName>> runs;
    for (std::size_t stage = 0; stage < grid_.stages(); ++stage) {
      const pieces::RankFile& first = grid_.at(0, stage, 0);
      for (const pieces::RankFile* other : grid_.stage(stage))
        pieces::require_same_names(first, *other, is_weight_name);
      for (std::size_t index = 0; index < first.state.size(); ++index) {
        if (const auto name = parse_name(first.state.tensor(index).name)) runs[{name->chunk, stage}].push_back(*name);
      }
    }
    for (const auto& [place, names] : runs) add_run(place.second, names);
    require_all_layers();
    joiner_.finish();
    set_tree();
  }

 private:
  static std::optional<std::size_t> chosen_tensor_rank(const Grid& grid, const Session& session) {
    const auto chosen = pieces::chosen_rank(session);
    if (chosen && *chosen >= grid.tensor_ranks()) pieces::refuse_chosen_rank(*chosen);
    return chosen;
  }

  /// Each run numbers its layers from 0, and each expert rank its experts.
  void add_run(std::size_t stage, const std::vector<StoredName>& names) {
    std::uint64_t layer_count = 0;
    std::uint64_t expert_count = 0;
    for (const StoredName& name : names) {
      if (name.layer) layer_count = std::max(layer_count, name.layer->value + 1);
      if (name.expert) expert_count = std::max(expert_count, name.expert->value + 1);
    }
    for (const StoredName& name : names) {
      const Sharing sharing = sharing_of(name, grid_.at(0, stage, 0));
      for (std::size_t expert_rank = 0; expert_rank < (name.expert ? grid_.expert_ranks() : 1); ++expert_rank) {
        // Other expert ranks repeat whatever is no expert. Only the small copies among that are compared.
        const bool spans_stage = !name.expert && (sharing == Sharing::copies || sharing == Sharing::unknown);
        add(name.renumbered(layer_total_, expert_rank * expert_count), name,
            spans_stage ? grid_.stage(stage) : grid_.tensor_group(stage, expert_rank), sharing);
      }
    }
    layer_total_ += layer_count;
  }

  void add(const std::string& key, const StoredName& stored, const std::vector<const pieces::RankFile*>& ranks,
           Sharing sharing) {
    if (!keys_.insert(key).second) {
      throw Error(
          Errc::unsupported,
          concat("several pipeline stages have the tensor ", quote(key), ", among them ", quote(ranks[0]->path)),
          "only megatron-core's GPTModel is joined; export this one with the code that made it");
    }
    const std::string name = "model." + key;
    joiner_.add(name, stored.whole, ranks, sharing);
    model_.append(key, Value::tensor(name));
  }

  void require_all_layers() const {
    if (model_.items.empty()) {
      throw Error(Errc::unsupported, concat(quote(grid_.at(0, 0, 0).path), " has no tensors under 'model'"),
                  "export the model with the code that made it");
    }
    if (grid_.file_count() == 1) return;
    if (layer_total_ == 0) {
      throw Error(Errc::unsupported,
                  "its tensors are not under 'decoder.layers', as those of megatron-core's GPTModel are",
                  "other models are not joined here, so export it with the code that made it");
    }
    if (const std::uint64_t saved = grid_.argument("num_layers").value_or(layer_total_); saved != layer_total_) {
      throw Error(Errc::malformed,
                  concat("the stages hold ", count_of(layer_total_, "layer"), ", but the saved num_layers is ", saved),
                  "the files may come from different saves; take them all from one");
    }
  }

  void set_tree() {
    Value tree = Value::dict();
    const Value& saved = grid_.first_tree();
    for (const char* key : {"args", "checkpoint_version", "iteration"}) {
      if (const Value* value = saved.find(key)) tree.append(key, *value);
    }
    // A change of layout checks the arguments, so "--root model" must not lose them.
    if (const Value* arguments = saved.find("args"); arguments != nullptr && !catalog_.wants_tensor("args"))
      model_.append("args", *arguments);
    if (saved.find("optimizer") != nullptr) catalog_.note("the optimizer's state is not joined, and was left out");
    tree.append("model", std::move(model_));
    catalog_.set_tree(tree);
  }

  const Grid& grid_;
  Catalog& catalog_;
  pieces::Joiner joiner_;
  std::uint64_t layer_total_ = 0;
  std::set<std::string> keys_;
  Value model_ = Value::dict();
};

}  // namespace

bool has_rank_folders(const Input& input) { return !find_rank_files(input).empty(); }

void join_rank_folders(const Input& input, Catalog& catalog) {
  const Grid grid{find_rank_files(input), catalog};
  RankJoiner{grid, catalog}.run();
}

}  // namespace ferry::megatron
