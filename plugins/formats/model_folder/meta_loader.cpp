#include "meta_loader.hpp"

#include "ferry/names.hpp"
#include "models/config.hpp"
#include "models/files.hpp"
#include "models/layouts.hpp"
#include "pieces/model_parallel.hpp"
#include "pieces/numbered_name.hpp"
#include "pieces/rank_files.hpp"

namespace ferry::index {
namespace {

using pieces::RankFile;
using pieces::Sharing;

constexpr std::string_view query_name = "layers.0.attention.wq.weight";

std::string consolidated_file(std::uint64_t rank) {
  return concat("consolidated.", rank < 10 ? "0" : "", rank, ".pth");
}

std::set<std::uint64_t> consolidated_ranks(const Input& input) {
  std::set<std::uint64_t> ranks;
  for (const std::string_view entry : input.entries) {
    const auto numbers = pieces::numbers_in(entry, "consolidated.#.pth");
    if (numbers && entry == consolidated_file(numbers->front())) ranks.insert(numbers->front());
  }
  return ranks;
}

[[noreturn]] void refuse_missing_rank(std::uint64_t rank, std::string_view evidence) {
  throw Error(Errc::not_found,
              concat("the file of rank ", rank, ", ", quote(consolidated_file(rank)), ", is missing", evidence),
              "each file has only a piece of every matrix; copy them all into one folder");
}

/// The sizes of the whole model, which no rank's matrices show by themselves.
struct WholeSizes {
  WholeSizes(const Input& input, const RankFile& first, Catalog& catalog) {
    const ShapeView query = first.shape_of(query_name);
    if (query.size() != 2 || query.front() == 0) {
      throw Error(Errc::unsupported,
                  concat(quote(first.path), " has no matrix ", quote(query_name),
                         ", so it is not known how the ranks cut this model"),
                  "only Llama's files are joined; export the model with the code that made it");
    }
    hidden = query_rows = query.back();
    if (!input.has_entry(models::params_file)) return;
    const Value params = config::read_json(catalog.open_file(models::params_file), catalog);
    const auto number = [&params](std::string_view key) -> std::uint64_t {
      const Value* value = params.find(key);
      return value != nullptr && value->is(Value::Kind::integer) && value->bits <= UINT32_MAX ? value->bits : 0;
    };
    if (number("n_heads") == 0) return;
    if (number("head_dim") != 0) query_rows = number("n_heads") * number("head_dim");
    key_rows = checked_mul(query_rows / number("n_heads"), number("n_kv_heads"));
  }

  std::uint64_t hidden = 0;
  std::uint64_t query_rows = 0;
  std::uint64_t key_rows = 0;  ///< 0 if params.json does not say.
};

/// The files do not say how many there are, but together they must have all of the query's rows.
void require_all_query_rows(const std::vector<RankFile>& files, const WholeSizes& whole) {
  const std::uint64_t rows = checked_mul(files.front().shape_of(query_name).front(), files.size());
  if (rows == whole.query_rows) return;
  const std::string evidence = concat(": the ", files.size(), " files have ", rows, " rows of ", quote(query_name),
                                      ", and the model has ", whole.query_rows);
  if (rows < whole.query_rows) refuse_missing_rank(files.size(), evidence);
  throw Error(Errc::malformed, "there are too many files" + evidence, "remove those of another save");
}

bool is_key_or_value(std::string_view name) {
  return name.ends_with(".attention.wk.weight") || name.ends_with(".attention.wv.weight");
}

Sharing sharing_in_llama(std::string_view name, ShapeView piece, const WholeSizes& whole) {
  // Llama 2 cuts the embedding by columns, and Llama 3 by rows.
  if (name == "tok_embeddings.weight")
    return !piece.empty() && piece.back() < whole.hidden ? Sharing::columns : Sharing::rows;
  if (name.ends_with("norm.weight") || name.ends_with("rope.freqs")) return Sharing::copies;
  if (name.ends_with(".attention.wo.weight") || name.ends_with(".feed_forward.w2.weight")) return Sharing::columns;
  const bool has_rows = name == "output.weight" || name.ends_with(".attention.wq.weight") || is_key_or_value(name) ||
                        name.ends_with(".feed_forward.w1.weight") || name.ends_with(".feed_forward.w3.weight");
  return has_rows ? Sharing::rows : Sharing::unknown;
}

/// With more ranks than key heads, neighbouring ranks hold the same head. Returns the first rank of each such run.
std::vector<const RankFile*> without_repeated_heads(std::string_view name, const std::vector<const RankFile*>& ranks,
                                                    const WholeSizes& whole) {
  const ShapeView piece = ranks.front()->shape_of(name);
  const std::uint64_t distinct = piece.empty() || piece.front() == 0 ? 0 : whole.key_rows / piece.front();
  if (distinct == 0 || distinct >= ranks.size() || ranks.size() % distinct != 0) return ranks;
  const std::size_t run = ranks.size() / distinct;
  std::vector<const RankFile*> firsts;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    if (at % run == 0) firsts.push_back(ranks[at]);
    const CheckpointView& first = firsts.back()->state;
    const CheckpointView& own = ranks[at]->state;
    if (is_same_tensor(first, first.find(name).value_or(0), own, own.find(name).value_or(0))) continue;
    throw Error(Errc::malformed,
                concat("tensor ", quote(name), " differs between ", quote(firsts.back()->path), " and ",
                       quote(ranks[at]->path), ", which by the n_kv_heads of params.json hold the same head"),
                "take the files and params.json from one release");
  }
  return firsts;
}

void join_consolidated(const Input& input, std::size_t count, Catalog& catalog) {
  std::vector<RankFile> files;
  std::vector<const RankFile*> ranks;
  files.reserve(count);
  for (std::size_t rank = 0; rank < count; ++rank) {
    ranks.push_back(&files.emplace_back(consolidated_file(rank), catalog));
    pieces::require_same_names(files.front(), files.back(), [](std::string_view) { return true; });
  }
  const WholeSizes whole{input, files.front(), catalog};
  require_all_query_rows(files, whole);
  const auto chosen = pieces::chosen_rank(catalog);
  if (chosen && *chosen >= count) pieces::refuse_chosen_rank(*chosen);

  pieces::Joiner joiner{catalog, chosen};
  for (std::size_t index = 0; index < files.front().state.size(); ++index) {
    const TensorInfo piece = files.front().state.tensor(index);
    joiner.add(piece.name, piece.name,
               is_key_or_value(piece.name) ? without_repeated_heads(piece.name, ranks, whole) : ranks,
               sharing_in_llama(piece.name, piece.shape, whole));
  }
  joiner.finish();
}

/// The file's own format refuses it if it is only a piece.
void load_only_file(Catalog& catalog) {
  const std::string path = consolidated_file(0);
  const ChildCheckpoint file = catalog.open_child(catalog.open_file(path), path);
  for (std::size_t index = 0; index < file.size(); ++index) catalog.copy_tensor(file, index);
  const Value metadata = file.metadata();
  for (std::size_t at = 0; at < metadata.entry_count(); ++at)
    catalog.set_metadata(metadata.key_at(at).text, metadata.value_at(at));
  catalog.set_tree(file.tree());
}

}  // namespace

Match MetaLoader::probe(const Input& input) const {
  const bool is_ours = input.is_folder() && !consolidated_ranks(input).empty() && !pieces::has_usual_model(input) &&
                       !input.has_entry(models::mistral_weights_file);
  return is_ours ? Match::certain : Match::no;
}

void MetaLoader::load(const Input& input, Catalog& catalog) const {
  const std::set<std::uint64_t> ranks = consolidated_ranks(input);
  if (ranks.empty())
    throw Error(Errc::unknown_format, "it is no folder with consolidated.NN.pth files", "leave out --from");
  for (std::uint64_t rank = 0; rank < ranks.size(); ++rank) {
    if (!ranks.contains(rank)) refuse_missing_rank(rank, "");
  }
  ranks.size() == 1 ? load_only_file(catalog) : join_consolidated(input, ranks.size(), catalog);
}

}  // namespace ferry::index
