// Small bases and adapters in memory, and their fold in F64.
#pragma once

#include <cmath>
#include <random>
#include <thread>

#include "ferry/edits.hpp"
#include "support/library.hpp"

namespace ferry::test::lora {

using Floats = std::vector<float>;

struct Named {
  std::string name;
  Shape shape;
  Floats values;
};
using Tensors = std::vector<Named>;

inline constexpr std::string_view tied_llama =
    R"({"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": true})";

inline Named noise(std::string name, const Shape& shape) {
  std::minstd_rand engine{unsigned(std::hash<std::string>{}(name))};
  Floats values(element_count(shape));
  for (float& value : values) value = float(engine() % 2001) / 1000 - 1;
  return {std::move(name), shape, std::move(values)};
}

/// A pair that adds 2 to a weight of [1, 1].
inline Tensors pair_for(const std::string& module, const std::string& a = ".lora_A.weight",
                        const std::string& b = ".lora_B.weight") {
  return {{module + a, {1, 1}, {1}}, {module + b, {1, 1}, {2}}};
}

inline Tensors operator+(Tensors one, const Tensors& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

inline Tensors ones(const Names& names) {
  Tensors tensors;
  for (const std::string& name : names) tensors.push_back({name, {1, 1}, {1}});
  return tensors;
}

class Rig {
 public:
  Ferry ferry;
  TempDir dir;

  /// Returns the path.
  std::string save(const Tensors& tensors, const std::string& name = "", const std::string& dtype = "") {
    Checkpoint checkpoint = ferry.create();
    for (const Named& one : tensors) checkpoint.add_tensor({one.name, dtype::f32, one.shape}, one.values.data());
    const std::string path = dir / (name.empty() ? concat(count_++, ".safetensors") : name);
    checkpoint.save(path, {.dtype = dtype});
    return path;
  }

  std::string save_peft(const Tensors& tensors, std::string_view config) {
    const std::string folder = concat("peft", count_++);
    dir.write(folder + "/adapter_config.json", config);
    save(tensors, folder + "/adapter_model.safetensors");
    return dir / folder;
  }

  Checkpoint open_folder(const Tensors& tensors, std::string_view config) {
    const std::string folder = concat("model", count_++);
    save(tensors, folder + "/model.safetensors");
    dir.write(folder + "/config.json", config);
    return ferry.open(dir / folder);
  }

  Checkpoint fold(const Tensors& base, const std::string& adapter, const Settings& settings = {}) {
    return edit(ferry.open(save(base)), {.adapters = {{adapter}}, .settings = settings});
  }
  Checkpoint fold(const Tensors& base, const Tensors& adapter, const Settings& settings = {}) {
    return fold(base, save(adapter), settings);
  }

  template <class Adapter = Tensors>
  Error failure(const Tensors& base, const Adapter& adapter) {
    return failure_of([&] { fold(base, adapter).save(dir / "refused.safetensors"); });
  }
  template <class Adapter = Tensors>
  std::string refusal(const Tensors& base, const Adapter& adapter) {
    return failure(base, adapter).message();
  }

 private:
  int count_ = 0;
};

inline float value_of(const Checkpoint& checkpoint, const std::string& name) {
  return read_as<float>(checkpoint, name).at(0);
}

inline std::string config_of(const Checkpoint& checkpoint) { return checkpoint.companion("config.json")->read_all(); }

/// W + scale B A, in doubles.
inline std::vector<double> folded(const Named& weight, const Named& a, const Named& b, double scale) {
  const std::size_t rank = a.shape[0];
  const std::size_t in = a.values.size() / rank;
  std::vector<double> sums{weight.values.begin(), weight.values.end()};
  for (std::size_t at = 0; at < sums.size(); ++at) {
    for (std::size_t inner = 0; inner < rank; ++inner)
      sums[at] += scale * b.values[at / in * rank + inner] * a.values[inner * in + at % in];
  }
  return sums;
}

inline void check_close(const Floats& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  std::size_t wrong = 0;
  for (std::size_t at = 0; at < actual.size(); ++at) wrong += std::fabs(actual[at] - expected[at]) < 1e-4 ? 0 : 1;
  CHECK(wrong == 0);
}

}  // namespace ferry::test::lora
