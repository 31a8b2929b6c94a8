#include "safetensors/header.hpp"

#include "ferry/json.hpp"
#include "safetensors/compact_header.hpp"

namespace ferry::safetensors {
namespace {

using namespace std::string_view_literals;

/// Builds no document, so a header of a million tensors takes only the memory of its entries.
class HeaderParser final : public JsonHandler {
 public:
  explicit HeaderParser(const Session& session) : session_(session), highest_rank_(session.limit(Limit::rank)) {}

  Header take() { return std::move(header_); }

  bool key(std::string& text) override {
    if (skipped_depth_ > 0) return true;
    if (place_ == Place::top) {
      name_ = text;
    } else {
      field_ = text;
      known_field_ = text == "dtype"sv          ? dtype_field
                     : text == "shape"sv        ? shape_field
                     : text == "data_offsets"sv ? offsets_field
                                                : 0;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    if (skips()) return enter_skipped();
    if (place_ == Place::outside) return move_to(Place::top);
    if (place_ != Place::top) unexpected();
    if (name_ == metadata_key) {
      if (std::exchange(has_metadata_, true)) malformed("the header has two ", quote(metadata_key));
      return move_to(Place::metadata);
    }
    session_.check_limit(Limit::tensors, header_.entries.size() + 1, "the number of tensors");
    header_.entries.push_back({header_.decoded_names.emplace_back(name_)});
    seen_ = 0;
    return move_to(Place::entry);
  }

  bool end_object() override {
    if (skipped_depth_ > 0) return leave_skipped();
    if (place_ == Place::entry && seen_ != (dtype_field | shape_field | offsets_field)) {
      malformed("tensor ", quote(name_), " lacks its dtype, shape or data_offsets");
    }
    return move_to(Place::top);
  }

  bool start_array(std::size_t /*size*/) override {
    if (skips()) return enter_skipped();
    if (place_ != Place::entry || known_field_ == dtype_field) unexpected();
    numbers_.clear();
    return move_to(Place::numbers);
  }

  bool end_array() override {
    if (skipped_depth_ > 0) return leave_skipped();
    Entry& entry = header_.entries.back();
    if (known_field_ == shape_field) {
      mark(shape_field);
      entry.first_extent = header_.extents.size();
      entry.rank = numbers_.size();
      header_.extents.insert(header_.extents.end(), numbers_.begin(), numbers_.end());
    } else {
      mark(offsets_field);
      if (numbers_.size() != 2 || numbers_[0] > numbers_[1]) unexpected();
      entry.begin = numbers_[0];
      entry.end = numbers_[1];
    }
    return move_to(Place::entry);
  }

  bool number_unsigned(std::uint64_t value) override {
    if (place_ != Place::numbers) return other_scalar();
    numbers_.push_back(value);
    if (numbers_.size() > std::max<std::uint64_t>(highest_rank_, 2))
      session_.check_limit(Limit::rank, numbers_.size(), "a tensor's rank");
    return true;
  }

  bool string(std::string& text) override {
    if (place_ == Place::metadata) {
      session_.check_limit(Limit::objects, 2 * (header_.metadata.size() + 1), "the number of metadata values");
      header_.metadata.emplace_back(field_, text);
      return true;
    }
    if (skips() || place_ != Place::entry || known_field_ != dtype_field) return other_scalar();
    mark(dtype_field);
    const auto type = standard_dtype(text);
    if (!type || !is_supported(*type)) {
      throw Error(Errc::unsupported, concat("tensor ", quote(name_), " has the unknown dtype ", quote(text)),
                  "the file may need a newer TensorFerry");
    }
    header_.entries.back().dtype = *type;
    return true;
  }

  bool null() override { return (place_ == Place::top && name_ == metadata_key) || other_scalar(); }
  bool boolean(bool /*value*/) override { return other_scalar(); }
  bool number_integer(std::int64_t /*value*/) override { return other_scalar(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_scalar(); }

 private:
  enum class Place { outside, top, metadata, entry, numbers };
  static constexpr unsigned dtype_field = 1;
  static constexpr unsigned shape_field = 2;
  static constexpr unsigned offsets_field = 4;

  /// An entry may have fields that mean nothing here.
  bool skips() const { return skipped_depth_ > 0 || (place_ == Place::entry && known_field_ == 0); }
  bool enter_skipped() {
    session_.check_limit(Limit::depth, ++skipped_depth_, "the header's nesting");
    return true;
  }
  bool leave_skipped() {
    --skipped_depth_;
    return true;
  }
  bool move_to(Place place) {
    place_ = place;
    return true;
  }
  void mark(unsigned field) {
    if ((seen_ & field) != 0) malformed("tensor ", quote(name_), " has two ", quote(field_));
    seen_ |= field;
  }
  bool other_scalar() const {
    if (!skips()) unexpected();
    return true;
  }

  [[noreturn]] void unexpected() const {
    if (place_ == Place::outside) malformed("the header is not a JSON object");
    if (place_ == Place::top) malformed("the header's entry ", quote(name_), " is not a JSON object");
    if (place_ == Place::metadata) malformed("metadata ", quote(field_), " is not a string");
    malformed("tensor ", quote(name_), " has an invalid ", quote(field_));
  }

  const Session& session_;
  std::uint64_t highest_rank_;
  Header header_;
  Place place_ = Place::outside;
  std::string name_;
  std::string field_;
  Shape numbers_;
  unsigned known_field_ = 0;
  unsigned seen_ = 0;
  std::uint64_t skipped_depth_ = 0;
  bool has_metadata_ = false;
};

Header parse_any_json(std::string_view json, const Session& session) {
  HeaderParser parser{session};
  parser.parse(json);
  return parser.take();
}

}  // namespace

Header parse_header(std::string_view json, const Session& session) {
  Header header;
  const auto before_entries = take_compact_entries(json, header, session);
  if (!before_entries) return parse_any_json(json, session);
  try {
    // That this is a whole object shows that the entries were members of the outermost one.
    Header start = parse_any_json(concat(*before_entries, '}'), session);
    if (start.entries.empty()) {
      header.metadata = std::move(start.metadata);
      return header;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The whole text gets the last word, and the right position for the error.
  }
  return parse_any_json(json, session);
}

}  // namespace ferry::safetensors
