#include "tie_flag.hpp"

#include "models/model.hpp"

namespace ferry::index {
namespace {

/// Two stored names of the tie whose values differ. Values of different dtypes cannot be compared by their bytes.
std::optional<std::pair<std::string, std::string>> differing_names(const models::Tie& tie, const Tensors& tensors) {
  const HeldTensor* first = nullptr;
  for (const models::Slot& slot : tie) {
    if (!slot.index) continue;
    const HeldTensor& tensor = tensors[*slot.index];
    if (first == nullptr) {
      first = &tensor;
    } else if (first->info().dtype == tensor.info().dtype && !is_same(*first, tensor)) {
      return std::pair{slot.name, std::string{first->info().name}};
    }
  }
  return std::nullopt;
}

bool is_stored_whole(const models::Tie& tie) {
  return std::all_of(tie.begin(), tie.end(), [](const models::Slot& slot) { return slot.index.has_value(); });
}

}  // namespace

std::optional<BrokenTie> find_broken_tie(const config::Config& config, std::string_view config_path,
                                         const Tensors& tensors) {
  std::vector<std::string_view> names;
  names.reserve(tensors.size());
  for (const HeldTensor& tensor : tensors) names.push_back(tensor.info().name);
  const models::Model model{config.root(), std::move(names)};
  for (const models::Tie& tie : model.ties()) {
    config::Config cleared = config;
    const std::vector<models::Tie> released = model.untie(tie, cleared);
    const auto differing = cleared.bytes() == config.bytes() ? std::nullopt : differing_names(tie, tensors);
    if (!differing) continue;
    BrokenTie broken{
        concat(quote(config_path), " has ", models::tie_flag, " true, but ", quote(differing->first), " differs from ",
               quote(differing->second), ", and some loaders would overwrite one with the other"),
        {}};
    if (std::all_of(released.begin(), released.end(), is_stored_whole)) broken.mended = std::move(cleared);
    return broken;
  }
  return std::nullopt;
}

}  // namespace ferry::index
