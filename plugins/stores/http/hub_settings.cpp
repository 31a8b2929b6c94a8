#include "hub_settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <fstream>

#include "connection.hpp"

namespace ferry::http {
namespace {

/// The value of the first of these variables that is set.
std::string first_set(std::initializer_list<const char*> variables, const std::string& otherwise = {}) {
  for (const char* variable : variables) {
    if (std::string value = environment(variable); !value.empty()) return value;
  }
  return otherwise;
}

bool is_switched_on(const std::string& value) { return is_one_of(lower_case(value), "1 on yes true"); }

/// Of this process's user if `user` is empty. Empty if it is unknown.
std::string home_folder_of(const std::string& user) {
  if (std::string home = environment("HOME"); user.empty() && !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> room(16 << 10);
  if (user.empty()) {
    ::getpwuid_r(::getuid(), &entry, room.data(), room.size(), &found);
  } else {
    ::getpwnam_r(user.c_str(), &entry, room.data(), room.size(), &found);
  }
  return found == nullptr ? "" : found->pw_dir;
}

/// Replaces a leading "~" or "~user", as Python's os.path.expanduser does.
std::string with_home_expanded(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  const std::string home = home_folder_of(path.substr(1, end - 1));
  return home.empty() ? path : home + path.substr(end);
}

/// Replaces "$NAME" and "${NAME}" where NAME is set, as Python's os.path.expandvars does.
std::string with_variables_expanded(std::string path) {
  constexpr std::string_view name_letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (std::size_t dollar = path.find('$'); dollar != std::string::npos; dollar = path.find('$', dollar)) {
    const bool has_braces = path.compare(dollar, 2, "${") == 0;
    const std::size_t start = dollar + (has_braces ? 2 : 1);
    const std::size_t end = std::min(path.find_first_not_of(name_letters, start), path.size());
    const std::string value = environment(path.substr(start, end - start).c_str());
    if (value.empty() || (has_braces && path.compare(end, 1, "}") != 0)) {
      dollar = end;
      continue;
    }
    path.replace(dollar, end - dollar + (has_braces ? 1 : 0), value);
    dollar += value.size();
  }
  return path;
}

std::string expanded(const std::string& path) { return with_variables_expanded(with_home_expanded(path)); }

std::string find_token(const std::string& home) {
  std::string token = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) std::ifstream{expanded(first_set({"HF_TOKEN_PATH"}, home + "/token"))} >> token;
  // A line break would start another header.
  std::erase_if(token, [](char letter) { return std::uint8_t(letter) <= ' '; });
  return token;
}

}  // namespace

Url hub_endpoint() {
  Url endpoint =
      within([] { return "HF_ENDPOINT"; }, [] { return Url{first_set({"HF_ENDPOINT"}, "https://huggingface.co")}; });
  endpoint.path.erase(endpoint.path.find_last_not_of('/') + 1);
  return endpoint;
}

HubSettings HubSettings::from_environment() {
  const std::string home = first_set({"HF_HOME"}, first_set({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  HubSettings settings{hub_endpoint(), expanded(first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub"))};
  settings.is_offline = is_switched_on(first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  settings.withholds_token = is_switched_on(environment("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
  if (!settings.withholds_token) settings.token = find_token(home);
  return settings;
}

}  // namespace ferry::http
