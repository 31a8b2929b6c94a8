#include "pieces/last_ranks.hpp"

#include <set>

namespace ferry::pieces {
namespace {

bool is_proven_by_short_piece(const Cuts& cuts, std::uint64_t rank_count) {
  const bool may_any_go_on =
      std::any_of(cuts.begin(), cuts.end(), [](const auto& entry) { return entry.second.may_go_on(); });
  return std::any_of(cuts.begin(), cuts.end(), [&](const auto& entry) {
    const Cut& cut = entry.second;
    return cut.piece_count() == rank_count && cut.ends_short() && (cut.rules_out_more_ranks() || !may_any_go_on);
  });
}

/// What the model that --companions names says of the ranks' tensors.
struct ReferenceFit {
  std::set<std::string, std::less<>> confirmed;  ///< The tensors that it shows to be whole.
  std::uint64_t most_pieces = 0;                 ///< Of any of those.
  std::string mismatch;                          ///< Why there are none.
};

/// The ranks must have all of the model, under `prefix`. A name that is tied there may be left out.
void compare_with_reference(const Cuts& cuts, std::string_view prefix, const CheckpointView& reference,
                            ReferenceFit& fit) {
  std::vector<const Cuts::value_type*> matched;
  for (std::size_t index = 0; index < reference.size(); ++index) {
    const TensorInfo wanted = reference.tensor(index);
    const auto found = cuts.find(concat(prefix, wanted.name));
    if (found == cuts.end() && wanted.tied_to) continue;
    if (found == cuts.end()) {
      fit.mismatch = concat("has the tensor ", quote(wanted.name), ", which they lack");
      return;
    }
    if (found->second.shape() != Shape{wanted.shape.begin(), wanted.shape.end()}) {
      fit.mismatch = concat("has the shape ", shape_text(wanted.shape), " for ", quote(wanted.name),
                            ", where they have ", shape_text(found->second.shape()));
      return;
    }
    matched.push_back(&*found);
  }
  for (const auto* entry : matched) {
    fit.confirmed.insert(entry->first);
    fit.most_pieces = std::max(fit.most_pieces, entry->second.piece_count());
  }
}

ReferenceFit fit_reference(const Cuts& cuts, Catalog& catalog) {
  ReferenceFit fit;
  const auto reference = catalog.open_reference();
  if (!reference || reference->size() == 0) return fit;
  // A trainer keeps the model under a key such as "model", and perhaps an average of it under another.
  const std::string_view first = reference->tensor(0).name;
  const std::string dotted = concat('.', first);
  fit.mismatch = concat("has the tensor ", quote(first), ", which they lack");
  for (const auto& entry : cuts) {
    const std::string_view name = entry.first;
    if (name == first || name.ends_with(dotted))
      compare_with_reference(cuts, name.substr(0, name.size() - first.size()), *reference, fit);
  }
  if (!fit.confirmed.empty()) fit.mismatch.clear();
  return fit;
}

}  // namespace

void check_given_rank_count(std::uint64_t present_count, const Session& session) {
  if (!session.option(ranks_option.name)) return;
  const std::uint64_t given = session.number_option(ranks_option.name, 1, 1, UINT64_MAX);
  if (given == present_count) return;
  const std::string found = concat("the folder has the files of ", count_of(present_count, "rank"));
  if (given > present_count) {
    throw Error(Errc::not_found,
                concat(found, ", so those of ", given - present_count, " of the ", given, " are missing"),
                "copy every rank's files into one folder; only a rank that had nothing to save, and so wrote no file, "
                "does not count");
  }
  throw Error(Errc::invalid_argument, concat(found, ", but -i ranks says ", given),
              "correct the number, or remove the files of an older save with more ranks");
}

void require_last_ranks(const Cuts& cuts, std::uint64_t present_count, std::string_view absence, Catalog& catalog) {
  check_given_rank_count(present_count, catalog);
  if (catalog.option(ranks_option.name)) {
    if (!absence.empty()) catalog.note(concat(absence, "; it is taken that nothing was saved there"));
    return;
  }
  if (absence.empty() && is_proven_by_short_piece(cuts, present_count)) return;
  // A hole is the better error.
  catalog.check_coverage();

  // A tensor that the reference lacks is whole too, unless it is cut among more ranks than any that it has.
  const ReferenceFit fit = fit_reference(cuts, catalog);
  const auto is_cut_finer = [&](const auto& entry) { return entry.second.piece_count() > fit.most_pieces; };
  if (!fit.confirmed.empty() && std::none_of(cuts.begin(), cuts.end(), is_cut_finer)) return;

  const std::string cause = concat("the files of ", count_of(present_count, "rank"),
                                   " are there, and nothing shows that these are all", absence.empty() ? "" : ": ",
                                   absence, fit.mismatch.empty() ? "" : "; the model in --companions ", fit.mismatch);
  const std::string hint =
      concat("pass -i ranks=N with the number of ranks that saved it, as its job's settings give it",
             fit.mismatch.empty() && fit.confirmed.empty() ? ", or --companions with a model of the same shapes" : "");
  if (fit.confirmed.empty()) {
    catalog.warn("the last ranks may be missing, so tensors may be too small or absent; they are listed, but not read");
    return catalog.refuse_all_reading(cause, hint);
  }
  catalog.note("the last ranks may be missing, so only the tensors of the model in --companions can be read");
  for (const auto& entry : cuts) {
    if (!fit.confirmed.contains(entry.first)) catalog.refuse_reading(entry.first, cause, hint);
  }
}

}  // namespace ferry::pieces
