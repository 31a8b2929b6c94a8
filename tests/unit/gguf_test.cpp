#include "support/library.hpp"

namespace ferry::test {
namespace {

enum : std::uint32_t { u8_type = 0, u32_type = 4, string_type = 8, array_type = 9 };
enum : std::uint32_t { f32_tensor = 0, q4_0_tensor = 2, iq2_xs_tensor = 17 };

std::string u32(std::uint32_t number) { return bytes_of(std::vector{number}); }
std::string u64(std::uint64_t number) { return bytes_of(std::vector{number}); }
std::string text(const std::string& letters) { return u64(letters.size()) + letters; }
std::string start(std::uint64_t tensors, std::uint64_t pairs) { return "GGUF" + u32(3) + u64(tensors) + u64(pairs); }
std::string padded(std::string bytes) { return bytes.append(padding_to(bytes.size(), 32), '\0'); }

/// The extents are in the file's order.
std::string entry(const std::string& name, const Shape& extents, std::uint32_t type, std::uint64_t offset) {
  return text(name) + u32(std::uint32_t(extents.size())) + bytes_of(extents) + u32(type) + u64(offset);
}

std::string saved(const Checkpoint& checkpoint, SaveOptions options = {}) {
  if (options.format.empty()) options.format = "gguf";
  const Buffer buffer = checkpoint.save_to_memory(options);
  return {static_cast<const char*>(buffer.data()), buffer.size()};
}

Value plain_metadata() {
  Value metadata = Value::dict();
  metadata.append("general.architecture", Value::string("test"));
  metadata.append("u8", Value::unsigned_integer(255, 8));
  metadata.append("i8", Value::integer(-128, 8));
  metadata.append("u16", Value::unsigned_integer(65535, 16));
  metadata.append("i16", Value::integer(-2, 16));
  metadata.append("u32", Value::unsigned_integer(4'000'000'000, 32));
  metadata.append("i32", Value::integer(-3, 32));
  metadata.append("u64", Value::unsigned_integer(UINT64_MAX, 64));
  metadata.append("i64", Value::integer(INT64_MIN, 64));
  metadata.append("f32", Value::real(0.1F, 32));
  metadata.append("f64", Value::real(0.1, 64));
  metadata.append("bool", Value::boolean(true));
  metadata.append("words", Value::list({Value::string("a"), Value::string(""), Value::string("naïve")}));
  metadata.append("shorts", Value::list({Value::integer(1, 16), Value::integer(-1, 16)}));
  return metadata;
}

TEST_CASE("gguf: tensors and typed metadata are read in either byte order and at any alignment") {
  for (const std::string name : {"plain.gguf", "plain_big_endian.gguf", "plain_aligned.gguf"}) {
    CAPTURE(name);
    const Ferry ferry;
    const Checkpoint checkpoint = ferry.open(fixture(name));
    CHECK(checkpoint.format() == "gguf");
    CHECK(shape_of(checkpoint, "matrix") == Shape{2, 3});
    CHECK(read_as<float>(checkpoint, "matrix") == std::vector<float>{0, 1, 2, 3, 4, 5});
    CHECK(read_as<std::int16_t>(checkpoint, "counts") == std::vector<std::int16_t>{1, -2, 300});
    CHECK(checkpoint.metadata() == plain_metadata());
    CHECK(ferry.notices() == "");
  }
}

TEST_CASE("gguf: version 2 is read and others are refused") {
  const Ferry ferry;
  const auto with_version = [](std::uint32_t version) {
    return read_file(fixture("plain.gguf")).replace(4, 4, u32(version));
  };
  const std::string second = with_version(2);
  CHECK(ferry.open_memory(as_span(second)).metadata() == plain_metadata());
  CHECK_CONTAINS(ferry.refusal(with_version(1)), "version 1");
  CHECK_CONTAINS(ferry.refusal(with_version(4)), "version 4");
}

TEST_CASE("gguf: the writer gives the bytes that the library does") {
  const Ferry ferry;
  const Checkpoint plain = ferry.open(fixture("plain_big_endian.gguf"));
  CHECK(saved(plain) == read_file(fixture("plain.gguf")));
  CHECK(saved(plain, {.settings = {{"alignment", "128"}}}) == read_file(fixture("plain_aligned.gguf")));
  CHECK(saved(ferry.open(fixture("quantised.gguf"))) == read_file(fixture("quantised.gguf")));
  CHECK(ferry.notices().find("note") == std::string::npos);
  CHECK_CONTAINS(failure_of([&] { saved(plain, {.settings = {{"alignment", "48"}}}); }).message(), "power of two");
}

TEST_CASE("gguf: metadata keeps its types through safetensors") {
  const Ferry ferry;
  const std::string empty_arrays = padded(start(0, 2) + text("a") + u32(array_type) + u32(u32_type) + u64(0) +
                                          text("b") + u32(array_type) + u32(string_type) + u64(0));
  CHECK(ferry.open_memory(as_span(empty_arrays)).metadata().value_at(0).text == "u32");
  for (const std::string& original : {read_file(fixture("plain.gguf")), empty_arrays}) {
    const std::string between = saved(ferry.open_memory(as_span(original)), {.format = "safetensors"});
    CHECK(saved(ferry.open_memory(as_span(between))) == original);
  }
}

TEST_CASE("gguf: a number is never cut to fit and a value without a type is reported") {
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.set_metadata("unsized", Value::integer(5));
  checkpoint.set_metadata("too large", Value::unsigned_integer(256, 8));
  checkpoint.set_metadata("too precise", Value::real(0.1, 32));
  checkpoint.set_metadata("mixed", Value::list({Value::integer(1), Value::string("two")}));
  checkpoint.set_metadata("nested", Value::list({Value::list({Value::boolean(true)})}));
  checkpoint.set_metadata("general.alignment", Value::string("64"));

  Value expected = Value::dict();
  expected.append("unsized", Value::integer(5, 64));
  expected.append("too large", Value::unsigned_integer(256, 64));
  expected.append("too precise", Value::real(0.1, 64));
  expected.append("nested", Value::list({Value::list({Value::boolean(true)})}));
  const std::string bytes = saved(checkpoint);
  CHECK(ferry.open_memory(as_span(bytes)).metadata() == expected);
  CHECK_CONTAINS(ferry.notices(), "dropped 'mixed'");
  CHECK_CONTAINS(ferry.notices(), "nested lists in its metadata: 'nested'");
  CHECK_CONTAINS(ferry.notices(), "dropped the metadata 'general.alignment'");
  CHECK_CONTAINS(ferry.notices(), "no 'general.architecture'");
}

TEST_CASE("gguf: what ggml cannot load is written with a warning") {
  const Ferry ferry;
  const float value = 1;
  const std::string longest(63, 'x');
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({longest, dtype::f32, Shape{1, 1, 1, 1}}, &value);
  checkpoint.add_tensor({longest + 'y', dtype::f32, Shape{1}}, &value);
  checkpoint.add_tensor({"five", dtype::f32, Shape{1, 1, 1, 1, 1}}, &value);
  checkpoint.add_tensor({"scalar", dtype::f32, {}}, &value);
  checkpoint.add_tensor({"empty", dtype::f32, Shape{0, 3}}, &value);
  const std::string bytes = saved(checkpoint);
  check_same_tensors(ferry.open_memory(as_span(bytes)), checkpoint);
  CHECK_CONTAINS(ferry.notices(), "63 bytes: '" + longest + "y'\n");
  CHECK_CONTAINS(ferry.notices(), "4 dimensions: 'five'\n");
  CHECK_CONTAINS(ferry.notices(), "[1]: 'scalar'\n");
  CHECK_CONTAINS(ferry.notices(), "empty tensors: 'empty'\n");
}

TEST_CASE("gguf: what the format cannot hold is refused") {
  const Ferry ferry;
  const std::string data(64, '\0');
  const auto refusal = [&](const TensorInfo& tensor) {
    Checkpoint checkpoint = ferry.create();
    checkpoint.add_tensor(tensor, data.data());
    return failure_of([&] { saved(checkpoint); }).message();
  };
  CHECK_CONTAINS(refusal({"mask", dtype::boolean, Shape{2}}), "'mask': GGUF has no dtype BOOL");
  CHECK_CONTAINS(refusal({"w", {"Q4_0", 32, 18}, Shape{2, 16}}), "whole Q4_0 blocks in each row");
  CHECK_CONTAINS(refusal({"\xFF", dtype::f32, Shape{1}}), "cannot store that name");
}

TEST_CASE("gguf: a file cut anywhere before its last padding is refused as truncated") {
  const Ferry ferry;
  const std::string whole = read_file(fixture("plain.gguf"));
  const std::size_t last_padding = 26;
  for (std::size_t size = 4; size < whole.size() - last_padding; ++size) {
    CAPTURE(size);
    CHECK_CONTAINS(ferry.refusal(whole.substr(0, size)), "truncated");
  }
}

TEST_CASE("gguf: a hostile header is refused before anything is allocated for it") {
  const Ferry ferry;
  const std::string data(128, '\0');
  const std::string array = start(0, 1) + text("k") + u32(array_type);
  const std::string pair = text("k") + u32(u32_type) + u32(1);
  std::string nested = array;
  for (int depth = 0; depth < 5000; ++depth) nested += u32(array_type) + u64(1);
  const std::vector<std::pair<std::string, std::string>> cases{
      {start(1ULL << 40U, 0), "the table of tensors needs"},
      {start(0, UINT64_MAX), "overflows"},
      {start(0, 1) + u64(1ULL << 50U) + data, "a metadata key needs"},
      {array + u32(u8_type) + u64(1ULL << 40U), "an array needs"},
      {array + u32(u8_type) + u64(4 << 20) + std::string(4 << 20, '\0'), "number of metadata values"},
      {nested, "depth of its arrays"},
      {start(0, 1) + text("k") + u32(13) + data, "value type 13"},
      {start(0, 2) + pair + pair, "appears twice"},
      {start(0, 1) + text("general.alignment") + u32(u32_type) + u32(0), "power of two"},
      {start(1, 0) + text("w") + u32(UINT32_MAX) + data, "its shape needs"},
      {start(1, 0) + entry("w", {1}, 4, 0), "ggml type 4"},
      {start(1, 0) + entry("w", {16, 2}, q4_0_tensor, 0) + data, "whole Q4_0 blocks"},
      {start(1, 0) + entry("w", {1ULL << 40U, 1ULL << 40U}, f32_tensor, 0), "overflows"},
      {start(1, 0) + entry("w", {1}, f32_tensor, UINT64_MAX - 31), "overflows"},
      {start(1, 0) + entry("w", {1}, f32_tensor, 4) + data, "not a multiple of the alignment"},
      {start(2, 0) + entry("a", {16}, f32_tensor, 0) + entry("b", {1}, f32_tensor, 32) + data, "'b' overlaps"},
      {start(2, 0) + entry("a", {1}, f32_tensor, 0) + entry("a", {1}, f32_tensor, 32) + data, "names clash"},
  };
  for (const auto& one : cases) CHECK_CONTAINS(ferry.refusal(one.first), one.second);
}

TEST_CASE("gguf: bytes that no tensor claims are reported") {
  const Ferry ferry;
  const std::string bytes = padded(start(1, 0) + entry("w", {1}, f32_tensor, 32)) + std::string(70, '\0');
  CHECK(ferry.open_memory(as_span(bytes)).size() == 1);
  CHECK_CONTAINS(ferry.notices(), "38 bytes of its data belong to no tensor");
}

TEST_CASE("dequantise: every type equals the library bit for bit and the metadata follows") {
  const Ferry ferry;
  const Checkpoint quantised = ferry.open(fixture("quantised.gguf"));
  CHECK(tensor_named(quantised, "Q4_K").dtype == Dtype{"Q4_K", 256, 144});
  const std::string bytes = saved(quantised, {.dtype = "f32"});
  const Checkpoint expanded = ferry.open_memory(as_span(bytes));
  const Checkpoint expected = ferry.open(fixture("quantised_as_f32.gguf"));
  check_same_tensors(expanded, expected);
  CHECK(expanded.metadata() == expected.metadata());
  CHECK_CONTAINS(ferry.notices(), "dequantised 13 tensors");
}

TEST_CASE("dequantise: a further cast equals that of the floats") {
  const Ferry ferry;
  for (const std::string type : {"bf16", "f64"}) {
    const std::string bytes = saved(ferry.open(fixture("quantised.gguf")), {.dtype = type});
    CHECK(bytes == saved(ferry.open(fixture("quantised_as_f32.gguf")), {.dtype = type}));
    const Value metadata = ferry.open_memory(as_span(bytes)).metadata();
    const Value* file_type = metadata.find("general.file_type");
    CHECK((type == "f64" ? file_type == nullptr : *file_type == Value::unsigned_integer(32, 32)));
  }
}

TEST_CASE("dequantise: a large tensor is right wherever the reads cut its blocks") {
  constexpr std::size_t copies = 1500;
  const Ferry ferry{3};
  const Checkpoint quantised = ferry.open(fixture("quantised.gguf"));
  const Checkpoint floats = ferry.open(fixture("quantised_as_f32.gguf"));
  for (const std::string name : {"Q8_0", "Q6_K"}) {
    std::string blocks;
    std::string expected;
    for (std::size_t copy = 0; copy < copies; ++copy) {
      blocks += read_bytes(quantised, name);
      expected += read_bytes(floats, name);
    }
    Checkpoint large = ferry.create();
    large.add_tensor({"w", tensor_named(quantised, name).dtype, Shape{expected.size() / sizeof(float)}}, blocks.data());
    // Unaligned, the data starts at an odd place, so reads cut through single floats too.
    for (const std::string alignment : {"1", "64"}) {
      const std::string bytes =
          saved(large, {.format = "torch-zip", .dtype = "f32", .settings = {{"alignment", alignment}}});
      CHECK((read_bytes(ferry.open_memory(as_span(bytes)), "w") == expected));
    }
  }
}

TEST_CASE("dequantise: tied tensors stay tied") {
  const Ferry ferry;
  const std::string bytes = padded(start(3, 0) + entry("a", {32}, q4_0_tensor, 0) + entry("b", {32}, q4_0_tensor, 32) +
                                   entry("c", {32}, q4_0_tensor, 0)) +
                            std::string(64, '\1');
  const std::string written = saved(ferry.open_memory(as_span(bytes)), {.format = "torch-zip", .dtype = "f16"});
  const Checkpoint result = ferry.open_memory(as_span(written));
  CHECK(tensor_named(result, "c").dtype == dtype::f16);
  CHECK(tensor_named(result, "c").tied_to == std::size_t{0});
  CHECK_FALSE(tensor_named(result, "b").tied_to);
}

TEST_CASE("dequantise: a type that it does not know is an error but still passes through") {
  const Ferry ferry;
  const std::string bytes = padded(padded(start(1, 0) + entry("w", {256}, iq2_xs_tensor, 0)) + random_bytes(74, 1));
  const Checkpoint checkpoint = ferry.open_memory(as_span(bytes));
  CHECK(saved(checkpoint) == bytes);
  const Error error = failure_of([&] { saved(checkpoint, {.dtype = "f32"}); });
  CHECK_CONTAINS(error.message(), "tensor 'w': IQ2_XS cannot be dequantised");
  CHECK_CONTAINS(error.hint(), "leave out --dtype");
}

}  // namespace
}  // namespace ferry::test
