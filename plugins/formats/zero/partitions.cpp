#include "partitions.hpp"

#include <set>

namespace ferry::zero {
namespace {

using torch::StoredTensor;

[[noreturn]] void mixed(const std::string& cause) {
  throw Error(Errc::malformed, cause, "the files may come from different saves; take them all from one");
}

void refuse_mixed_steps(const std::string& cause, const Session& session) {
  if (session.option(mixed_steps_option.name) == "allow") return session.warn(cause);
  throw Error(Errc::malformed, cause,
              "take all the files from one save; if they are, as when training went on with a new optimizer, pass -i "
              "mixed-steps=allow");
}

}  // namespace

Partitions::Partitions(const Step& step, Catalog& catalog, pieces::LostFiles& lost)
    : step_(step), catalog_(catalog), lost_(lost) {
  std::set<std::string> unread{step.optimizer_files.begin(), step.optimizer_files.end()};
  while (first_ ? ranks_.size() < first_->rank_count : !unread.empty()) {
    const std::string name = step.optimizer_file(ranks_.size());
    unread.erase(name);
    std::optional<OptimizerState> state;
    lost.attempt(step.folder + name, catalog, [&](const Source& file) { state.emplace(file, catalog); });
    ranks_.emplace_back();
    if (!state) continue;
    if (!first_) first_ = state;
    if (state->is_stage3 != first_->is_stage3 || state->rank_count != first_->rank_count ||
        state->groups.size() != first_->groups.size() || state->paddings != first_->paddings)
      mixed(quote(name) + " differs from the ranks before it in its stage, its count of ranks or its groups");
    if (!step_count_) step_count_ = state->step_count;
    if (state->step_count && state->step_count != step_count_) {
      refuse_mixed_steps(concat(quote(name), " is from another step than the ranks before it: ", *state->step_count,
                                ", not ", step_count_.value_or(0)),
                         catalog);
    }
    ranks_.back() = std::move(state->groups);
  }
  if (!first_) lost.report(catalog);
  if (ranks_.size() > first_->rank_count) unread.insert(step.optimizer_file(ranks_.size() - 1));
  if (!unread.empty())
    mixed(concat("it was saved by ", count_of(first_->rank_count, "rank"), ", but also has ", quote_some(unread)));
}

const StoredTensor* Partitions::vector(std::size_t rank, std::size_t group) const {
  return ranks_[rank].empty() ? nullptr : &ranks_[rank][group];
}

std::uint64_t Partitions::length(std::size_t rank, std::size_t group) const {
  return ranks_[rank].empty() ? 0 : element_count(ranks_[rank][group].shape);
}

std::uint64_t Partitions::longest(std::size_t group) const {
  std::uint64_t most = 0;
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) most = std::max(most, length(rank, group));
  return most;
}

void Partitions::append(Strand& strand, const StoredTensor* vector, std::uint64_t size) {
  strand.append(vector, size);
  if (vector == nullptr || element_count(vector->shape) == size) return;
  lost_.add({Errc::malformed, concat(quote(vector->source.file_name()), " has a vector of ",
                                     count_of(element_count(vector->shape), "weight"), " where ", size, " belong")});
}

std::uint64_t Partitions::share_of(const Parameter& parameter) const {
  const std::uint64_t count = element_count(parameter.shape);
  return count / ranks_.size() + (count % ranks_.size() == 0 ? 0 : 1);
}

void Partitions::require_used_up(const Strand& strand, std::uint64_t slack, std::size_t last_rank) {
  if (strand.position() <= strand.size() && strand.size() - strand.position() <= slack) return;
  lost_.add({Errc::malformed,
             concat("the parameters need ", count_of(strand.position(), "weight"), ", but those that end in ",
                    quote(step_.optimizer_file(last_rank)), " are ", strand.size())});
}

/// Stages 1 and 2 flatten each group, and cut it into equal parts, of which the last ones may lack their padding.
void Partitions::cut_groups(const ModelState& model, const TakeParameter& take) {
  if (model.groups.size() != first_->groups.size())
    mixed(concat("the model has ", count_of(model.groups.size(), "group"), ", but the ranks ", first_->groups.size()));
  const std::vector<Shape>& paddings = first_->paddings;
  for (std::size_t group = 0; group < model.groups.size(); ++group) {
    const std::vector<Parameter>& parameters = model.groups[group];
    if (!paddings.empty() && (group >= paddings.size() || paddings[group].size() != parameters.size()))
      mixed(concat("the paddings of group ", group, " are not one for each parameter"));

    std::size_t last = ranks_.size() - 1;
    while (last > 0 && length(last, group) == 0) --last;
    const std::uint64_t part = longest(group);
    Strand strand;
    for (std::size_t rank = 0; rank <= last; ++rank)
      append(strand, vector(rank, group), rank < last ? part : length(rank, group));
    for (std::size_t at = 0; at < parameters.size(); ++at) {
      std::vector<Segment> segments;
      strand.take(0, element_count(parameters[at].shape), segments);
      strand.skip(paddings.empty() ? 0 : paddings[group][at]);
      take(parameters[at], std::move(segments));
    }
    require_used_up(strand, padding_to(strand.position(), 2 * ranks_.size()), last);
  }
}

/// Stage 3 cuts each parameter into equal parts. A rank's vectors are its parts of all of them, in order.
void Partitions::cut_parameters(const ModelState& model, const TakeParameter& take) {
  std::vector<Strand> strands(ranks_.size());
  for (std::size_t group = 0; group < first_->groups.size(); ++group) {
    const std::uint64_t size = longest(group);
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) append(strands[rank], vector(rank, group), size);
  }
  for (const std::vector<Parameter>& group : model.groups) {
    for (const Parameter& parameter : group) {
      const std::uint64_t count = element_count(parameter.shape);
      const std::uint64_t share = share_of(parameter);
      std::vector<Segment> segments;
      std::uint64_t start = 0;
      for (Strand& strand : strands) {
        const std::uint64_t held = std::min(share, count - start);
        strand.take(start, start + held, segments);
        strand.skip(share - held);
        start += held;
      }
      take(parameter, std::move(segments));
    }
  }
  require_used_up(strands.front(), 0, 0);
}

void Partitions::find_trained(const ModelState& model, const TakeParameter& take) {
  is_stage3() ? cut_parameters(model, take) : cut_groups(model, take);
}

void Partitions::require_same_step(const ModelState& model) const {
  if (!step_count_ || *step_count_ < 0 || model.step_count <= 0) return;
  const std::int64_t lead = *step_count_ - model.step_count;
  if (lead > 0 ? lead == 1 && model.may_have_setup_step : -lead <= model.skipped_count) return;
  refuse_mixed_steps(
      concat(quote(model.file_name), " is from step ", model.step_count,
             ", but the optimizer's files, which hold the trained weights, are from step ", *step_count_),
      catalog_);
}

void Partitions::find_frozen(const ModelState& model, const TakeParameter& take) {
  if (model.frozen.empty()) return;
  std::vector<Strand> strands(model.frozen.size());
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    const std::string name = step_.model_file(rank);
    std::optional<ModelState> other;
    if (rank > 0)
      lost_.attempt(step_.folder + name, catalog_, [&](const Source& file) { other.emplace(file, catalog_); });
    if (other && other->step_count != model.step_count) {
      refuse_mixed_steps(
          concat(quote(name), " is from step ", other->step_count, ", but rank 0's from step ", model.step_count),
          catalog_);
    }
    const ModelState* state = rank == 0 ? &model : other ? &*other : nullptr;
    for (std::size_t at = 0; at < strands.size(); ++at) {
      const Parameter& parameter = model.frozen[at];
      append(strands[at], state == nullptr ? nullptr : &state->fragment_of(parameter), share_of(parameter));
    }
  }
  for (std::size_t at = 0; at < strands.size(); ++at) {
    std::vector<Segment> segments;
    strands[at].take(0, element_count(model.frozen[at].shape), segments);
    take(model.frozen[at], std::move(segments));
  }
}

}  // namespace ferry::zero
