// Every instruction set that this processor has gives the same blocks. tests/interop/test_quantise.py compares those of
// the fastest with llama.cpp's.
#include <cmath>
#include <random>

#include "ggml/blocks.hpp"
#include "ggml/encoders.hpp"
#include "support/files.hpp"

namespace ferry::test {
namespace {

/// Rows of 256: bell curves of many widths, and the cases in which a search meets zeros, ties and subnormals.
std::vector<float> awkward_weights() {
  std::mt19937 random{1};
  std::normal_distribution<float> normal;
  std::vector<float> weights;
  const auto add_row = [&weights](const auto& weight_at) {
    for (int at = 0; at < 256; ++at) weights.push_back(weight_at(at));
  };
  for (const float width : {0.02F, 1.0F, 3e3F, 1e-5F, 1e-8F, 1e-15F, 1e-22F, 1e-38F, 1e-43F}) {
    add_row([&](int) { return width * normal(random); });
    add_row([&](int) { return width * (5 + normal(random)); });
    add_row([&](int at) { return width * normal(random) * (at % 50 == 0 ? 1 : 1e-4F); });
    add_row([&](int) { return -width; });
    add_row([&](int at) { return width * float(at % 17 - 8); });
  }
  add_row([](int at) { return at % 3 == 0 ? -0.0F : 0.0F; });
  add_row([](int at) { return at / 32 % 2 == 0 ? 0.0F : 0.5F; });
  add_row([](int at) { return at % 32 == 0 ? 127.0F : float(at - 128) / 2; });
  return weights;
}

std::vector<std::uint8_t> encode(const ggml::Encoder& encoder, const ggml::Kernels& kernels, std::vector<float> weights,
                                 bool has_importance, std::size_t batch_size) {
  const std::size_t count = weights.size();
  weights.resize(count + ggml::read_padding, std::nanf(""));
  std::vector<float> importance(weights.size());
  for (std::size_t at = 0; at < count; ++at) importance[at] = float(1 + at * at % 61) / 32;
  for (std::size_t at = 0; has_importance && at < count; at += 256)
    encoder.weigh(kernels, {&weights[at], 256}, &importance[at]);
  const Dtype& type = encoder.dtype;
  std::vector<std::uint8_t> blocks(count / type.block_elements * type.block_bytes);
  for (std::size_t at = 0; at < count; at += batch_size) {
    const ggml::Batch batch{kernels, &weights[at], has_importance ? &importance[at] : nullptr,
                            std::min(batch_size, count - at)};
    CHECK(encoder.encode(batch, &blocks[at / type.block_elements * type.block_bytes]));
  }
  return blocks;
}

TEST_CASE("a block's bytes depend neither on the instruction set nor on its neighbours") {
  const std::vector<float> weights = awkward_weights();
  const std::vector<ggml::Kernels> sets = ggml::supported_kernels();
  for (const ggml::Encoder& encoder : ggml::encoders()) {
    for (const bool has_importance : {false, true}) {
      if (has_importance && encoder.weigh == nullptr) continue;
      const auto expected = encode(encoder, sets.front(), weights, has_importance, ggml::batch_weights);
      for (const ggml::Kernels& kernels : sets) {
        INFO(concat(encoder.dtype.name, " on ", kernels.instruction_set, has_importance ? " with importance" : ""));
        CHECK(encode(encoder, kernels, weights, has_importance, ggml::batch_weights) == expected);
        CHECK(encode(encoder, kernels, weights, has_importance, encoder.dtype.block_elements) == expected);
      }
    }
  }
}

TEST_CASE("each instruction set finds a weight that is not finite, and sums squares") {
  for (const ggml::Kernels& kernels : ggml::supported_kernels()) {
    INFO(std::string{kernels.instruction_set});
    for (std::size_t at = 0; at < 37; ++at) {
      std::vector<float> weights(37, 2);
      weights[at] = -3;
      CHECK(kernels.largest_magnitude(weights.data(), weights.size()) == 3);
      const ggml::SquareSums sums = kernels.sum_squares(weights.data(), std::vector<float>(37, 2).data(), 37);
      CHECK(sums.of_errors == 25);
      CHECK(sums.of_weights == 36 * 4 + 9);
      weights[at] = -std::nanf("");
      CHECK(std::isnan(kernels.largest_magnitude(weights.data(), weights.size())));
    }
  }
}

TEST_CASE("Q2_0 has four weights to a byte, from -1 to 2") {
  const ggml::BlockType& type = *ggml::find_block_type({"Q2_0", 64, 18});
  std::array<std::uint8_t, 18> block{0x00, 0x38, 0b11'10'01'00};  // The scale is 0.5.
  block.back() = 0b10'00'00'00;
  std::array<float, 64> weights{};
  type.expand(type.dtype, block.data(), 1, std::as_writable_bytes(std::span{weights}).data());
  CHECK(std::vector(weights.begin(), weights.begin() + 5) == std::vector{-0.5F, 0.0F, 0.5F, 1.0F, -0.5F});
  CHECK(weights.back() == 0.5F);
}

}  // namespace
}  // namespace ferry::test
