// Reading JSON into a Value, in linear time and with its order kept. Unlike the rest of the SDK, this header
// needs nlohmann_json.
#pragma once

#include <nlohmann/json.hpp>

#include "ferry/value.hpp"
#include "ferry/value_limit.hpp"

namespace ferry {

/// A base for SAX handlers, which turns a syntax error into a ferry::Error.
class JsonHandler : public nlohmann::json_sax<nlohmann::json> {
 public:
  void parse(std::string_view text) {
    // The parser would take a NUL for the end of the text.
    if (const std::size_t at = text.find('\0'); at != std::string_view::npos) {
      malformed("invalid JSON: a NUL character at byte ", at);
    }
    nlohmann::json::sax_parse(text.data(), text.data() + text.size(), static_cast<json_sax*>(this));
  }

  bool binary(binary_t& /*value*/) final { return false; }
  bool parse_error(std::size_t position, const std::string& /*token*/, const nlohmann::json::exception& error) final {
    std::string_view cause = error.what();
    if (const std::size_t dash = cause.find(" - "); dash != std::string_view::npos) cause.remove_prefix(dash + 3);
    malformed("invalid JSON at byte ", position, ": ", printable(cause.substr(0, 160)));
  }
};

namespace detail {

class ValueBuilder final : public JsonHandler {
 public:
  explicit ValueBuilder(std::uint64_t most_values) : most_values_(most_values) { open_.push_back(Value::list()); }

  Value take() { return std::move(open_.front().items.front()); }

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(Value::boolean(value)); }
  bool number_integer(std::int64_t value) override { return add(Value::integer(value)); }
  bool number_unsigned(std::uint64_t value) override {
    return add(value > INT64_MAX ? Value::unsigned_integer(value) : Value::integer(std::int64_t(value)));
  }
  bool number_float(double value, const std::string& /*text*/) override { return add(Value::real(value)); }
  bool string(std::string& text) override { return add(Value::string(text)); }
  bool key(std::string& text) override { return string(text); }
  bool start_object(std::size_t /*size*/) override { return open(Value::Kind::dict); }
  bool start_array(std::size_t /*size*/) override { return open(Value::Kind::list); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    Value closed = std::move(open_.back());
    open_.pop_back();
    return add(std::move(closed));
  }

 private:
  bool open(Value::Kind kind) {
    if (open_.size() > deepest_value) malformed("the JSON nests too deeply, by more than ", deepest_value, " levels");
    open_.push_back(Value::with_items(kind));
    return true;
  }

  bool add(Value value) {
    if (++value_count_ > most_values_) {
      throw Error(Errc::limit, concat("the number of values in the JSON is above the limit of ", most_values_),
                  "if you trust the file, raise it with --limit objects=N");
    }
    open_.back().items.push_back(std::move(value));
    return true;
  }

  std::vector<Value> open_;
  std::uint64_t most_values_;
  std::uint64_t value_count_ = 0;
};

}  // namespace detail

/// Repeated keys are all kept. A UTF-8 byte order mark is skipped. `most_values` is taken as the limit "objects" is:
/// text of many megabytes may hold more, as `most_values_in` says.
inline Value parse_json(std::string_view text, std::uint64_t most_values) {
  detail::ValueBuilder builder{most_values_in(text.size(), most_values)};
  builder.parse(text);
  return builder.take();
}

}  // namespace ferry
