// Which files a commit has.
#pragma once

#include "ferry/value.hpp"
#include "hub.hpp"

namespace ferry::http {

struct HubFile {
  std::optional<std::uint64_t> size = {};
  std::string content_id = {};  ///< Its SHA-256 if it is kept in LFS, or else its Git blob's hash. Empty if unknown.
};

/// By their paths in the repository.
using HubFiles = std::map<std::string, HubFile>;

/// What the API says of a place.
struct HubListing {
  std::string commit = {};             ///< Empty if the server has no API.
  std::optional<HubFiles> files = {};  ///< At least those in the folder that the place is or lies in.
  bool is_complete = false;            ///< Whether a file that is not listed is known not to exist.
};

HubListing fetch_listing(Client& client, const Url& endpoint, const HubPlace& place);

/// Parses an answer of the API, or a listing that was kept of one.
Value parse_hub_json(std::string_view text);
/// The text of a member, or an empty one if there is none.
std::string text_member(const Value& object, std::string_view key);
/// The member "size", if it is a number.
std::optional<std::uint64_t> size_member(const Value& object);

}  // namespace ferry::http
