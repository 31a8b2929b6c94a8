#include "support/library.hpp"

namespace ferry::test {
namespace {

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (append_le(bytes, numbers), ...);
  return bytes;
}

using u32 = std::uint32_t;
using u64 = std::uint64_t;

std::string key(std::string_view name) { return concat(packed(u64{name.size()}), name); }
std::string text_entry(std::string_view name, std::string_view text) { return key(name) + packed(11U) + key(text); }
std::string number_entry(std::string_view name, u32 number) { return key(name) + packed(4U, number); }

/// A tensor of rank 1. `fields` are those that `mask` announces.
std::string tensor_entry(std::string_view name, std::string_view type, u64 extent, u64 offset, u32 mask = 0,
                         const std::string& fields = {}) {
  return concat(packed(u32(name.size())), name, packed(mask, 1U, extent, u32(type.size())), type, packed(offset),
                fields);
}

/// With any entries, valid or not.
std::string mega_bytes(const Names& metadata, const Names& tensors, const std::string& payload = {},
                       const std::string& tables = {}) {
  std::string bytes = "MEGA" + packed(1U, u64{tensors.size()}, u64{metadata.size()});
  for (const Names* entries : {&metadata, &tensors}) {
    for (const std::string& entry : *entries) bytes += entry;
  }
  bytes += tables;
  return bytes + std::string(padding_to(bytes.size(), 32), '\0') + payload;
}

std::string chunk_row(u32 id, u64 logical_offset, u64 size, u64 offset) {
  return packed(0U, id, logical_offset, size, offset, size, 0U, 0U, 0U, 0U) + std::string(32, '\0');
}

std::string chunked_file(const std::string& rows) {
  return mega_bytes({number_entry("mega.chunk_directory.count", u32(rows.size() / 88)),
                     text_entry("mega.chunk_directory.format", "v1")},
                    {tensor_entry("w", "I16", 4, 0, 1, packed(17U) + "chunked_raw_dense")}, "defghabc", rows);
}

std::string with_layout(std::string_view layout) {
  return mega_bytes({text_entry("tensorplay.container", "tree"), text_entry("tensorplay.layout", layout)},
                    {tensor_entry("w", "U8", 1, 0)}, "x");
}

std::string saved(const Checkpoint& checkpoint, const Settings& settings = {}) {
  std::string bytes;
  checkpoint.save_to_stream(
      [&](std::span<const std::byte> piece) {
        bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
      },
      {.format = "mega", .settings = settings});
  return bytes;
}

/// Compresses to about a half, and better when shuffled.
std::string half_noise(std::size_t count) {
  std::string bytes = random_bytes(count, 5);
  for (std::size_t at = 0; at < count; at += 2) bytes[at] = 0;
  return bytes;
}

TEST_CASE("mega: a compressed file of megatensors reads with its last overlay only") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("megatensors_zstd.mega"));
  CHECK(shape_of(checkpoint, "ramp") == Shape{64, 32});
  const auto ramp = read_as<std::int32_t>(checkpoint, "ramp");
  std::vector<std::int32_t> expected(2048);
  for (std::size_t at = 0; at < expected.size(); ++at) expected[at] = std::int32_t(at % 7);
  CHECK(ramp == expected);
  CHECK(read_as<float>(checkpoint, "tiny") == std::vector<float>{1.5F, -2});

  Value metadata = Value::dict();
  metadata.append("general.architecture", Value::string("demo"));
  metadata.append("acme.stage", Value::string("final"));
  metadata.append("acme.ids", Value::list({Value::unsigned_integer(1, 32), Value::unsigned_integer(2, 32)}));
  CHECK(checkpoint.metadata() == metadata);
}

TEST_CASE("mega: a TensorPlay file gives its nesting and its alias") {
  const Ferry ferry;
  const Checkpoint checkpoint = ferry.open(fixture("tensorplay_nested.mega"));
  CHECK(names_of(checkpoint) == Names{"model.embed", "model.head", "pair.0"});
  CHECK(tensor_named(checkpoint, "model.head").tied_to == 0U);
  CHECK(read_as<float>(checkpoint, "model.head") == std::vector<float>{0, 1, 2, 3, 4, 5});
  const Value tree = checkpoint.tree();
  CHECK(*tree.find("pair") == Value::tuple({Value::tensor("pair.0"), {}}));
  CHECK(*tree.find("best") == Value::real(std::numeric_limits<double>::infinity()));
  CHECK(checkpoint.metadata().entry_count() == 1);
}

TEST_CASE("mega: every metadata type keeps its width") {
  const Ferry ferry;
  const std::vector<Value> values{Value::unsigned_integer(255, 8),
                                  Value::integer(-128, 8),
                                  Value::unsigned_integer(65535, 16),
                                  Value::integer(-2, 16),
                                  Value::unsigned_integer(7, 32),
                                  Value::integer(-3, 32),
                                  Value::unsigned_integer(UINT64_MAX, 64),
                                  Value::integer(INT64_MIN, 64),
                                  Value::real(0.5, 32),
                                  Value::real(0.1, 64),
                                  Value::boolean(true),
                                  Value::string("text"),
                                  Value::list({Value::list({Value::integer(-1, 16)}), Value::list()}),
                                  Value::with_text(Value::Kind::list, "f32")};
  Checkpoint checkpoint = ferry.create();
  for (std::size_t at = 0; at < values.size(); ++at) checkpoint.set_metadata(concat('k', at), values[at]);
  const std::string bytes = saved(checkpoint);
  for (u32 type = 0; type <= 12; ++type) CHECK(bytes.find(key(concat('k', type)) + packed(type)) != std::string::npos);
  CHECK(ferry.open_memory(as_span(bytes)).metadata() == checkpoint.metadata());
}

TEST_CASE("mega: metadata without a type is widened or else reported") {
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.set_metadata("signs", Value::list({Value::integer(UINT32_MAX), Value::integer(-1)}));
  checkpoint.set_metadata("mixed", Value::list({Value::integer(1), Value::string("a")}));
  checkpoint.set_metadata("too wide", Value::list({Value::unsigned_integer(UINT64_MAX), Value::integer(-1)}));
  checkpoint.set_metadata("general.alignment", Value::string("7"));
  const std::string bytes = saved(checkpoint);
  const Value metadata = ferry.open_memory(as_span(bytes)).metadata();
  CHECK(*metadata.find("signs") == Value::list({Value::integer(UINT32_MAX, 64), Value::integer(-1, 64)}));
  CHECK(*metadata.find("mixed") == Value::string(R"([1,"a"])"));
  CHECK_CONTAINS(ferry.notices(), "no type for the metadata 'mixed', 'too wide'");
  CHECK_CONTAINS(ferry.notices(), "left out the source's metadata 'general.alignment'");
}

TEST_CASE("mega: each encoding gives the same file at any thread count and reads back") {
  const std::string large = half_noise(5'000'008);
  const std::string noise = random_bytes(300'000, 1);
  const auto made_by = [&](const Context& context) {
    Checkpoint checkpoint = context.create();
    checkpoint.add_tensor({"large", dtype::f32, Shape{large.size() / 4}}, large.data());
    checkpoint.add_tensor({"empty", dtype::f32, Shape{0}}, large.data());
    checkpoint.add_tensor({"noise", dtype::i16, Shape{noise.size() / 2}}, noise.data());
    for (u64 at = 1; at < 40; ++at)
      checkpoint.add_tensor({concat("small", at), dtype::f64, Shape{at * 100}}, large.data() + at);
    return checkpoint;
  };
  const Ferry alone{1};
  const Ferry crowd{4, 1 << 20};
  for (const Settings& settings :
       std::vector<Settings>{{{"compression", "zstd"}},
                             {{"shuffle", "true"}, {"payload-checksum", "crc32"}},
                             {{"compression", "zstd"}, {"shuffle", "true"}, {"checksum", "sha256"}}}) {
    const std::string bytes = saved(made_by(alone), settings);
    CHECK((saved(made_by(crowd), settings) == bytes));
    const Checkpoint back = crowd.open_memory(as_span(bytes));
    check_same_tensors(back, made_by(alone));
    CHECK((saved(back, settings) == bytes));
  }
}

TEST_CASE("mega: shuffling puts the first bytes of all elements first") {
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"w", dtype::i16, Shape{3}}, "aAbBcC");
  CHECK(saved(checkpoint, {{"shuffle", "true"}}).ends_with("abcABC"));
  const std::string odd_width = mega_bytes({}, {tensor_entry("w", "U8", 6, 0, 0x14, packed(2U, 3U))}, "adbecf");
  CHECK(read_bytes(ferry.open_memory(as_span(odd_width)), "w") == "abcdef");
}

TEST_CASE("mega: each kind of checksum finds a flipped bit") {
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"w", dtype::u8, Shape{6}}, "values");
  for (const Settings& settings : std::vector<Settings>{{},
                                                        {{"checksum", "sha256"}},
                                                        {{"checksum", "none"}, {"payload-checksum", "crc32"}},
                                                        {{"checksum", "none"}, {"payload-checksum", "sha256"}}}) {
    const std::string bytes = replaced(saved(checkpoint, settings), "values", "valuer");
    CHECK(failure_of([&] { saved(ferry.open_memory(as_span(bytes))); }).code() == Errc::checksum);
    CHECK(saved(ferry.open_memory(as_span(bytes), {.verify = false})).ends_with("valuer"));
  }
}

TEST_CASE("mega: a tensor that ends like a footer is not taken for one") {
  const Ferry ferry;
  const std::string data = "MGTF" + std::string(64, 'x');
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"w", dtype::u8, Shape{data.size()}}, data.data());
  const std::string bytes = saved(checkpoint, {{"payload-checksum", "sha256"}});
  CHECK(read_bytes(ferry.open_memory(as_span(bytes)), "w") == data);
}

TEST_CASE("mega: chunks may come in any order and cut through elements") {
  const Ferry ferry;
  const std::string bytes = chunked_file(chunk_row(0, 3, 5, 0) + chunk_row(1, 0, 3, 5));
  CHECK(read_bytes(ferry.open_memory(as_span(bytes)), "w") == "abcdefgh");
}

TEST_CASE("mega: a file that breaks a rule is refused with the cause") {
  const Ferry ferry;
  const auto one = [](const std::string& entry) { return mega_bytes({}, {entry}, "12345678"); };
  std::string deep = key("k") + packed(12U);
  for (int level = 0; level < 200; ++level) deep += packed(12U, u64{1});
  const std::string overlaid = read_file(fixture("megatensors_zstd.mega"));
  const std::vector<std::pair<std::string, const char*>> cases{
      {"MEGA" + packed(2U, u64{0}, u64{0}), "version 2"},
      {"MGKV" + packed(1U, u64{0}, u64{0}), "key-value cache"},
      {"MEGA" + packed(1U, u64{0}, UINT64_MAX), "truncated"},
      {mega_bytes({key("k") + packed(12U, 0U, u64{1} << 40U)}, {}), "truncated"},
      {mega_bytes({key("k") + packed(13U)}, {}), "unknown value type 13"},
      {mega_bytes({deep}, {}), "depth"},
      {mega_bytes({number_entry("k", 1), number_entry("k", 2)}, {}), "'k' is repeated"},
      {mega_bytes({number_entry("general.alignment", 0)}, {}), "alignment is 0"},
      {mega_bytes({text_entry("general.alignment", "32")}, {}), "not a non-negative integer"},
      {mega_bytes({text_entry("mega.hash.payload.sha256", "00")}, {}), "no SHA-256"},
      {mega_bytes({text_entry("tensorplay.byteorder", "middle")}, {}), "unknown byte order"},
      {one(tensor_entry("w", "C64", 1, 0)), "no dtype 'C64'"},
      {one(tensor_entry("w", "F4", 3, 0)), "middle of a byte"},
      {one(tensor_entry("w", "F64", u64{1} << 62U, 0)), "overflows"},
      {one(tensor_entry("w", "U8", 2, UINT64_MAX)), "truncated: tensor 'w'"},
      {one(tensor_entry("w", "U8", 2, 0, 0x40)), "unknown fields"},
      {one(tensor_entry("w", "U8", 2, 0, 0x01, packed(3U) + "coo")), "storage format 'coo'"},
      {one(tensor_entry("w", "U8", 2, 0, 0x02, packed(u64{3}))), "stores 3 bytes for 2"},
      {one(tensor_entry("w", "U8", 2, 0, 0x04, packed(1U))), "disagree"},
      {one(tensor_entry("w", "U8", 2, 0, 0x0C, packed(1U, 2U))), "unknown codec 2"},
      {one(tensor_entry("w", "U8", 2, 0, 0x04, packed(2U))), "shuffle size of 0"},
      {one(tensor_entry("w", "U8", 2, 0, 0x20, packed(1U) + std::string(32, 'x'))), "not zero"},
      {mega_bytes({}, {tensor_entry("a", "U8", 2, 0), tensor_entry("b", "U8", 2, 1)}, "123"), "'a' and 'b' overlap"},
      {mega_bytes({}, {tensor_entry("a", "U8", 1, 0), tensor_entry("a", "U8", 1, 1)}, "12"), "names clash"},
      {chunked_file(chunk_row(0, 0, 3, 5)), "hold 3 bytes, not 8"},
      {chunked_file(chunk_row(0, 0, 3, 5) + chunk_row(1, 4, 4, 0)), "leave a hole"},
      {chunked_file(chunk_row(0, 0, 3, 5) + chunk_row(0, 3, 5, 0)), "chunk 0 is repeated"},
      {with_layout(R"({"__tensor__":"v"})"), "unknown tensor 'v'"},
      {with_layout(R"({"__dict__":[1]})"), "no pairs"},
      {with_layout(R"([Inf])"), "invalid JSON"},
      {replaced(overlaid, "final", "FINAL"), "in the footer overlay: its block fails its sha256"},
  };
  for (const auto& [bytes, cause] : cases) {
    const std::string said = ferry.refusal(bytes);
    CHECK_CONTAINS(said, cause);
  }
}

TEST_CASE("mega: a file cut anywhere is refused") {
  const Ferry ferry;
  const std::string whole = read_file(fixture("tensorplay_nested.mega"));
  for (std::size_t size = 8; size < whole.size(); ++size)
    CHECK_CONTAINS(ferry.refusal(whole.substr(0, size)), "truncated");
}

TEST_CASE("mega: a zstd frame must hold exactly the tensor") {
  const Ferry ferry;
  // The magic number, a header that promises 4 bytes, and one block that holds them uncompressed.
  const std::string frame = packed(0xFD2FB528U, std::uint16_t{0x0420}, std::uint16_t{0x21}, '\0') + "abcd";
  const auto read = [&](u64 extent, const std::string& stored) {
    const std::string bytes =
        mega_bytes({}, {tensor_entry("w", "U8", extent, 0, 0x0E, packed(u64{stored.size()}, 1U, 1U))}, stored);
    return read_bytes(ferry.open_memory(as_span(bytes)), "w");
  };
  CHECK(read(4, frame) == "abcd");
  CHECK_CONTAINS(failure_of([&] { read(5, frame); }).message(), "holds 4 bytes, not 5");
  CHECK_CONTAINS(failure_of([&] { read(3, frame); }).message(), "more than 3 bytes");
  CHECK_CONTAINS(failure_of([&] { read(4, frame.substr(0, frame.size() - 1)); }).message(), "ends early");
  CHECK_CONTAINS(failure_of([&] { read(4, "not a frame"); }).message(), "zstd data is corrupt");
}

TEST_CASE("mega: a training checkpoint keeps its tree and its ties") {
  const Ferry ferry;
  const Checkpoint original = ferry.open(fixture("checkpoint.pt"));
  const std::string bytes = saved(original, {{"with-values", "true"}});
  const TempDir dir;
  ferry.open_memory(as_span(bytes)).save(dir / "back.pt");
  const Checkpoint back = ferry.open(dir / "back.pt");
  check_same_tensors(back, original);
  CHECK(back.tree() == original.tree());
  CHECK(tensor_named(back, "model.head.weight").tied_to == 0U);
  CHECK(back.metadata().entry_count() == 0);
}

TEST_CASE("mega: what it cannot hold is refused or reported") {
  const Ferry ferry;
  Checkpoint checkpoint = ferry.create();
  checkpoint.add_tensor({"gpu", dtype::u8, Shape{1}, "cuda:2"}, "a");
  checkpoint.add_tensor({"apple", dtype::u8, Shape{1}, "mps"}, "b");
  const std::string bytes = saved(checkpoint);
  CHECK(tensor_named(ferry.open_memory(as_span(bytes)), "gpu").location == "cuda:2");
  CHECK_CONTAINS(ferry.notices(), "dropped the tags 'mps'");
  checkpoint.add_tensor({"z", dtype::c64, Shape{1}}, "12345678");
  CHECK_CONTAINS(failure_of([&] { saved(checkpoint); }).message(), "tensor 'z': MEGA has no dtype C64");
}

}  // namespace
}  // namespace ferry::test
