#include "support/made.hpp"
#include "support/transforms.hpp"
#include "support/views.hpp"

namespace ferry::test {
namespace {

/// A view beside the values that it must have, which are worked out by copying.
struct Twin {
  View view;
  Shape shape;
  std::vector<std::int32_t> values;

  /// The elements at these strides, starting from `first`.
  Twin strided(View made, const Shape& new_shape, const Shape& strides, std::uint64_t first = 0) const {
    Twin twin{std::move(made), new_shape, {}};
    for (const std::uint64_t at : offsets_of(new_shape, strides, first)) twin.values.push_back(values.at(at));
    return twin;
  }

  Twin slice(std::size_t axis, std::uint64_t begin, std::uint64_t count) const {
    Shape cut = shape;
    cut[axis] = count;
    return strided(view.slice(axis, begin, count), cut, dense_strides(shape), begin * dense_strides(shape)[axis]);
  }

  Twin permute(const std::vector<std::size_t>& axes) const {
    Shape moved;
    Shape strides;
    for (const std::size_t axis : axes) {
      moved.push_back(shape[axis]);
      strides.push_back(dense_strides(shape)[axis]);
    }
    return strided(view.permute(axes), moved, strides);
  }

  /// The values of this and `other`, taking turns by runs of everything from `axis` on.
  std::vector<std::int32_t> interleaved(const Twin& other, std::size_t axis) const {
    const std::uint64_t turns = element_count(ShapeView{shape}.first(axis));
    std::vector<std::int32_t> joined;
    for (std::uint64_t turn = 0; turn < turns; ++turn) {
      for (const Twin* part : {this, &other}) {
        const std::uint64_t run = part->values.size() / turns;
        const std::span taken = std::span{part->values}.subspan(turn * run, run);
        joined.insert(joined.end(), taken.begin(), taken.end());
      }
    }
    return joined;
  }
};

Shape random_factors(std::uint64_t count, std::mt19937& random) {
  Shape shape(1 + random() % 4, 1);
  for (std::uint64_t prime = 2; count > 1; ++prime) {
    for (; count % prime == 0; count /= prime) shape[random() % shape.size()] *= prime;
  }
  return shape;
}

Twin random_step(const Twin& twin, std::mt19937& random) {
  const std::size_t axis = random() % twin.shape.size();
  const std::uint64_t begin = random() % twin.shape[axis];
  const std::uint64_t count = 1 + random() % (twin.shape[axis] - begin);
  Shape shape = twin.shape;
  switch (random() % 7) {
    case 0: return twin.slice(axis, begin, count);
    case 1: {
      std::vector<std::size_t> axes(shape.size());
      std::iota(axes.begin(), axes.end(), 0);
      std::shuffle(axes.begin(), axes.end(), random);
      return twin.permute(axes);
    }
    case 2: {
      const Twin part = twin.slice(axis, begin, count);
      shape[axis] += count;
      return {View::concatenate({part.view, twin.view}, axis), shape, part.interleaved(twin, axis)};
    }
    case 3: {
      const std::size_t place = random() % (shape.size() + 1);
      shape.insert(shape.begin() + std::ptrdiff_t(place), 2);
      return {View::stack({twin.view, twin.view}, place), shape, twin.interleaved(twin, place)};
    }
    case 4: {
      Shape rows(shape[0]);
      std::vector<std::int32_t> values;
      for (std::uint64_t& row : rows) {
        row = random() % shape[0];
        const std::vector<std::int32_t> taken = twin.slice(0, row, 1).values;
        values.insert(values.end(), taken.begin(), taken.end());
      }
      return {twin.view.gather_rows(rows), shape, values};
    }
    default: shape = random_factors(twin.values.size(), random); return {twin.view.reshape(shape), shape, twin.values};
  }
}

Checkpoint viewed(Ferry& ferry, const Checkpoint& input, const TransformFunction& describe, const char* dtype = "") {
  add_transform(ferry, {.name = "views"}, describe);
  return edit(input, {.steps = {{"views"}}, .dtype = dtype});
}

TEST_CASE("view: any chain of operations gives what copying would") {
  std::vector<std::int32_t> counting(4 * 6 * 6);
  std::iota(counting.begin(), counting.end(), 0);
  Ferry ferry;
  Made input{ferry};
  input.add("w", dtype::i32, {4, 6, 6}, bytes_of(counting));
  std::vector<std::pair<Shape, std::vector<std::int32_t>>> expected;
  const Checkpoint result = viewed(ferry, input, [&](const TransformInput& given, Catalog& catalog) {
    for (unsigned seed = 0; seed < 400; ++seed) {
      std::mt19937 random{seed};
      Twin twin{View{catalog, given.checkpoint, 0}, {4, 6, 6}, counting};
      for (unsigned step = 0; step <= seed % 5; ++step) twin = random_step(twin, random);
      twin.view.add_as(concat(seed));
      expected.emplace_back(twin.shape, twin.values);
    }
  });
  REQUIRE(expected.size() == 400);
  for (std::size_t seed = 0; seed < expected.size(); ++seed) {
    CAPTURE(seed);
    CHECK(shape_of(result, concat(seed)) == expected[seed].first);
    CHECK(read_as<std::int32_t>(result, concat(seed)) == expected[seed].second);
  }
}

TEST_CASE("view: splitting heads and joining them again only edits the chunks") {
  Ferry ferry;
  Made input{ferry};
  input.add("q", dtype::f32, {8, 5}).add("k", dtype::f32, {4, 5});
  const Checkpoint result = viewed(ferry, input, [](const TransformInput& given, Catalog& catalog) {
    const View both = View::concatenate({{catalog, given.checkpoint, 0}, {catalog, given.checkpoint, 1}}, 0);
    both.reshape({3, 4, 5}).add_as("heads");
    both.reshape({3, 4, 5}).slice(0, 0, 2).reshape({8, 5}).add_as("q");
    both.reshape({5, 12}).add_as("across");
  });
  CHECK(tensor_named(result, "heads").chunk_count == 2);
  CHECK_FALSE(tensor_named(result, "heads").is_computed);
  CHECK(result.chunk(1, 0).source.handle() == input.chunk(0, 0).source.handle());
  CHECK(result.chunk(1, 0).strides.empty());
  CHECK(tensor_named(result, "across").is_computed);
}

TEST_CASE("view: floats that are still to be rounded are rounded once, also beside others") {
  Ferry ferry;
  Made input{ferry};
  input.add("fine", {1 + 0x1p-10F}).add("coarse", dtype::bf16, {1}, bytes_of(std::vector<std::uint16_t>{0x4000}));
  const Checkpoint narrowed = edit(input, {.dtype = "bf16", .cast_all = true});
  const auto join = [](const TransformInput& given, Catalog& catalog) {
    View::concatenate({{catalog, given.checkpoint, 0}, {catalog, given.checkpoint, 1}}, 0).add_as("both");
  };
  const Checkpoint joined = viewed(ferry, narrowed, join);
  CHECK(read_as<std::uint16_t>(joined, "both") == std::vector<std::uint16_t>{0x3F80, 0x4000});
  CHECK(read_as<float>(edit(joined, {.dtype = "f32"}), "both") == std::vector{1 + 0x1p-10F, 2.0F});
}

TEST_CASE("view: quantised blocks move whole, and what makes no sense is refused") {
  constexpr Dtype blocks{"PAIRS", 2, 3};
  Ferry ferry;
  Made input{ferry};
  input.add("w", blocks, {2, 4}, "aaabbbcccddd").add("v", dtype::f32, {2, 4});
  const Checkpoint result = viewed(ferry, input, [](const TransformInput& given, Catalog& catalog) {
    const View w{catalog, given.checkpoint, 0};
    const View v{catalog, given.checkpoint, 1};
    w.reshape({2, 2, 2}).permute({1, 0, 2}).add_as("swapped");
    w.slice(1, 2, 2).add_as("right");
    CHECK_CONTAINS(failure_of([&] { w.slice(1, 1, 2); }).message(), "cut through its blocks");
    CHECK_CONTAINS(failure_of([&] { w.permute({1, 0}); }).message(), "blocks on the last axis");
    CHECK_CONTAINS(failure_of([&] { w.reshape({8, 1}); }).message(), "inside a block");
    CHECK_CONTAINS(failure_of([&] { v.reshape({3, 3}); }).message(), "F32[2, 4] cannot be reshaped to [3, 3]");
    CHECK_CONTAINS(failure_of([&] { v.slice(0, 1, 2); }).message(), "has no 2 entries from 1 on");
    CHECK_CONTAINS(failure_of([&] { v.permute({0, 0}); }).message(), "each of its axes once");
    CHECK_CONTAINS(failure_of([&] { View::concatenate({v, w}, 0); }).message(), "cannot be joined");
    CHECK_CONTAINS(failure_of([&] { View::concatenate({v, v.slice(1, 0, 2)}, 0); }).message(), "cannot be joined");
  });
  CHECK(read_bytes(result, "swapped") == "aaacccbbbddd");
  CHECK(read_bytes(result, "right") == "bbbddd");
}

}  // namespace
}  // namespace ferry::test
