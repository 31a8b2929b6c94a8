#include "support/library.hpp"

namespace ferry::test {
namespace {

std::string one_tensor(const std::string& fields, std::size_t data_bytes) {
  return safetensors_bytes(R"({"w":{)" + fields + "}}", std::string(data_bytes, '\1'));
}

std::string header_of(const Buffer& file) {
  const auto* bytes = static_cast<const char*>(file.data());
  return {bytes + 8, load_le<std::uint64_t>(bytes)};
}

TEST_CASE("safetensors: a file from the real library") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("small.safetensors"));
  CHECK(checkpoint.format() == "safetensors");
  CHECK(shape_of(checkpoint, "a") == Shape{2, 3});
  CHECK(read_as<float>(checkpoint, "a") == std::vector<float>{0, 1, 2, 3, 4, 5});
  CHECK(read_as<std::int64_t>(checkpoint, "b") == std::vector<std::int64_t>{0, 1, 2});
  CHECK(read_as<std::uint16_t>(checkpoint, "c") == std::vector<std::uint16_t>{0, 0x3F80, 0x4000, 0x4040});
  CHECK(*checkpoint.metadata().find("note") == Value::string("made by the real library"));
}

TEST_CASE("safetensors: what the library tolerates is read") {
  const Ferry ferry;
  const std::string file = safetensors_bytes(
      R"( {"__metadata__":null,"":{"later":{"a":[1,{}]},"data_offsets":[0,3],"shape":[4],"dtype":"F6_E2M3"},)"
      R"("e":{"dtype":"F32","shape":[5,0],"data_offsets":[3,3]}} )",
      "abc");
  const Checkpoint checkpoint = ferry.open_memory(as_span(file));
  CHECK(read_bytes(checkpoint, "") == "abc");
  CHECK(shape_of(checkpoint, "e") == Shape{5, 0});
}

TEST_CASE("safetensors: a header that breaks the rules is refused with the cause") {
  const Ferry ferry;
  const auto two = [](const char* name, const char* offsets, std::size_t size) {
    return safetensors_bytes(concat(R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},")", name,
                                    R"(":{"dtype":"U8","shape":[2],"data_offsets":)", offsets, "}}"),
                             std::string(size, 'x'));
  };
  CHECK_CONTAINS(ferry.refusal(two("b", "[1,3]", 3)), "tensor 'b': its data starts at 1, not at 2, which overlaps");
  CHECK_CONTAINS(ferry.refusal(two("b", "[3,5]", 5)), "leaves a hole");
  CHECK_CONTAINS(ferry.refusal(two("a", "[2,4]", 4)), "two tensors are called 'a'");
  CHECK_CONTAINS(ferry.refusal(two("b", "[2,4]", 3)), "truncated inside tensor 'b': 1 of 4 bytes");
  CHECK_CONTAINS(ferry.refusal(two("b", "[4,2]", 4)), "invalid 'data_offsets'");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"F32","shape":[2],"data_offsets":[0,4])", 4)), "takes 8 bytes");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"F32","shape":[1.0],"data_offsets":[0,4])", 4)),
                 "invalid 'shape'");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"F32","shape":[-1],"data_offsets":[0,4])", 4)), "invalid 'shape'");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"F128","shape":[],"data_offsets":[0,4])", 4)),
                 "unknown dtype 'F128'");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"F4","shape":[3],"data_offsets":[0,2])", 2)), "whole F4 blocks");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"F32","shape":[1])", 4)),
                 "lacks its dtype, shape or data_offsets");
  CHECK_CONTAINS(ferry.refusal(one_tensor(R"("dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0])", 0)),
                 "overflows");
  CHECK_CONTAINS(ferry.refusal(safetensors_bytes(R"({"__metadata__":{"n":1}})")), "metadata 'n' is not a string");
  CHECK_CONTAINS(ferry.refusal(safetensors_bytes(R"({"w":)")), "invalid JSON");
  CHECK_CONTAINS(ferry.refusal(safetensors_bytes(std::string{"{}\0x", 4})), "NUL");
}

TEST_CASE("safetensors: a compact header reads as the general parser reads it") {
  const Ferry ferry;
  const auto outcome = [&](const std::string& header) {
    const std::string file = safetensors_bytes(header, "abc");
    try {
      const Buffer saved =
          ferry.open_memory(as_span(file), {.format = "safetensors"}).save_to_memory({.format = "safetensors"});
      return header_of(saved);
    } catch (const Error& error) {
      return concat("error ", int(error.code()));
    }
  };
  const std::string header = R"({"__metadata__":{"k":"v"},"a":{"dtype":"U8","shape":[1,1],"data_offsets":[0,1]},)"
                             R"("权":{"dtype":"I16","shape":[],"data_offsets":[1,3]}})";
  CHECK(outcome(header).starts_with("{"));
  // A tab at the end is valid JSON, and is enough to keep a header from the compact reader.
  for (std::size_t at = 0; at < header.size(); ++at) {
    for (const std::string_view change : {"", "0", ",", "\"", "\\", "{", "}", "\n", "\xff", "-", "00", ",,"}) {
      const std::string changed = std::string{header}.replace(at, 1, change);
      CAPTURE(changed);
      CHECK(outcome(changed) == outcome(changed + '\t'));
    }
  }
  CHECK(outcome(replaced(header, R"("__metadata__":{"k":"v"})", "")) == concat("error ", int(Errc::malformed)));
}

TEST_CASE("safetensors: trailing bytes are refused unless the user accepts them") {
  const Ferry ferry;
  const std::string file = one_tensor(R"("dtype":"U8","shape":[1],"data_offsets":[0,1])", 4);
  CHECK_CONTAINS(ferry.refusal(file), "3 bytes follow the last tensor");
  CHECK(read_bytes(ferry.open_memory(as_span(file), {.settings = {{"trailing-bytes", "ignore"}}}), "w") == "\1");
  CHECK_CONTAINS(ferry.notices(), "warning: 3 bytes follow");
}

TEST_CASE("safetensors: the header keeps the order and the data is aligned") {
  const Ferry ferry;
  const std::string bytes = "12345678";
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"z", dtype::u8, Shape{3}}, bytes.data());
  checkpoint.add_tensor({"a\"\n", dtype::i64, Shape{}}, bytes.data());
  const std::string header = header_of(checkpoint.save_to_memory({.format = "safetensors"}));
  CHECK(header.size() % 8 == 0);
  CHECK(header.substr(0, header.find(' ')) ==
        R"({"__metadata__":{"format":"pt"},"z":{"dtype":"U8","shape":[3],"data_offsets":[8,11]},)"
        R"("a\"\u000a":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})");

  checkpoint.set_metadata("format", Value::string("flax"));
  CHECK_CONTAINS(header_of(checkpoint.save_to_memory({.format = "safetensors"})), R"({"format":"flax"})");
}

TEST_CASE("safetensors: what it cannot store is an error that names the tensor") {
  const Ferry ferry;
  const std::string bytes(16, 'x');
  const auto refusal = [&](std::string_view name, const Dtype& type) {
    Checkpoint checkpoint = ferry.create();
    checkpoint.add_tensor({name, type, Shape{}}, bytes.data());
    return failure_of([&] { checkpoint.save_to_memory({.format = "safetensors"}); }).message();
  };
  CHECK_CONTAINS(refusal("z", dtype::c128), "tensor 'z': safetensors has no dtype C128");
  CHECK_CONTAINS(refusal("__metadata__", dtype::u8), "cannot store that name");
  CHECK_CONTAINS(refusal("\xff", dtype::u8), "tensor '\\xff': safetensors cannot store that name");
}

}  // namespace
}  // namespace ferry::test
