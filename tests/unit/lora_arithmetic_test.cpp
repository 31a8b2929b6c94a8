// The values that folding an adapter gives.
#include "lora_rig.hpp"

namespace ferry::test::lora {
namespace {

TEST_CASE("lora: the product is right across tiles and panels") {
  for (const Shape& sizes : {Shape{130, 2100, 3}, Shape{2100, 5, 2}, Shape{2, 270'000, 1}, Shape{9, 7, 131}}) {
    Rig rig;
    const Named weight = noise("m.weight", {sizes[0], sizes[1]});
    const Named a = noise("m.lora_down.weight", {sizes[2], sizes[1]});
    const Named b = noise("m.lora_up.weight", {sizes[0], sizes[2]});
    const std::string adapter = rig.save({a, b, {"m.alpha", {}, {3}}});
    const Checkpoint result = edit(rig.ferry.open(rig.save({weight})), {.adapters = {{adapter, -0.5}}});
    check_close(read_as<float>(result, "m.weight"), folded(weight, a, b, -1.5 / double(sizes[2])));
  }
}

TEST_CASE("lora: DoRA gives each row its magnitude even if it is longer than a tile") {
  for (const std::uint64_t columns : {5U, 270'000U}) {
    Rig rig;
    const Named weight = noise("m.weight", {2, columns});
    const Named a = noise("m.lora_A.weight", {1, columns});
    const Named b = noise("m.lora_B.weight", {2, 1});
    const Named magnitude{"m.lora_magnitude_vector", {2}, {30, 70}};
    std::vector<double> expected = folded(weight, a, b, 1);
    for (std::size_t row = 0; row < 2; ++row) {
      const std::span<double> values = std::span{expected}.subspan(row * columns, columns);
      double squares = 0;
      for (const double value : values) squares += value * value;
      for (double& value : values) value *= magnitude.values[row] / std::sqrt(squares);
    }
    check_close(read_as<float>(rig.fold({weight}, {a, b, magnitude}), "m.weight"), expected);
  }
}

TEST_CASE("lora: a DoRA after another adapter takes its lengths from the base") {
  for (const Shape& shape : {Shape{30'000, 3}, Shape{3, 70'000}}) {
    Rig rig;
    const Named weight = noise("m.weight", shape);
    const Named a = noise("m.lora_A.weight", {1, shape[1]});
    const Named b = noise("m.lora_B.weight", {shape[0], 1});
    const Named diff = noise("m.diff", shape);
    const Named magnitude{"m.lora_magnitude_vector", {shape[0]}, Floats(shape[0], 0.5F)};
    std::vector<double> expected = folded(weight, a, b, 1);
    for (std::size_t first = 0; first < expected.size(); first += shape[1]) {
      double squares = 0;
      for (std::size_t at = first; at < first + shape[1]; ++at) squares += expected[at] * expected[at];
      for (std::size_t at = first; at < first + shape[1]; ++at)
        expected[at] = (expected[at] + diff.values[at]) * 0.5 / std::sqrt(squares);
    }
    const std::string base = rig.save({weight});
    const Edits edits{.adapters = {{rig.save({diff})}, {rig.save({a, b, magnitude})}}};
    const Checkpoint result = edit(rig.ferry.open(base), edits);
    check_close(read_as<float>(result, "m.weight"), expected);
    const Ferry tight{7, 2 << 20};
    edit(tight.open(base), edits).save(rig.dir / "tight.safetensors");
    CHECK((read_bytes(tight.open(rig.dir / "tight.safetensors"), "m.weight") == read_bytes(result, "m.weight")));
  }
}

TEST_CASE("lora: a bias of B that a later DoRA would scale is refused") {
  Rig rig;
  const Checkpoint base = rig.ferry.open(rig.save(ones({"m.weight", "m.bias"})));
  const std::string biased = rig.save(pair_for("m") + ones({"m.lora_B.bias"}));
  const std::string dora = rig.save(pair_for("m") + ones({"m.lora_magnitude_vector"}));
  CHECK_CONTAINS(failure_of([&] { edit(base, {.adapters = {{biased}, {dora}}}); }).message(), "'m.lora_B.bias'");
  CHECK(value_of(edit(base, {.adapters = {{dora}, {biased}}}), "m.bias") == 2);
}

TEST_CASE("lora: DoRA leaves a row of zeros as it is") {
  Rig rig;
  const Tensors adapter = pair_for("m") + Tensors{{"m.lora_magnitude_vector", {1}, {5}}};
  CHECK(read_as<float>(rig.fold({{"m.weight", {1, 1}, {-2}}}, adapter), "m.weight") == Floats{0});
}

TEST_CASE("lora: the bytes are the same for any threads and any reads") {
  Rig rig;
  const std::string base = rig.save({noise("m.weight", {701, 1003})}, "base.safetensors", "bf16");
  const std::string adapter = rig.save({noise("m.lora_A.weight", {9, 1003}), noise("m.lora_B.weight", {701, 9})});
  const Checkpoint result = edit(rig.ferry.open(base), {.adapters = {{adapter}}});
  const std::string expected = read_bytes(result, "m.weight");
  for (const std::uint32_t threads : {1U, 7U}) {
    const Ferry ferry{threads, 8 << 20};
    const std::string path = rig.dir / concat("out", threads, ".safetensors");
    edit(ferry.open(base), {.adapters = {{adapter}}}).save(path);
    CHECK((read_bytes(ferry.open(path), "m.weight") == expected));
  }

  const Source source = result.tensor_source(0);
  std::atomic<int> wrong = 0;
  std::vector<std::thread> readers;
  for (unsigned seed = 1; seed <= 6; ++seed) {
    readers.emplace_back([&, seed] {
      std::minstd_rand engine{seed};
      for (int turn = 0; turn < 20; ++turn) {
        const std::size_t offset = engine() % expected.size();
        const std::size_t count = std::min<std::size_t>(engine() % 500'000, expected.size() - offset);
        wrong += source.read(offset, count) == expected.substr(offset, count) ? 0 : 1;
      }
    });
  }
  for (std::thread& reader : readers) reader.join();
  CHECK(wrong == 0);
}

TEST_CASE("lora: the sum of all adapters is rounded once") {
  Rig rig;
  // BF16 steps by 1/128 here, so either update alone would be lost.
  const std::string base = rig.save(ones({"m.weight"}), "base.safetensors", "bf16");
  const std::string adapter = rig.save({{"m.diff", {1, 1}, {0.003F}}});
  const Checkpoint twice = edit(rig.ferry.open(base), {.adapters = {{adapter}, {adapter}}});
  CHECK(read_as<std::uint16_t>(twice, "m.weight").front() == 0x3F81);
  CHECK(rig.ferry.notices().find("erases") == std::string::npos);

  const Checkpoint wide = edit(rig.ferry.open(base), {.adapters = {{adapter}}, .dtype = "f32"});
  CHECK(read_as<float>(wide, "m.weight").front() == 1 + 0.003F);
  const Checkpoint once = edit(rig.ferry.open(base), {.adapters = {{adapter}}});
  CHECK(read_as<std::uint16_t>(once, "m.weight").front() == 0x3F80);
  CHECK_CONTAINS(rig.ferry.notices(), "warning: rounding to BF16 erases the update of 100%");
}

TEST_CASE("lora: a sum that overflows the base's dtype is refused") {
  Rig rig;
  const std::string base = rig.save({{"m.weight", {1}, {60000}}}, "base.safetensors", "f16");
  const Checkpoint result = edit(rig.ferry.open(base), {.adapters = {{rig.save({{"m.diff", {1}, {6000}}})}}});
  CHECK(failure_of([&] { read_bytes(result, "m.weight"); }).code() == Errc::overflow);
}

}  // namespace
}  // namespace ferry::test::lora
