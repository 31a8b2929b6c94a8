// Moving bytes: views, pieces, casts and checksums, at any thread count and budget.
#include <cmath>

#include "support/views.hpp"

namespace ferry::test {
namespace {

constexpr std::uint64_t least_memory = 16 << 10;

struct Piece {
  Shape origin;
  Shape extent;
  Shape strides = {};
  std::uint64_t byte_offset = 0;
  bool is_big_endian = false;
};

void cut(Piece box, int depth, std::mt19937& random, std::vector<Piece>& pieces) {
  const std::size_t axis = box.extent.empty() ? 0 : random() % box.extent.size();
  if (depth == 0 || box.extent.empty() || box.extent[axis] < 2) return pieces.push_back(box);
  Piece rest = box;
  box.extent[axis] = 1 + random() % (box.extent[axis] - 1);
  rest.origin[axis] += box.extent[axis];
  rest.extent[axis] -= box.extent[axis];
  cut(rest, depth - 1, random, pieces);
  cut(box, depth - 1, random, pieces);
}

/// A tensor in random pieces with random layouts, and its values worked out element by element.
struct Scattered {
  Scattered(std::mt19937& random, const Dtype& element_type) : type(element_type), shape(random_shape(40'000, random)) {
    cut({Shape(shape.size()), shape}, int(random() % 3), random, pieces);
    const std::uint64_t size = type.block_bytes;
    expected.resize(byte_size(type, shape));
    const Shape dense = dense_strides(shape);
    for (Piece& piece : pieces) {
      piece.strides = random_strides(piece.extent, random);
      piece.is_big_endian = size <= 8 && size != 3 && random() % 5 == 0;
      piece.byte_offset = stored.size() + random() % 3;
      stored += random_bytes(strided_span(piece.extent, piece.strides) * size + 3, unsigned(random()));
      const Shape from = offsets_of(piece.extent, piece.strides);
      const Shape to =
          offsets_of(piece.extent, dense, std::inner_product(dense.begin(), dense.end(), piece.origin.begin(), 0UL));
      for (std::size_t at = 0; at < from.size(); ++at) {
        char* element = &expected[to[at] * size];
        stored.copy(element, size, piece.byte_offset + from[at] * size);
        if (piece.is_big_endian) std::reverse(element, element + size);
      }
    }
  }

  Checkpoint open(Context& context) const {
    return open_described(context, stored, [this](const Source& source, Catalog& catalog) {
      const std::size_t index = catalog.add_tensor({"t", type, shape});
      for (const Piece& piece : pieces) {
        catalog.add_chunk(index, {source, piece.byte_offset, piece.strides, piece.origin, piece.extent,
                                  piece.is_big_endian ? unsigned{FERRY_CHUNK_BIG_ENDIAN} : 0U});
      }
    });
  }

  Dtype type;
  Shape shape;
  std::vector<Piece> pieces;
  std::string stored;
  std::string expected;
};

TEST_CASE("random views and pieces read as their definition says") {
  constexpr std::array types{dtype::u8, dtype::i16, dtype::u32, dtype::i64, dtype::c128, Dtype{"ODD", 1, 3}};
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const Scattered tensor{random, types.at(seed % types.size())};
    Ferry ferry{1 + seed % 3, seed % 4 == 0 ? 0 : least_memory * (1 + seed % 7)};
    const Checkpoint checkpoint = tensor.open(ferry);
    CHECK((read_bytes(checkpoint, "t") == tensor.expected));

    const std::uint64_t begin = random() % (tensor.expected.size() + 1);
    const std::uint64_t count = random() % (tensor.expected.size() - begin + 1);
    CHECK((checkpoint.tensor_source(0).read(begin, count) == tensor.expected.substr(begin, count)));
  }
}

TEST_CASE("a cast of a view equals the cast of its dense copy at any thread count and budget") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    const Scattered tensor{random, dtype::f16};
    const SaveOptions options{.format = seed % 2 == 0 ? "pt" : "torch-stream", .dtype = seed % 3 == 0 ? "f64" : "bf16"};
    const Ferry plain{1};
    Checkpoint dense = plain.create();
    dense.add_tensor({"t", tensor.type, tensor.shape, "cpu"}, tensor.expected.data());
    Ferry tight{3, 3 * least_memory};
    CHECK(
        std::ranges::equal(tensor.open(tight).save_to_memory(options).bytes(), dense.save_to_memory(options).bytes()));
  }
}

TEST_CASE("conjugate and negative views get their signs") {
  Ferry ferry;
  const std::string stored = bytes_of<float>({1, 2, 0, -4}) + bytes_of<std::int16_t>({5, -6});
  const Checkpoint checkpoint = open_described(ferry, stored, [](const Source& source, Catalog& catalog) {
    const auto add = [&](const char* name, const Dtype& type, std::uint64_t offset, std::uint32_t flags) {
      catalog.add_chunk(catalog.add_tensor({name, type, Shape{2}}),
                        {.source = source, .byte_offset = offset, .flags = flags});
    };
    add("conjugate", dtype::c64, 0, FERRY_CHUNK_CONJUGATE);
    add("both", dtype::c64, 0, FERRY_CHUNK_CONJUGATE | FERRY_CHUNK_NEGATE);
    add("integers", dtype::i16, 16, FERRY_CHUNK_NEGATE);
  });
  CHECK(read_bytes(checkpoint, "conjugate") == bytes_of<float>({1, -2, 0, 4}));
  CHECK(read_bytes(checkpoint, "both") == bytes_of<float>({-1, 2, -0.0F, -4}));
  CHECK(read_bytes(checkpoint, "integers") == bytes_of<std::int16_t>({-5, 6}));
  CHECK_FALSE(tensor_named(checkpoint, "both").tied_to);
}

TEST_CASE("pieces must cover a tensor exactly") {
  Ferry ferry;
  const std::string stored(64, 'x');
  const auto refusal = [&](const std::vector<Piece>& pieces) {
    const auto describe = [&](const Source& source, Catalog& catalog) {
      const std::size_t index = catalog.add_tensor({"t", dtype::u8, Shape{4, 4}});
      for (const Piece& piece : pieces)
        catalog.add_chunk(index, {source, piece.byte_offset, piece.strides, piece.origin, piece.extent});
    };
    return failure_of([&] { open_described(ferry, stored, describe); }).message();
  };
  CHECK_CONTAINS(refusal({}), "tensor 't': the region of shape [4, 4] at [0, 0] is missing");
  CHECK_CONTAINS(refusal({{{0, 0}, {2, 4}}, {{2, 0}, {2, 3}}}), "shape [2, 1] at [2, 3] is missing");
  // The volumes add up, so counting elements would not find this one.
  CHECK_CONTAINS(refusal({{{0, 0}, {3, 4}}, {{2, 0}, {1, 4}}}), "overlap in the region of shape [1, 4] at [2, 0]");
  CHECK_CONTAINS(refusal({{{2, 0}, {3, 4}}}), "reaches outside the shape");
  CHECK_CONTAINS(refusal({{{0, 0}, {4, 4}, {30, 1}}}), "needs 94 bytes at offset 0, but it ends at 64");
  CHECK_CONTAINS(refusal({{{0, 0}, {4, 4}, {UINT64_MAX / 2, 1}}}), "overflows");
}

TEST_CASE("the CRC-32 of any length and alignment is the bitwise one") {
  Ferry ferry;
  const std::string stored = random_bytes(4500, 2);
  CHECK_NOTHROW(open_described(ferry, stored, [&](const Source& source, Catalog& /*catalog*/) {
    // Wider vectors take over at 1 KiB and at 4 KiB.
    for (std::size_t size = 0; size < 4400; size += size == 1400 ? 2690 : 1) {
      const std::size_t offset = size % 61;
      source.window(offset, size, Checksum::crc32(bitwise_crc32(stored.substr(offset, size)), concat(size, " bytes")))
          .verify();
    }
  }));
}

TEST_CASE("a flipped bit anywhere in a touched range fails however that range is read") {
  const std::string original = random_bytes(100'000, 1);
  const Checksum checksum = Checksum::crc32(bitwise_crc32(original), "the range");
  const std::vector<std::vector<Piece>> uses{{{{}, {100'000}}},
                                             {{{}, {10}, {}, 50'000}},
                                             {{{}, {60'000}}, {{}, {60'000}, {}, 40'000}, {{}, {60'000}}},
                                             {{{}, {250, 400}, {1, 250}}}};
  for (const auto& views : uses) {
    const auto convert = [&](const std::string& stored) {
      Ferry ferry{2, 2 * least_memory};
      open_described(ferry, stored, [&](const Source& source, Catalog& catalog) {
        const Source range = source.window(0, source.size(), checksum);
        for (const Piece& one : views) {
          catalog.add_chunk(catalog.add_tensor({concat('v', &one - views.data()), dtype::u8, one.extent}),
                            {range, one.byte_offset, one.strides});
        }
      }).save_to_memory({.format = "safetensors"});
    };
    CHECK_NOTHROW(convert(original));
    for (const std::size_t at : {0, 4096, 50'005, 99'999}) {
      std::string damaged = original;
      damaged[at] ^= 4;
      CHECK_CONTAINS(failure_of([&] { convert(damaged); }).message(), "tensor 'v0': the range fails its CRC-32");
    }
  }
}

TEST_CASE("a cast leaves integers alone and refuses to make a finite value infinite") {
  const Ferry ferry;
  const std::vector<float> floats{1, 70'000, INFINITY};
  const std::vector<std::int32_t> integers{70'000};
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"floats", dtype::f32, Shape{3}}, floats.data());
  checkpoint.add_tensor({"integers", dtype::i32, Shape{1}}, integers.data());

  const Buffer file = checkpoint.save_to_memory({.format = "safetensors", .dtype = "BFloat16"});
  const Checkpoint cast = ferry.open_memory(file.bytes());
  CHECK(read_as<std::uint16_t>(cast, "floats") == std::vector<std::uint16_t>{0x3F80, 0x4789, 0x7F80});
  CHECK(read_as<std::int32_t>(cast, "integers") == integers);

  const Error error = failure_of([&] { checkpoint.save_to_memory({.format = "safetensors", .dtype = "f16"}); });
  CHECK(error.code() == Errc::overflow);
  CHECK_CONTAINS(error.message(), "tensor 'floats': the value 70000.0 overflows F16");
}

TEST_CASE("a few bytes cannot expand without bound") {
  Ferry ferry;
  const std::string stored = "x";
  const Checkpoint checkpoint = open_described(ferry, stored, [](const Source& source, Catalog& catalog) {
    catalog.add_chunk(catalog.add_tensor({"t", dtype::u8, Shape{1ULL << 40U}}), {source, 0, Shape{0}});
  });
  const Error error = failure_of([&] { checkpoint.save_to_memory({.format = "safetensors"}); });
  CHECK(error.code() == Errc::limit);
  CHECK_CONTAINS(error.hint(), "--limit expansion=N");
  CHECK(failure_of([&] { checkpoint.load(0); }).code() == Errc::limit);
}

}  // namespace
}  // namespace ferry::test
