#include "conformance/cases.hpp"

#include <random>

namespace ferry::cli::conformance {
namespace {

using Kind = Value::Kind;

constexpr std::uint32_t any_metadata = FERRY_HOLDS_METADATA | FERRY_HOLDS_TYPED_METADATA;

GeneratedTensor generate(std::string name, const Dtype& type, Shape shape) {
  std::string bytes = noise(byte_size(type, shape), std::hash<std::string>{}(concat(name, type.name)));
  // Floats are kept finite, since a format need not keep a NaN's bits.
  const bool is_integer = type.name.starts_with('I') || type.name.starts_with('U');
  const unsigned mask = type == dtype::boolean ? 0x01 : is_integer ? 0xFF : 0x9F;
  for (char& byte : bytes) byte = char(std::uint8_t(byte) & mask);
  return {std::move(name), type, std::move(shape), std::make_shared<const std::string>(std::move(bytes))};
}

GeneratedTensor floats(std::string name, Shape shape) {
  return generate(std::move(name), dtype::f32, std::move(shape));
}

Value dict_of(const std::vector<std::pair<const char*, Value>>& entries) {
  Value dict = Value::dict();
  for (const auto& [key, value] : entries) dict.append(key, value);
  return dict;
}

Case mixed_types() {
  return {"mixed dtypes",
          {generate("a", dtype::i8, {3}), generate("b", dtype::f64, {2, 2}), generate("c", dtype::f16, {5}),
           generate("d", dtype::i32, {7}), generate("e", dtype::i64, {1})},
          true};
}

Case many_tensors() {
  Case made{"300 tensors", {}};
  for (std::uint64_t index = 0; index < 300; ++index) made.tensors.push_back(floats(concat('t', index), {index + 1}));
  return made;
}

Case ties() {
  Case made{"ties", {floats("embed", {12}), floats("norm", {3})}, true};
  made.tensors.push_back({"head", dtype::f32, {12}, made.tensors.front().bytes});
  return made;
}

Case text_metadata() {
  return {"metadata",
          {floats("w", {3})},
          true,
          dict_of({{"author", Value::string("Zo\xC3\xAB \"Z\"\n")}, {"empty", Value::string("")}})};
}

Case typed_metadata() {
  return {"typed metadata",
          {floats("w", {3})},
          false,
          dict_of({{"flag", Value::boolean(true)},
                   {"count", Value::integer(-(std::int64_t{1} << 40))},
                   {"rate", Value::real(0.1)},
                   {"sizes", Value::list({Value::integer(1), Value::integer(2)})},
                   {"words", Value::list({Value::string("a"), Value::string("")})}})};
}

Case tree() {
  return {"a tree",
          {floats("model.w", {4}), floats("moments.0", {2})},
          true,
          Value::dict(),
          dict_of({{"model", dict_of({{"w", Value::tensor("model.w")}})},
                   {"moments", Value::list({Value::tensor("moments.0"), Value{}})},
                   {"epoch", Value::integer(7)},
                   {"betas", Value::tuple({Value::real(0.9), Value::real(0.999)})}})};
}

Case locations() {
  Case made{"locations", {floats("here", {2}), floats("there", {2})}};
  made.tensors.back().location = "cuda:1";
  return made;
}

/// Equal but for the width and signedness that a format may choose for a number.
bool means_the_same(const Value& one, const Value& other) {
  const auto kind_of = [](const Value& value) {
    return value.is(Kind::unsigned_integer) && value.as_integer() >= 0 ? Kind::integer : value.kind;
  };
  return kind_of(one) == kind_of(other) && one.bits == other.bits && (one.is(Kind::list) || one.text == other.text) &&
         std::equal(one.items.begin(), one.items.end(), other.items.begin(), other.items.end(), means_the_same);
}

void require_metadata(const Value& actual, const Value& expected) {
  for (std::size_t at = 0; at < expected.entry_count(); ++at) {
    const std::string& key = expected.key_at(at).text;
    const Value* found = actual.find(key);
    if (found == nullptr) fail("metadata ", quote(key), " is missing, though the traits promise it");
    if (!means_the_same(*found, expected.value_at(at))) fail("metadata ", quote(key), " has another value");
  }
}

std::size_t storage_of(const Checkpoint& checkpoint, std::string_view name) {
  const std::size_t index = checkpoint.find(name).value_or(0);
  return checkpoint.tensor(index).tied_to.value_or(index);
}

void require_ties_and_locations(const Checkpoint& actual, const Checkpoint& original, std::uint32_t traits) {
  for (std::size_t index = 0; index < original.size(); ++index) {
    const TensorInfo tensor = original.tensor(index);
    if ((traits & FERRY_HOLDS_TIES) != 0 && tensor.tied_to &&
        storage_of(actual, tensor.name) != storage_of(actual, original.tensor(*tensor.tied_to).name)) {
      fail("tensor ", quote(tensor.name), " is no longer tied, though the traits promise it");
    }
    const auto place = [](std::string_view tag) { return tag.empty() ? "cpu" : tag; };
    if ((traits & FERRY_HOLDS_LOCATIONS) != 0 &&
        place(actual.tensor(actual.find(tensor.name).value_or(0)).location) != place(tensor.location)) {
      fail("tensor ", quote(tensor.name), " has lost its location, though the traits promise it");
    }
  }
}

}  // namespace

std::string noise(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::string bytes;
  while (bytes.size() < size) append_le(bytes, random());
  bytes.resize(size);
  return bytes;
}

Checkpoint Case::build(const Context& context) const {
  Checkpoint checkpoint = context.create();
  for (const GeneratedTensor& tensor : tensors)
    checkpoint.add_tensor({tensor.name, tensor.dtype, tensor.shape, tensor.location}, tensor.bytes->data());
  for (std::size_t at = 0; at < metadata.entry_count(); ++at)
    checkpoint.set_metadata(metadata.key_at(at).text, metadata.value_at(at));
  if (!tree.is(Kind::null)) checkpoint.set_tree(tree);
  return checkpoint;
}

Case small_model() {
  return {"a small model",
          {floats("embed.weight", {16, 8}), floats("layers.0.weight", {8, 8}), floats("layers.1.weight", {8, 8}),
           floats("layers.1.bias", {8})},
          true};
}

std::vector<Case> cases_for(std::uint32_t traits) {
  std::vector<Case> cases{{"a vector", {floats("w", {5})}, true},
                          {"a matrix", {floats("w", {3, 5})}},
                          {"rank 4", {floats("w", {2, 3, 1, 5})}},
                          {"a scalar", {floats("w", {})}},
                          {"an empty vector", {floats("w", {0})}},
                          {"an empty tensor among others", {floats("a", {2}), floats("b", {0, 3}), floats("c", {2})}},
                          {"a long vector", {floats("w", {300'007})}, true},
                          {"no tensors", {}},
                          small_model(),
                          mixed_types(),
                          many_tensors(),
                          ties()};
  for (const char* name : {"gr\xC3\xB6\xC3\x9F"
                           "e",
                           "two words", "a/b", R"("a\b")"})
    cases.push_back({"the name " + quote(name), {floats(name, {2}), floats("w", {3})}});
  cases.push_back({"a long name", {floats(std::string(300, 'n'), {2}), floats("w", {3})}});
  for (const Dtype& type : dtype::standard) cases.push_back({std::string{type.name}, {generate("w", type, {24})}});
  // In a format that holds strings, the core carries typed values and trees.
  if ((traits & any_metadata) != 0) cases.insert(cases.end(), {text_metadata(), typed_metadata()});
  if ((traits & (any_metadata | FERRY_HOLDS_TREE)) != 0) cases.push_back(tree());
  if ((traits & FERRY_HOLDS_LOCATIONS) != 0) cases.push_back(locations());
  return cases;
}

Summary summarise(const Checkpoint& checkpoint, std::size_t first) {
  Summary summary(checkpoint.size());
  for (std::size_t count = 0; count < summary.size(); ++count) {
    const std::size_t index = (first + count) % summary.size();
    const TensorInfo tensor = checkpoint.tensor(index);
    std::string bytes(tensor.has_data ? tensor.byte_size : 0, '\0');
    if (tensor.has_data) checkpoint.read(index, std::as_writable_bytes(std::span{bytes}));
    summary[index] = {std::string{tensor.name}, concat(tensor.dtype.name, shape_text(tensor.shape)),
                      std::hash<std::string>{}(bytes)};
  }
  return summary;
}

void require_same(const Summary& actual, const Summary& expected) {
  std::map<std::string_view, const TensorSummary*> unmatched;
  for (const TensorSummary& tensor : actual) unmatched[tensor.name] = &tensor;
  for (const TensorSummary& wanted : expected) {
    const auto found = unmatched.extract(wanted.name);
    const std::string name = "tensor " + quote(wanted.name);
    if (!found) fail(name, " is missing");
    if (found.mapped()->type != wanted.type) fail(name, " is ", found.mapped()->type, ", not ", wanted.type);
    if (found.mapped()->hash != wanted.hash) fail(name, " has wrong values");
  }
  if (!unmatched.empty()) fail("tensor ", quote(unmatched.begin()->first), " should not be there");
}

void require_kept(const Checkpoint& actual, const Checkpoint& original, std::uint32_t traits) {
  Summary tensors = summarise(actual);
  // A format for a single array need not store a name.
  if (actual.size() == 1 && original.size() == 1) tensors.front().name = original.tensor(0).name;
  require_same(tensors, summarise(original));
  require_ties_and_locations(actual, original, traits);
  require_metadata(actual.metadata(), original.metadata());
  if (const Value expected = original.tree(); !expected.is(Kind::null) && !means_the_same(actual.tree(), expected))
    fail("the tree is not the one that was saved");
}

}  // namespace ferry::cli::conformance
