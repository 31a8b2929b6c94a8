// A long list of metadata, held as the bytes that it has in a GGUF file. An item of an ordinary list takes 72 bytes in
// each copy of the metadata, which for a vocabulary of 262,000 tokens comes to hundreds of megabytes.
#pragma once

#include "ferry/source.hpp"
#include "ferry/value.hpp"

namespace ferry::ggml {

class PackedList {
 public:
  /// The numbers are GGUF's.
  enum class Item : std::uint32_t { i32 = 5, f32 = 6, string = 8 };

  explicit PackedList(Item item) {
    append_le(bytes_, item);
    append_le(bytes_, count_);
  }

  void add(std::int32_t number) { append_le(next(), number); }
  void add(float number) { append_le(next(), number); }
  void add(std::string_view text) {
    append_le<std::uint64_t>(next(), text.size());
    bytes_ += text;
  }

  Value value() && {
    std::memcpy(&bytes_[sizeof(Item)], &count_, sizeof count_);
    Value arguments = Value::tuple();
    arguments.items.push_back({Value::Kind::bytes, 0, 0, std::move(bytes_), {}});
    return Value::object(type_name, std::move(arguments), {}, {});
  }

  /// The item type, the count and the items, as they follow an array's type in a file. Null for any other value.
  static const std::string* bytes_of(const Value& value) {
    const bool is_packed =
        value.is(Value::Kind::object) && value.text == type_name && value.arguments().items.size() == 1;
    return is_packed ? &value.arguments().items.front().text : nullptr;
  }

  /// Calls `visit(item)` for each item of a packed or an ordinary list. Fails if the bytes are no list.
  template <class Visit>
  static void for_each(const Value& list, const Visit& visit) {
    const std::string* bytes = bytes_of(list);
    if (bytes == nullptr) {
      for (const Value& item : list.items) visit(item);
      return;
    }
    std::string_view rest = *bytes;
    const auto take = [&rest](std::uint64_t size) {
      if (size > rest.size()) malformed("a packed list ends early");
      return std::exchange(rest, rest.substr(size)).substr(0, size);
    };
    const auto item = load_le<Item>(take(4).data());
    if (item != Item::i32 && item != Item::f32 && item != Item::string) malformed("a packed list has an unknown type");
    for (auto left = load_le<std::uint64_t>(take(8).data()); left > 0; --left) {
      visit(item == Item::string ? Value::string(take(load_le<std::uint64_t>(take(8).data())))
            : item == Item::f32  ? Value::real(load_le<float>(take(4).data()), 32)
                                 : Value::integer(load_le<std::int32_t>(take(4).data()), 32));
    }
    if (!rest.empty()) malformed("a packed list has bytes after its last item");
  }

 private:
  static constexpr std::string_view type_name = "gguf.array";

  std::string& next() {
    ++count_;
    return bytes_;
  }

  std::string bytes_;
  std::uint64_t count_ = 0;
};

}  // namespace ferry::ggml
