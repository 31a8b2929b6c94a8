// Where on the Hub a URL leads.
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

bool is_public_hub(const Url& url) {
  return is_one_of(url.origin, "https://huggingface.co:443 https://hf.co:443 http://huggingface.co:80 http://hf.co:80");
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
  const bool is_on_endpoint = url.origin == endpoint.origin && url.path.starts_with(endpoint.path + '/');
  if (!is_on_endpoint && !is_public_hub(url)) return std::nullopt;
  const std::vector<std::string_view> all =
      split(std::string_view{url.path}.substr(is_on_endpoint ? endpoint.path.size() : 0), '/');
  Parts parts{all};
  HubPlace place;
  take_kind(parts, place);
  // On a mirror's host, a path of two parts may be any file.
  const bool is_front_page = parts.size() == 2 && is_public_hub(url);
  if (!is_front_page && (parts.size() < 4 || !is_one_of(parts[2], "resolve blob tree"))) return std::nullopt;
  place.repository = unescaped(joined(parts.first(2)));
  if (is_front_page) return checked(place);
  const std::string_view revision = parts[3];
  parts = parts.subspan(4);
  take_revision(revision, parts, place);
  place.path = unescaped(joined(parts));
  return checked(place);
}

bool is_commit(std::string_view revision) {
  return (revision.size() == 40 || revision.size() == 64) &&
         revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace ferry::http
