#include "weights.hpp"

#include "arithmetic.hpp"
#include "models/names.hpp"
#include "models/quantised.hpp"

namespace ferry::layout {
namespace {

constexpr std::uint64_t most_values = 4096;

const std::string& first_input(const Move& move) { return move.inputs.begin()->second.front(); }

bool only_renames(const Move& move) {
  const auto is_check = [](const Operation& operation) { return operation.is_only_a_check; };
  return std::all_of(move.operations.begin(), move.operations.end(), is_check);
}

Move undoing(const Move& move, std::map<Numbers, std::vector<std::string>> outputs) {
  Move back{std::move(outputs),
            {},
            [inputs = move.inputs](const Numbers& numbers) { return inputs.at(numbers); },
            move.place};
  // A fold may have changed a shape on purpose, as by adding tokens.
  for (auto operation = move.operations.rbegin(); operation != move.operations.rend(); ++operation) {
    if (!operation->is_only_a_check) back.operations.push_back(inverse(*operation));
  }
  return back;
}

}  // namespace

Move renaming(std::string from, std::string to, std::string place) {
  return {{{{}, {std::move(from)}}},
          {},
          [to = std::move(to)](const Numbers&) { return std::vector{to}; },
          std::move(place)};
}

Weights::Weights(const CheckpointView& checkpoint, bool is_quantised, Catalog& catalog)
    : checkpoint_(checkpoint), has_quantisation_config_(is_quantised), catalog_(catalog) {
  const models::Lookup lookup = [&checkpoint](std::string_view name) {
    const auto index = checkpoint.find(name);
    if (!index) return models::Stored::nothing;
    return is_castable(checkpoint.tensor(*index).dtype) ? models::Stored::floats : models::Stored::quantised;
  };
  std::map<std::string, std::vector<std::size_t>, std::less<>> scales;
  std::vector<std::size_t> others;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const auto weight = models::weight_of_scale(checkpoint.tensor(index).name, lookup);
    const bool is_scale = weight && !models::weight_of_scale(*weight, lookup);
    (is_scale ? scales[*weight] : others).push_back(index);
  }
  for (const std::size_t index : others) {
    const std::string_view name = checkpoint.tensor(index).name;
    const auto own = scales.find(name);
    if (own == scales.end()) {
      weights_.push_back({std::string{name}, {index}});
    } else {
      weights_.push_back({models::unpacked_name(name), {index}, {}, std::move(own->second)});
    }
  }
  index_names();
}

std::vector<std::string_view> Weights::names() const {
  std::vector<std::string_view> all;
  all.reserve(weights_.size());
  for (const Weight& weight : weights_) all.emplace_back(weight.name);
  return all;
}

ShapeView Weights::shape(const std::string& name) const {
  const Weight& weight = named(name);
  return weight.view ? weight.view->shape() : checkpoint_.tensor(weight.origins.front()).shape;
}

Dtype Weights::dtype(const std::string& name) const {
  const Weight& weight = named(name);
  return weight.view ? weight.view->dtype() : checkpoint_.tensor(weight.origins.front()).dtype;
}

std::vector<float> Weights::values(const std::string& name) const {
  const std::uint64_t count = element_count(shape(name));
  if (count > most_values) throw Error(Errc::limit, concat(quote(name), " has more than ", most_values, " values"));
  std::vector<float> all(count);
  if (count > 0) view_of(named(name)).rounded_to(dtype::f32).bytes().read(0, all.data(), count * sizeof(float));
  return all;
}

bool Weights::are_same(const std::string& one, const std::string& other) const {
  const Weight& first = named(one);
  const Weight& second = named(other);
  if (!first.view && !second.view)
    return is_same_tensor(checkpoint_, first.origins.front(), checkpoint_, second.origins.front());
  const View left = view_of(first);
  const View right = view_of(second);
  return left.dtype() == right.dtype() && left.shape() == right.shape() && has_same_bytes(left.bytes(), right.bytes());
}

bool Weights::is_all_zeros(const std::string& name) const {
  const Source source = view_of(named(name)).bytes();
  constexpr std::uint64_t step = 1 << 16;
  for (std::uint64_t at = 0; at < source.size(); at += step) {
    if (source.read(at, std::min(step, source.size() - at)).find_first_not_of('\0') != std::string::npos) return false;
  }
  return true;
}

void Weights::add_alias(const std::string& name, const std::string& of) {
  Weight alias = named(of);
  alias.name = name;
  positions_.emplace(name, weights_.size());
  weights_.push_back(std::move(alias));
  is_changed_ = true;
}

void Weights::add_values(const std::string& name, std::vector<float> values) {
  if (contains(name)) throw Error(Errc::invalid_argument, quote(name) + " is computed, and a rule makes it too");
  positions_.emplace(name, weights_.size());
  weights_.push_back({name, {}, view_of_values(std::move(values), catalog_)});
  is_changed_ = true;
}

void Weights::remove(const std::string& name) {
  weights_.erase(weights_.begin() + std::ptrdiff_t(positions_.at(name)));
  index_names();
  is_changed_ = true;
}

std::vector<Move> Weights::apply(const std::vector<Move>& moves) {
  std::vector<const Move*> taken_by(weights_.size());
  for (const Move& move : moves) {
    for (const auto& [numbers, names] : move.inputs) {
      for (const std::string& name : names) taken_by[positions_.at(name)] = &move;
    }
  }
  // A move's results take the place of its earliest input, so that the source is still read from front to back.
  std::vector<bool> has_run(moves.size());
  std::vector<Weight> made;
  std::vector<Move> back;
  for (std::size_t position = 0; position < weights_.size(); ++position) {
    const Move* move = taken_by[position];
    if (move == nullptr) {
      made.push_back(weights_[position]);
    } else if (!move->outputs) {
      dropped_.push_back(weights_[position].name);
      is_changed_ = true;
    } else if (const auto index = std::size_t(move - moves.data()); !has_run[index]) {
      has_run[index] = true;
      auto outputs = within(
          [move] { return concat(move->place, move->place.empty() ? "" : ": ", "tensor ", quote(first_input(*move))); },
          [&] { return run(*move, made); });
      is_changed_ = is_changed_ || !only_renames(*move) || outputs != move->inputs;
      back.push_back(undoing(*move, std::move(outputs)));
    }
  }
  weights_ = std::move(made);
  index_names();
  return back;
}

std::map<Numbers, std::vector<std::string>> Weights::run(const Move& move, std::vector<Weight>& made) const {
  const bool is_renaming = only_renames(move);
  // A packed weight's shape is not the one that a check has in mind.
  const bool looks_at_values = !is_renaming || (!move.operations.empty() && !is_quantised(named(first_input(move))));
  Bundle bundle = looks_at_values ? bundle_for(move) : Bundle{};
  for (const Operation& operation : move.operations) operation.forward(bundle);

  std::map<Numbers, std::vector<std::string>> outputs;
  const auto names_for = [&](const Numbers& numbers, std::size_t count) -> const std::vector<std::string>& {
    const std::vector<std::string>& names = outputs[numbers] = move.outputs(numbers);
    if (names.size() == count) return names;
    throw Error(Errc::malformed,
                concat("the rule has ", count_of(names.size(), "name"), " for ", count_of(count, "tensor")),
                "add 'join' or 'split' to what it does");
  };
  if (is_renaming) {
    for (const auto& [numbers, inputs] : move.inputs) {
      const std::vector<std::string>& names = names_for(numbers, inputs.size());
      for (std::size_t part = 0; part < inputs.size(); ++part)
        made.emplace_back(named(inputs[part])).name = names[part];
    }
    return outputs;
  }
  for (auto& [numbers, items] : bundle) {
    const std::vector<std::string>& names = names_for(numbers, items.size());
    for (std::size_t part = 0; part < items.size(); ++part)
      made.push_back({names[part], std::move(items[part].origins), std::move(items[part].view)});
  }
  return outputs;
}

Bundle Weights::bundle_for(const Move& move) const {
  Bundle bundle;
  for (const auto& [numbers, names] : move.inputs) {
    for (const std::string& name : names) {
      const Weight& weight = named(name);
      if (is_quantised(weight)) {
        throw Error(Errc::unsupported, quote(name) + " is quantised, and its scales cannot be rearranged with it",
                    "dequantise it with --dtype bf16, or start from the unquantised model");
      }
      bundle[numbers].push_back({view_of(weight), weight.origins});
    }
  }
  return bundle;
}

View Weights::view_of(const Weight& weight) const {
  if (weight.view) return *weight.view;
  const std::size_t origin = weight.origins.front();
  return requires_finite_ ? checked_to_be_finite(checkpoint_, origin, catalog_) : View{catalog_, checkpoint_, origin};
}

bool Weights::is_quantised(const Weight& weight) const {
  if (weight.view) return false;
  return !weight.scales.empty() ||
         (has_quantisation_config_ && !is_castable(checkpoint_.tensor(weight.origins.front()).dtype));
}

void Weights::index_names() {
  positions_.clear();
  for (const Weight& weight : weights_) {
    const auto [earlier, is_new] = positions_.emplace(weight.name, positions_.size());
    if (is_new) continue;
    const auto origin = [this](const Weight& one) {
      return quote(one.origins.empty() ? one.name : checkpoint_.tensor(one.origins.front()).name);
    };
    throw Error(
        Errc::invalid_argument,
        concat(origin(weights_[earlier->second]), " and ", origin(weight), " would both become ", quote(weight.name)),
        "leave one of them out with --exclude");
  }
}

void Weights::describe() const {
  for (const Weight& weight : weights_) {
    if (weight.view || weight.final_dtype || (requires_finite_ && !is_quantised(weight))) {
      const View view = view_of(weight);
      const std::size_t added = (weight.final_dtype ? view.rounded_to(*weight.final_dtype) : view).add_as(weight.name);
      if (weight.final_dtype) catalog_.fix_dtype(added);
      for (const std::size_t origin : weight.origins)
        catalog_.derive(added, origin, weight.view ? FERRY_ACTION_REARRANGED : 0);
      continue;
    }
    const std::string_view stored_name = checkpoint_.tensor(weight.origins.front()).name;
    const std::string plain_name =
        weight.scales.empty() ? std::string{stored_name} : models::unpacked_name(stored_name);
    const auto name_after = [&](std::string_view name) {
      return name == plain_name ? weight.name : models::scale_name_after(name, plain_name, weight.name);
    };
    catalog_.copy_tensor(checkpoint_, weight.origins.front(), name_after(stored_name));
    for (const std::size_t scale : weight.scales)
      catalog_.copy_tensor(checkpoint_, scale, name_after(checkpoint_.tensor(scale).name));
  }
}

}  // namespace ferry::layout
