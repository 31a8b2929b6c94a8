#include "weights.hpp"

#include <unordered_set>
#include <variant>

#include "float32.hpp"
#include "partitions.hpp"
#include "pieces/collector.hpp"

namespace ferry::zero {
namespace {

using torch::StoredTensor;

class StateDict {
 public:
  explicit StateDict(Catalog& catalog) : catalog_(catalog) {}

  bool has(const std::string& name) const { return named_.contains(name); }

  void add(const std::string& name, StoredTensor whole) {
    whole.location.clear();
    add_name(name, weights_.emplace_back(std::move(whole)));
  }

  void add(const Parameter& parameter, std::vector<Segment> segments) {
    add_name(parameter.name, weights_.emplace_back(Divided{parameter.shape, std::move(segments)}));
  }

  /// Does nothing if the name is taken, or the first is not there.
  void tie(const std::string& name, const std::string& first) {
    if (!has(name) && has(first)) add_name(name, *named_.at(first));
  }

  /// In the order of the module's own state dict.
  void move_to_catalog(const ModelState& model) {
    for (const auto& entry : model.module) move_to_catalog(entry.first);
    for (const std::string& name : names_) move_to_catalog(name);
  }

 private:
  struct Divided {
    Shape shape;
    std::vector<Segment> segments;
  };
  using Weight = std::variant<StoredTensor, Divided>;

  void add_name(const std::string& name, const Weight& weight) {
    catalog_.check_limit(Limit::tensors, names_.size() + 1, "the number of tensors");
    if (!named_.emplace(name, &weight).second) malformed("the model lists tensor ", quote(name), " twice");
    names_.push_back(name);
  }

  void move_to_catalog(const std::string& name) {
    const auto named = named_.extract(name);
    if (!named) return;
    if (const auto* whole = std::get_if<StoredTensor>(named.mapped())) return whole->add_to(catalog_, name);
    const auto& [shape, segments] = std::get<Divided>(*named.mapped());
    if (segments.empty()) return void(catalog_.add_tensor({name, dtype::f32, shape}));
    const Shape origin(shape.size());
    pieces::Collector collector{pieces::Repeats::overlap};
    for (const Segment& part : segments) {
      collector.add_range({name, part.dtype, origin, shape}, part.start, part.stop,
                          {.source = part.source, .byte_offset = part.byte_offset, .flags = part.flags});
    }
    collector.move_to(catalog_);
  }

  Catalog& catalog_;
  std::deque<Weight> weights_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, const Weight*> named_;
};

void add_buffers(const ModelState& model, StateDict& weights, Catalog& catalog) {
  const std::unordered_set<std::string_view> buffers{model.buffer_names.begin(), model.buffer_names.end()};
  for (const auto& [name, tensor] : model.module) {
    if (buffers.contains(name)) weights.add(name, as_float32(tensor, catalog));
  }
}

void add_whole_frozen(const ModelState& model, StateDict& weights) {
  for (const Parameter& parameter : model.frozen) {
    const StoredTensor& whole = model.fragment_of(parameter);
    if (whole.shape != parameter.shape) {
      malformed("tensor ", quote(parameter.name), " has the shape ", shape_text(parameter.shape), ", but ",
                quote(model.file_name), " holds ", shape_text(whole.shape));
    }
    weights.add(parameter.name, whole);
  }
}

/// What zero_to_fp32 drops: the frozen parameters of stage 1, and names of a parameter that DeepSpeed did not list.
void add_rest_of_module(const ModelState& model, bool is_stage3, StateDict& weights, const Session& session) {
  using View = std::tuple<const ferry_source*, std::uint64_t, Shape, Shape>;
  const auto view_of = [](const StoredTensor& tensor) {
    return View{tensor.source.handle(), tensor.byte_offset, tensor.shape, tensor.strides};
  };
  std::map<View, std::string> name_of;
  for (const auto& [name, tensor] : model.module) {
    if (weights.has(name) && element_count(tensor.shape) > 0) name_of.emplace(view_of(tensor), name);
  }
  std::vector<std::string> taken;
  std::vector<std::string> left_out = model.other_entries;
  for (const auto& [name, tensor] : model.module) {
    if (weights.has(name)) continue;
    const bool is_placeholder = is_stage3 && element_count(tensor.shape) == 0;
    (is_placeholder ? left_out : taken).push_back(name);
    if (const auto twin = name_of.find(view_of(tensor)); twin != name_of.end()) {
      weights.tie(name, twin->second);
    } else if (!is_placeholder) {
      weights.add(name, tensor);
    }
  }
  if (!taken.empty()) session.note("zero_to_fp32 would leave these out, but the model has them: " + quote_some(taken));
  if (!left_out.empty())
    session.warn("no weights were saved for these entries of the model, which are left out: " + quote_some(left_out));
}

}  // namespace

void add_weights(const Step& step, Catalog& catalog) {
  pieces::LostFiles lost;
  Partitions partitions{step, catalog, lost};
  const std::string name = step.folder + step.model_file(partitions.is_stage3() ? std::optional{0} : std::nullopt);
  const Source file = catalog.open_file(name);
  const auto model = within([&] { return "in " + quote(name); }, [&] { return ModelState{file, catalog}; });

  StateDict weights{catalog};
  const auto add = [&weights](const Parameter& parameter, std::vector<Segment> segments) {
    weights.add(parameter, std::move(segments));
  };
  add_buffers(model, weights, catalog);
  partitions.is_stage3() ? partitions.find_frozen(model, add) : add_whole_frozen(model, weights);
  partitions.require_same_step(model);
  partitions.find_trained(model, add);
  for (const auto& [alias, first] : model.shared) weights.tie(alias, first);
  add_rest_of_module(model, partitions.is_stage3(), weights, catalog);
  weights.move_to_catalog(model);
  lost.report(catalog);
}

}  // namespace ferry::zero
