#include "references.hpp"

#include <filesystem>

#include "ferry/url.hpp"

namespace ferry::merge {
namespace {

constexpr std::string_view hub_scheme = "hf://";

bool is_on_disk(std::string_view path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

/// A path that does not exist is a name on the Hub, unless it is more likely a mistyped path.
bool is_hub_name(std::string_view path) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./";
  const std::vector<std::string_view> parts = split(path, '/');
  return parts.size() == 2 && path.size() == parts[0].size() + parts[1].size() + 1 && !path.starts_with('.') &&
         path.find_first_not_of(letters) == std::string_view::npos && !is_on_disk(parts[0]);
}

std::string place_of(const std::string& path, const std::string& revision, const yaml::Node& node) {
  if (is_hub_name(path)) {
    std::string escaped;
    for (const char letter : revision) escaped += letter == '/' ? "%2F" : std::string{letter};
    return concat(hub_scheme, path, revision.empty() ? "" : "@", escaped);
  }
  if (!revision.empty() && is_on_disk(path))
    node.fail(concat(quote(path), " is on this machine, so it has no revision ", quote(revision)),
              "leave the revision out");
  return revision.empty() ? path : concat(path, '@', revision);
}

std::string place_in_text(const std::string& text, const yaml::Node& node) {
  const std::size_t mark = text.find('@');
  if (mark == std::string::npos || is_url(text) || is_on_disk(text)) return place_of(text, "", node);
  return place_of(text.substr(0, mark), text.substr(mark + 1), node);
}

std::string place_in_node(const yaml::Node& node) {
  if (node.kind != yaml::Node::Kind::mapping) return place_in_text(node.as_text("a model"), node);
  const yaml::Node* path = node.with_keys("a model's place", {"path", "revision"}).find("path");
  const yaml::Node* revision = node.find("revision");
  if (path == nullptr) node.fail("a model's place needs a 'path'");
  return place_of(path->as_text("a path"), revision == nullptr ? "" : revision->text, node);
}

std::string shown(std::string_view place) {
  return place.starts_with(hub_scheme) ? std::string{place.substr(hub_scheme.size())} : without_secrets(place);
}

}  // namespace

Reference reference_of(const yaml::Node& node) {
  Reference reference;
  if (node.kind == yaml::Node::Kind::mapping) {
    const yaml::Node* model = node.with_keys("a model", {"model", "lora", "override_architecture"}).find("model");
    if (model == nullptr) node.fail("a model needs the key 'model'");
    reference.path = place_in_node(*model);
    if (const yaml::Node* adapter = node.find("lora"); adapter != nullptr && adapter->kind != yaml::Node::Kind::nothing)
      reference.adapter = place_in_node(*adapter);
    if (const yaml::Node* other = node.find("override_architecture"); other != nullptr && !other->text.empty())
      other->fail("'override_architecture' is not handled",
                  "leave it out, and pass --allow-crimes to mix architectures");
  } else {
    const std::string& text = node.as_text("a model");
    const bool has_query = is_url(text) && text.find('?') != std::string::npos;
    const std::size_t plus = is_on_disk(text) || has_query ? std::string::npos : text.rfind('+');
    reference.path = place_in_text(text.substr(0, plus), node);
    if (plus != std::string::npos) reference.adapter = place_in_text(text.substr(plus + 1), node);
  }
  // "model" and "./model/" are one model.
  for (std::string* place : {&reference.path, &reference.adapter}) {
    if (place->empty() || is_url(*place)) continue;
    *place = std::filesystem::path{*place}.lexically_normal();
    if (place->size() > 1 && place->ends_with('/')) place->pop_back();
  }
  reference.text = concat(shown(reference.path), reference.adapter.empty() ? "" : "+", shown(reference.adapter));
  return reference;
}

std::string hub_name_of(std::string_view path) {
  if (!path.starts_with(hub_scheme)) return {};
  path.remove_prefix(hub_scheme.size());
  const std::vector<std::string_view> parts = split(path.substr(0, path.find('@')), '/');
  return parts.size() < 2 ? "" : concat(parts[0], '/', parts[1]);
}

}  // namespace ferry::merge
