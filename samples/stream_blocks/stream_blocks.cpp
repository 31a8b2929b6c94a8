// Goes through a model with one transformer block in use and the next on its way, as an inference loader does with a
// model that is too large to hold. Where that would run a block, this prints the length of each of its tensors.
//
// The library folds the adapters into each block as it is read. With --apply the program adds them itself.
#include <cmath>
#include <iostream>

#include "ferry/edits.hpp"
#include "ferry/lora.hpp"

namespace {

using Block = std::vector<ferry::BlockTensor>;

std::span<float> floats(const ferry::BlockTensor& tensor) {
  return {static_cast<float*>(tensor.buffer.data()), tensor.buffer.size() / sizeof(float)};
}

ferry::Checkpoint as_f32(const ferry::Checkpoint& checkpoint, const std::vector<ferry::EditOperand>& adapters = {}) {
  return ferry::edit(checkpoint, {.adapters = adapters, .dtype = "f32", .cast_all = true});
}

/// PATH or PATH:STRENGTH.
ferry::EditOperand adapter_in(const std::string& word) {
  const std::size_t colon = word.rfind(':');
  if (colon == std::string::npos || colon + 1 == word.size()) return {word};
  char* end = nullptr;
  const double strength = std::strtod(word.c_str() + colon + 1, &end);
  return *end == '\0' ? ferry::EditOperand{word.substr(0, colon), strength} : ferry::EditOperand{word};
}

[[noreturn]] void cannot_apply(std::string_view key) {
  throw ferry::Error(ferry::Errc::unsupported, "leave out --apply for the adapter of " + ferry::quote(key));
}

void add(const ferry::BlockTensor& target, double factor, const ferry::BlockTensor& change) {
  const std::span<float> values = floats(target);
  if (values.size() != floats(change).size()) cannot_apply(target.key);
  for (std::size_t at = 0; at < values.size(); ++at) values[at] += float(factor) * floats(change)[at];
}

void add_product(const ferry::BlockTensor& weight, const ferry::LoraEntry& entry) {
  const std::span<float> values = floats(weight);
  const std::span<const float> a = floats(*entry.a);
  const std::span<const float> b = floats(*entry.b);
  const std::size_t inputs = a.size() / entry.rank;
  const std::size_t outputs = b.size() / entry.rank;
  if (values.size() != inputs * outputs) cannot_apply(entry.key);
  for (std::size_t output = 0; output < outputs; ++output) {
    for (std::size_t inner = 0; inner < entry.rank; ++inner) {
      const float factor = float(entry.strength * entry.scale) * b[output * entry.rank + inner];
      for (std::size_t input = 0; input < inputs; ++input)
        values[entry.is_transposed ? input * outputs + output : output * inputs + input] +=
            factor * a[inner * inputs + input];
    }
  }
}

void apply(const ferry::LoraEntry& entry, const ferry::BlockReader& model, const Block& block) {
  const auto tensor_at = [&](const std::string& key) -> const ferry::BlockTensor& {
    const auto tensor = model.find(key);
    if (!tensor || model.checkpoint().tensor(*tensor).dtype != ferry::dtype::f32) cannot_apply(key);
    const ferry::BlockTensor& found = block.at(model.place(*tensor).position);
    // Tied tensors share their memory, so adding to one would change the other.
    const auto shares = [&](const ferry::BlockTensor& other) { return other.buffer.data() == found.buffer.data(); };
    if (std::count_if(block.begin(), block.end(), shares) > 1) cannot_apply(key);
    return found;
  };
  if (entry.magnitude || entry.weight || entry.bias) cannot_apply(entry.key);
  const std::string weight{entry.key};
  const std::string bias = weight.substr(0, weight.rfind('.') + 1) + "bias";
  if (entry.a) add_product(tensor_at(weight), entry);
  if (entry.diff) add(tensor_at(weight), entry.strength, *entry.diff);
  if (entry.b_bias) add(tensor_at(bias), entry.strength * entry.scale, *entry.b_bias);
  if (entry.diff_b) add(tensor_at(bias), entry.strength, *entry.diff_b);
}

void run(const ferry::BlockReader& model, std::size_t index, const Block& block) {
  const ferry::BlockInfo info = model.block(index);
  std::cout << (index == ferry::peripheral ? "peripheral"
                                           : ferry::concat(ferry::printable(info.stack), ' ', info.number))
            << ": " << ferry::count_of(info.byte_size, "byte") << '\n';
  for (const ferry::BlockTensor& tensor : block) {
    if (tensor.info.dtype != ferry::dtype::f32) continue;
    double square = 0;
    for (const double value : floats(tensor)) square += value * value;
    std::cout << "  " << ferry::printable(tensor.key) << ' ' << std::sqrt(square) << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words{argv + 1, argv + argc};
  const bool applies = std::erase(words, "--apply") > 0;
  if (words.empty()) {
    std::cerr << "usage: stream_blocks MODEL [ADAPTER[:STRENGTH]...] [--apply]\n";
    return 2;
  }
  std::vector<ferry::EditOperand> adapters;
  std::transform(words.begin() + 1, words.end(), std::back_inserter(adapters), adapter_in);

  const ferry::Context context;
  const ferry::BlockOptions streaming{.prefetch_next = true, .loading = {.location = "cpu"}};
  const ferry::Checkpoint stored = context.open(words[0]);
  const ferry::BlockReader model{applies ? as_f32(stored) : as_f32(stored, adapters), streaming};

  std::optional<ferry::LoraReader> lora;
  if (applies) {
    std::deque<ferry::Checkpoint> opened;
    std::vector<ferry::EditOperand> given;
    given.reserve(adapters.size());
    for (const ferry::EditOperand& adapter : adapters)
      given.push_back({"", adapter.strength, &opened.emplace_back(as_f32(context.open(adapter.path)))});
    lora.emplace(context, given, ferry::LoraOptions{.base = &model, .blocks = streaming});
  }

  const auto stream = [&](std::size_t index) {
    const Block block = model.load(index);
    if (lora) {
      for (const ferry::LoraEntry& entry : lora->load(index)) apply(entry, model, block);
    }
    run(model, index, block);
  };
  stream(ferry::peripheral);
  for (std::size_t index = 0; index < model.size(); ++index) stream(index);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
