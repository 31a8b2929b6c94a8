// Writing JSON in one pass, with members in the order given.
//
//   JsonWriter json;
//   json.begin_object().member("name", name).key("sizes").array(sizes).end();
#pragma once

#include <concepts>
#include <utility>

#include "ferry/escape.hpp"

namespace ferry {

/// Unlike a tree of values it needs no memory but the text's, which matters for a listing of a million tensors. A byte
/// of a string that is not UTF-8 becomes U+FFFD.
class JsonWriter {
 public:
  /// Compact, or with an `indent` laid out as Python's json.dumps does.
  explicit JsonWriter(std::size_t indent = 0) : indent_(indent) {}

  JsonWriter& begin_object() { return open('{', '}'); }
  JsonWriter& begin_array() { return open('[', ']'); }
  /// Ends the innermost object or array.
  JsonWriter& end() {
    const char closer = closers_.back();
    closers_.pop_back();
    if (needs_comma_) break_line();
    text_ += closer;
    needs_comma_ = true;
    return *this;
  }

  JsonWriter& key(std::string_view name) {
    value(name);
    text_ += indent_ == 0 ? ":" : ": ";
    follows_key_ = true;
    return *this;
  }

  JsonWriter& null() { return raw("null"); }
  /// Null in place of empty text.
  JsonWriter& value_or_null(std::string_view text) { return text.empty() ? null() : value(text); }
  JsonWriter& value(std::string_view text) {
    append_json_string(begin_item(), text);
    return *this;
  }
  template <std::integral Number>
  JsonWriter& value(Number number) {
    if constexpr (std::is_same_v<Number, bool>) return raw(number ? "true" : "false");
    return raw(std::to_string(number));
  }
  /// A value that is JSON already, such as a float in the notation that the caller wants.
  JsonWriter& raw(std::string_view json) {
    begin_item() += json;
    return *this;
  }

  template <class Item>
  JsonWriter& member(std::string_view name, const Item& item) {
    return key(name).value(item);
  }
  /// Of strings or integers.
  template <class Items>
  JsonWriter& array(const Items& items) {
    return array(items, [](JsonWriter& json, const auto& item) { json.value(item); });
  }
  /// Of anything else, which `write(json, item)` writes.
  template <class Items, class Write>
  JsonWriter& array(const Items& items, const Write& write) {
    begin_array();
    for (const auto& item : items) write(*this, item);
    return end();
  }

  /// Starts the next item on a new line, so that a long list can be read with `grep`.
  JsonWriter& new_line() {
    begin_item() += '\n';
    needs_comma_ = false;
    return *this;
  }

  /// The text since the last call. Writing can go on, so a long listing can be printed in parts.
  std::string take() { return std::exchange(text_, {}); }

 private:
  std::string& begin_item() {
    if (std::exchange(follows_key_, false)) return text_;
    if (std::exchange(needs_comma_, true)) text_ += ',';
    if (!closers_.empty()) break_line();
    return text_;
  }

  void break_line() {
    if (indent_ != 0) text_.append(1, '\n').append(indent_ * closers_.size(), ' ');
  }

  JsonWriter& open(char opener, char closer) {
    begin_item() += opener;
    closers_ += closer;
    needs_comma_ = false;
    return *this;
  }

  std::size_t indent_;
  std::string text_;
  std::string closers_;
  bool follows_key_ = false;
  bool needs_comma_ = false;
};

}  // namespace ferry
