// Merges models as mergekit's "linear" and "slerp" do with dtype float32. It holds one slab of each model at a time,
// and writes each merged slab straight into its place.
#include <cmath>
#include <iostream>
#include <numeric>
#include <set>

#include "ferry/edits.hpp"
#include "ferry/names.hpp"
#include "ferry/writer.hpp"

namespace {

constexpr const char* usage =
    "usage: merge linear OUTPUT MODEL[:WEIGHT]... [--no-normalize] [OPTION...]\n"
    "       merge slerp OUTPUT BASE OTHER [--t FRACTION] [OPTION...]\n"
    "options: --dtype TYPE (default: that of the first model), --max-shard-bytes N, --force\n"
    "Config and tokenizer files, and tensors that are not floating-point, are the first model's.";

constexpr std::uint64_t slab_elements = 1 << 19;

struct Model {
  std::string path;
  double weight;
  ferry::Checkpoint checkpoint;  // With its floats as F32.
};

struct Job {
  bool is_slerp = false;
  double t = 0.5;
  bool normalizes = true;
  std::string output;
  ferry::SaveOptions saving;
  std::vector<Model> models;
};

/// One tensor of the output, and the models that have it.
struct Parameter {
  std::string_view name;
  ferry::Dtype dtype;
  ferry::Shape shape;
  std::vector<const Model*> models;
};

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw ferry::Error(ferry::Errc::invalid_argument, ferry::concat(parts...));
}

std::optional<double> number_in(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return text.empty() || *end != '\0' || !std::isfinite(number) ? std::nullopt : std::optional{number};
}

/// That of its largest tensor, if it is one that can be cast to.
std::string main_dtype(const ferry::Checkpoint& checkpoint) {
  ferry::TensorInfo largest{};
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    if (checkpoint.tensor(index).byte_size > largest.byte_size) largest = checkpoint.tensor(index);
  }
  return std::string{ferry::is_one_of(largest.dtype.name, "F64 F16 BF16") ? largest.dtype.name : "F32"};
}

Job parse(const ferry::Context& context, const std::vector<std::string>& words) {
  if (words.size() < 3 || !ferry::is_one_of(words[0], "linear slerp")) fail(usage);
  Job job{words[0] == "slerp", 0.5, true, words[1], {}, {}};
  std::string first_dtype;
  for (std::size_t at = 2; at < words.size(); ++at) {
    const std::string& word = words[at];
    const std::optional<double> value = at + 1 < words.size() ? number_in(words[at + 1]) : std::nullopt;
    if (word == "--force") {
      job.saving.force = true;
    } else if (word == "--no-normalize" && !job.is_slerp) {
      job.normalizes = false;
    } else if (word == "--dtype" && at + 1 < words.size()) {
      job.saving.dtype = words[++at];
    } else if (word == "--t" && value && job.is_slerp) {
      job.t = *value;
      ++at;
    } else if (word == "--max-shard-bytes" && value && *value >= 0) {
      job.saving.max_shard_bytes = std::uint64_t(*value);
      ++at;
    } else if (word.starts_with("--")) {
      fail(usage);
    } else {
      const std::size_t colon = job.is_slerp ? std::string::npos : word.rfind(':');
      const auto weight = colon == std::string::npos ? std::nullopt : number_in(word.substr(colon + 1));
      const std::string path = weight ? word.substr(0, colon) : word;
      const ferry::Checkpoint stored = context.open(path);
      if (job.models.empty()) first_dtype = main_dtype(stored);
      job.models.push_back({path, weight.value_or(1), ferry::edit(stored, {.dtype = "f32", .cast_all = true})});
    }
  }
  if (job.models.empty() || (job.is_slerp && job.models.size() != 2)) fail(usage);
  if (job.saving.dtype.empty()) job.saving.dtype = first_dtype;
  return job;
}

bool is_embedding(std::string_view name) {
  return ferry::matches_glob(name, "*embed*") || ferry::matches_glob(name, "*lm_head.*") ||
         ferry::matches_glob(name, "*wte.weight") || name == "token_embd.weight" || name == "output.weight";
}

/// Embeddings of different sizes are cropped to the block that all have.
Parameter parameter_named(std::string_view name, const Job& job) {
  Parameter parameter{name, {}, {}, {}};
  for (const Model& model : job.models) {
    const auto index = model.checkpoint.find(name);
    if (!index && job.is_slerp) continue;
    if (!index) fail(ferry::quote(model.path), " has no tensor ", ferry::quote(name));
    const ferry::TensorInfo tensor = model.checkpoint.tensor(*index);
    const ferry::Shape shape{tensor.shape.begin(), tensor.shape.end()};
    if (parameter.models.empty()) parameter = {name, tensor.dtype, shape, {}};
    const bool can_crop = is_embedding(name) && shape.size() == 2 && parameter.shape.size() == 2;
    if (tensor.dtype != parameter.dtype || (shape != parameter.shape && !can_crop)) {
      fail("tensor ", ferry::quote(name), " is ", tensor.dtype.name, ferry::shape_text(shape), " in ",
           ferry::quote(model.path), ", but ", parameter.dtype.name, ferry::shape_text(parameter.shape), " before");
    }
    if (shape != parameter.shape) std::cerr << "warning: cropping " << ferry::quote(name) << " to its common part\n";
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      parameter.shape[axis] = std::min(parameter.shape[axis], shape[axis]);
    parameter.models.push_back(&model);
  }
  return parameter;
}

std::vector<Parameter> parameters_of(const Job& job) {
  std::vector<Parameter> parameters;
  std::set<std::string_view> met;
  for (const Model& model : job.models) {
    for (std::size_t index = 0; index < model.checkpoint.size(); ++index) {
      const std::string_view name = model.checkpoint.tensor(index).name;
      if (met.insert(name).second) parameters.push_back(parameter_named(name, job));
    }
  }
  return parameters;
}

/// Cuts a box into slabs, along its first axes.
void for_each_slab(ferry::Box box, const std::function<void(const ferry::Box&)>& visit, std::size_t axis = 0) {
  const std::uint64_t count = ferry::element_count(box.extent);
  if (count == 0) return;
  if (count <= slab_elements) return visit(box);
  const std::uint64_t size = box.extent[axis];
  const std::uint64_t step = std::max<std::uint64_t>(slab_elements / (count / size), 1);
  for (box.origin[axis] = 0; box.origin[axis] < size; box.origin[axis] += step) {
    box.extent[axis] = std::min(step, size - box.origin[axis]);
    for_each_slab(box, visit, axis + 1);
  }
}

class Merger {
 public:
  Merger(const Job& job, ferry::Writer& writer) : job_(job), writer_(writer) {}

  void merge(const Parameter& parameter) {
    const ferry::Box all{ferry::Shape(parameter.shape.size()), parameter.shape};
    if (parameter.dtype != ferry::dtype::f32) return for_each_slab(all, [&](const auto& box) { copy(parameter, box); });
    const std::vector<double> factors = job_.is_slerp ? slerp_factors(parameter, all) : linear_factors();
    for_each_slab(all, [&](const ferry::Box& box) {
      merged_.assign(ferry::element_count(box.extent), 0);
      for (std::size_t at = 0; at < factors.size(); ++at) {
        read(*parameter.models[at], parameter.name, box, slab_);
        const auto factor = float(factors[at]);
        for (std::size_t element = 0; element < slab_.size(); ++element) merged_[element] += factor * slab_[element];
      }
      writer_.fill(parameter.name, std::as_bytes(std::span{merged_}), box);
    });
  }

 private:
  static void read(const Model& model, std::string_view name, const ferry::Box& box, std::vector<float>& values) {
    values.resize(ferry::element_count(box.extent));
    const ferry::Read one{*model.checkpoint.find(name), box, std::as_writable_bytes(std::span{values})};
    ferry::read_boxes(model.checkpoint, {one});
  }

  void copy(const Parameter& parameter, const ferry::Box& box) {
    const ferry::Checkpoint& first = parameter.models.front()->checkpoint;
    const ferry::Buffer values = ferry::load_box(first, *first.find(parameter.name), box, {.location = "cpu"});
    writer_.fill(parameter.name, values.bytes(), box);
  }

  std::vector<double> linear_factors() const {
    std::vector<double> factors;
    factors.reserve(job_.models.size());
    for (const Model& model : job_.models) factors.push_back(model.weight);
    const double sum = job_.normalizes ? std::accumulate(factors.begin(), factors.end(), 0.0) : 1;
    if (sum == 0) fail("the weights add up to 0, so they cannot be normalized");
    for (double& factor : factors) factor /= sum;
    return factors;
  }

  /// The angle between the two tensors takes a pass of its own.
  std::vector<double> slerp_factors(const Parameter& parameter, const ferry::Box& all) {
    if (parameter.models.size() == 1) return {1};
    double dot = 0;
    double base_square = 0;
    double other_square = 0;
    for_each_slab(all, [&](const ferry::Box& box) {
      read(*parameter.models[0], parameter.name, box, merged_);
      read(*parameter.models[1], parameter.name, box, slab_);
      for (std::size_t element = 0; element < slab_.size(); ++element) {
        const double base = merged_[element];
        const double other = slab_[element];
        dot += base * other;
        base_square += base * base;
        other_square += other * other;
      }
    });
    const auto length = [](double square) { return std::sqrt(square) > 1e-8 ? std::sqrt(square) : 1; };
    const double cosine = dot / length(base_square) / length(other_square);
    if (std::abs(cosine) > 0.9995) return {1 - job_.t, job_.t};
    const double angle = std::acos(cosine);
    return {std::sin((1 - job_.t) * angle) / std::sin(angle), std::sin(job_.t * angle) / std::sin(angle)};
  }

  const Job& job_;
  ferry::Writer& writer_;
  std::vector<float> slab_;
  std::vector<float> merged_;
};

}  // namespace

int main(int argc, char** argv) try {
  const ferry::Context context;
  const Job job = parse(context, {argv + 1, argv + argc});
  const std::vector<Parameter> parameters = parameters_of(job);

  ferry::Writer writer{context, job.output, job.saving};
  writer.inherit(job.models.front().checkpoint);
  for (const Parameter& parameter : parameters) writer.declare({parameter.name, parameter.dtype, parameter.shape});
  Merger merger{job, writer};
  for (const Parameter& parameter : parameters) merger.merge(parameter);
  const ferry_save_result result = writer.finish();
  std::cout << "merged " << ferry::count_of(result.tensor_count, "tensor") << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
