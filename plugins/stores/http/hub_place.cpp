// Where on the Hub a URL leads, and with which token.
#include <fstream>

#include "hub.hpp"

namespace ferry::http {
namespace {

using Parts = std::span<const std::string_view>;

std::string joined(Parts parts) {
  std::string path;
  for (const std::string_view part : parts) path += concat(path.empty() ? "" : "/", part);
  return path;
}

void take_kind(Parts& parts, HubPlace& place) {
  if (parts.empty() || !is_one_of(parts.front(), "models datasets spaces")) return;
  place.kind = parts.front();
  parts = parts.subspan(1);
}

/// `first` is the revision as far as the next '/'. Those of pull requests and conversions go on for two more parts.
void take_revision(std::string_view first, Parts& parts, HubPlace& place) {
  place.revision = unescaped(first);
  if (first != "refs" || parts.size() < 2 || !is_one_of(parts.front(), "pr convert")) return;
  place.revision += '/' + joined(parts.first(2));
  parts = parts.subspan(2);
}

HubPlace checked(const HubPlace& place) {
  const std::string all = concat(place.repository, '/', place.revision, '/', place.path);
  const auto is_dots = [](std::string_view part) { return part == "." || part == ".."; };
  const auto parts = split(all, '/');
  if (split(place.repository, '/').size() == 2 && !place.revision.empty() &&
      std::none_of(parts.begin(), parts.end(), is_dots))
    return place;
  throw Error(Errc::invalid_argument, "it names no place in a repository",
              "write it like hf://owner/repo[@revision][/path]");
}

std::string first_set(std::initializer_list<std::pair<const char*, const char*>> variables_and_suffixes) {
  for (const auto& [variable, suffix] : variables_and_suffixes) {
    if (const std::string value = environment(variable); !value.empty()) return value + suffix;
  }
  return {};
}

}  // namespace

HubPlace HubPlace::of_hf_url(std::string_view url) {
  const std::vector<std::string_view> all = split(url.substr(url.find("://") + 3), '/');
  Parts parts{all};
  HubPlace place;
  take_kind(parts, place);
  if (parts.size() < 2) return checked(place);
  const std::string_view name = parts[1];
  place.repository = concat(parts[0], '/', name.substr(0, name.find('@')));
  parts = parts.subspan(2);
  if (const std::size_t at = name.find('@'); at != std::string_view::npos)
    take_revision(name.substr(at + 1), parts, place);
  place.path = joined(parts);
  return checked(place);
}

std::optional<HubPlace> HubPlace::of_web_url(const Url& url, const Url& endpoint) {
  if (url.origin != endpoint.origin || !url.path.starts_with(endpoint.path + '/')) return std::nullopt;
  const std::vector<std::string_view> all = split(std::string_view{url.path}.substr(endpoint.path.size()), '/');
  Parts parts{all};
  HubPlace place;
  take_kind(parts, place);
  if (parts.size() < 4 || !is_one_of(parts[2], "resolve blob tree")) return std::nullopt;
  place.repository = unescaped(joined(parts.first(2)));
  const std::string_view revision = parts[3];
  parts = parts.subspan(4);
  take_revision(revision, parts, place);
  place.path = unescaped(joined(parts));
  return checked(place);
}

Url hub_endpoint() {
  const std::string given = environment("HF_ENDPOINT");
  Url endpoint =
      within([] { return "HF_ENDPOINT"; }, [&] { return Url{given.empty() ? "https://huggingface.co" : given}; });
  endpoint.path.erase(endpoint.path.find_last_not_of('/') + 1);
  return endpoint;
}

std::string hub_token() {
  std::string token = environment("HF_TOKEN");
  if (token.empty() && !is_one_of(lower_case(environment("HF_HUB_DISABLE_IMPLICIT_TOKEN")), "1 on yes true")) {
    std::ifstream{first_set({{"HF_TOKEN_PATH", ""},
                             {"HF_HOME", "/token"},
                             {"XDG_CACHE_HOME", "/huggingface/token"},
                             {"HOME", "/.cache/huggingface/token"}})} >>
        token;
  }
  // A line break would start another header.
  std::erase_if(token, [](char letter) { return std::uint8_t(letter) <= ' '; });
  return token;
}

}  // namespace ferry::http
