#include "statement.hpp"

namespace ferry::mega {
namespace {

constexpr std::string_view opening = "MEGA-TRUST-v1\nformat_version=1\nartifact_kind=model\n";

/// Not empty, and free of all that Python's splitlines, which megatensors parses with, would break it at.
bool is_one_line(std::string_view value) {
  for (const std::string_view separator : {"\xC2\x85", "\xE2\x80\xA8", "\xE2\x80\xA9"}) {
    if (value.find(separator) != std::string_view::npos) return false;
  }
  return !value.empty() && is_utf8(value) && value.find_first_of("\n\r\v\f\x1C\x1D\x1E") == std::string_view::npos;
}

std::string line(std::string_view field, std::string_view value) {
  if (!is_one_line(value))
    throw Error(Errc::invalid_argument, concat("the ", field, ' ', quote(value), " is not one line of UTF-8 text"));
  return concat(field, '=', value, '\n');
}

std::string take_line(std::string_view& text, std::string_view field) {
  const std::size_t end = text.find('\n');
  const std::string prefix = concat(field, '=');
  if (!text.starts_with(prefix) || end == std::string_view::npos) malformed("its statement lacks the line ", field);
  const std::string_view value = text.substr(prefix.size(), end - prefix.size());
  if (!is_one_line(value)) malformed("its statement has no valid ", field);
  text.remove_prefix(end + 1);
  return std::string{value};
}

std::int64_t take_time(std::string_view& text, std::string_view field) {
  if (const auto seconds = parse_number<std::int64_t>(take_line(text, field))) return *seconds;
  malformed("its statement has no valid ", field);
}

}  // namespace

Statement Statement::parse(std::string_view text) {
  if (!text.starts_with(opening)) malformed("its statement is not a MEGA-TRUST-v1 statement about a model");
  text.remove_prefix(opening.size());
  Statement statement{take_line(text, "publisher"), take_line(text, "model_id"),
                      lower_case(take_line(text, "payload_sha256"))};
  statement.has_header_signature = text.starts_with("created_at=0") && !text.starts_with("created_at=0\n");
  statement.created_at = take_time(text, "created_at");
  statement.expires_at = take_time(text, "expires_at");
  if (!text.empty()) malformed("its statement goes on after its last line");
  return statement;
}

std::string Statement::text() const {
  return concat(opening, line("publisher", publisher), line("model_id", model_id),
                line("payload_sha256", payload_sha256),
                line("created_at", concat(has_header_signature ? "0" : "", created_at)),
                line("expires_at", std::to_string(expires_at)));
}

}  // namespace ferry::mega
