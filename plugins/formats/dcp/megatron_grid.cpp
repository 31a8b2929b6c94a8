#include "megatron_grid.hpp"

#include "pieces/numbered_name.hpp"

namespace ferry::megatron {
namespace {

constexpr std::string_view rank_file_name = "/model_optim_rng.pt";

std::string padded(std::size_t number, std::size_t width) {
  const std::string digits = concat(number);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

Value iteration_in(const Value& tree) {
  const Value* iteration = tree.find("iteration");
  return iteration != nullptr ? *iteration : Value{};
}

}  // namespace

std::vector<std::string_view> find_rank_files(const Input& input) {
  std::vector<std::string_view> paths;
  for (const std::string_view entry : input.entries) {
    if (!entry.ends_with(rank_file_name)) continue;
    const std::string_view folder = entry.substr(0, entry.size() - rank_file_name.size());
    const auto fits = [folder](const char* pattern) { return pieces::numbers_in(folder, pattern).has_value(); };
    if (fits("mp_rank_#") || fits("mp_rank_#_#") || fits("mp_rank_#_#_#")) paths.push_back(entry);
  }
  return paths;
}

Grid::Grid(const std::vector<std::string_view>& paths, Catalog& catalog) {
  first_tree_ = files_.emplace_back(std::string{paths.front()}, catalog).state.tree();
  read_sizes(paths.size());
  const std::uint64_t count = checked_mul(checked_mul(tensor_ranks_, stages_), expert_ranks_);
  const std::string sizes =
      concat("the saved arguments give ", count_of(tensor_ranks_, "tensor rank"), ", ",
             count_of(stages_, "pipeline stage"), " and ", count_of(expert_ranks_, "expert rank"));
  for (std::size_t place = 0; place < count; ++place) {
    if (std::binary_search(paths.begin(), paths.end(), path_of(place))) continue;
    throw Error(Errc::not_found, concat("the file ", quote(path_of(place)), " is missing: ", sizes),
                "each file has only a piece of the model; copy every rank's folder into this one");
  }
  if (paths.size() != count || paths.front() != path_of(0)) {
    throw Error(Errc::malformed, concat("there are the files of ", paths.size(), " ranks, but ", sizes),
                "remove the folders of another save");
  }
  for (std::size_t place = 1; place < count; ++place) {
    const pieces::RankFile& file = files_.emplace_back(path_of(place), catalog);
    if (iteration_in(file.state.tree()) == iteration_in(first_tree_)) continue;
    throw Error(Errc::malformed, concat(quote(file.path), " is of another iteration than ", quote(paths.front())),
                "take all the files from one save");
  }
}

void Grid::read_sizes(std::size_t path_count) {
  const auto tensor_ranks = argument("tensor_model_parallel_size");
  if (!tensor_ranks && path_count > 1) {
    throw Error(
        Errc::unsupported,
        concat(quote(files_.front().path),
               " has no 'args' with a tensor_model_parallel_size, so it is not known how the ranks cut the model"),
        "export the model with the code that made it");
  }
  tensor_ranks_ = tensor_ranks.value_or(1);
  stages_ = argument("pipeline_model_parallel_size").value_or(1);
  expert_ranks_ = argument("expert_model_parallel_size").value_or(1);
  if (argument("num_experts") && argument("expert_tensor_parallel_size").value_or(tensor_ranks_) != tensor_ranks_) {
    throw Error(
        Errc::unsupported,
        "its expert_tensor_parallel_size is not its tensor_model_parallel_size, so the folders' names do not say "
        "which piece of an expert each file has",
        "save it from Megatron with --ckpt-format torch_dist");
  }
}

/// A stage or an expert rank is in the name only if there are several.
std::string Grid::path_of(std::size_t place) const {
  const std::size_t group = place / tensor_ranks_;
  return concat("mp_rank_", padded(place % tensor_ranks_, 2), stages_ > 1 ? '_' + padded(group / expert_ranks_, 3) : "",
                expert_ranks_ > 1 ? '_' + padded(group % expert_ranks_, 3) : "", rank_file_name);
}

std::vector<const pieces::RankFile*> Grid::files_from(std::size_t first, std::size_t count) const {
  std::vector<const pieces::RankFile*> chosen;
  chosen.reserve(count);
  for (std::size_t place = first; place < first + count; ++place) chosen.push_back(&files_[place]);
  return chosen;
}

std::vector<const pieces::RankFile*> Grid::tensor_group(std::size_t stage, std::size_t expert_rank) const {
  return files_from((stage * expert_ranks_ + expert_rank) * tensor_ranks_, tensor_ranks_);
}

std::vector<const pieces::RankFile*> Grid::stage(std::size_t stage) const {
  return files_from(stage * expert_ranks_ * tensor_ranks_, expert_ranks_ * tensor_ranks_);
}

std::optional<std::uint64_t> Grid::argument(std::string_view name) const {
  const Value* arguments = first_tree_.find("args");
  if (arguments == nullptr) return std::nullopt;
  const Value* value = (arguments->is(Value::Kind::object) ? arguments->state() : *arguments).find(name);
  if (value == nullptr || !value->is(Value::Kind::integer) || value->as_integer() < 1) return std::nullopt;
  return value->bits;
}

}  // namespace ferry::megatron
