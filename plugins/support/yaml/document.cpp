#include "yaml/document.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <set>
#include <sstream>

#include "ferry/encoding.hpp"
#include "ferry/spelling.hpp"

namespace ferry::yaml {
namespace {

constexpr std::size_t most_nodes = 200'000;
constexpr std::size_t deepest_level = 64;

/// At a token that can start no value, such as a comma outside all brackets, yaml-cpp finds an empty document and does
/// not move on. Loading all documents would then never end.
class ProgressCheck final : public YAML::EventHandler {
 public:
  static void run(const std::string& text) {
    std::istringstream stream{text};
    YAML::Parser parser{stream};
    ProgressCheck check;
    while (parser.HandleNextDocument(check)) continue;
  }

 private:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(last_start_, mark.pos) != mark.pos) return;
    throw Error(Errc::malformed, concat("line ", mark.line + 1, ": it is not YAML: a character belongs to no value"),
                "remove any comma that is outside the brackets");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

/// Counts what it copies, since a few aliases can stand for a huge tree, or for one that holds itself.
class Copier {
 public:
  Node copy(const YAML::Node& given, std::size_t level) {
    Node node{.line = std::size_t(given.Mark().line + 1)};
    if (given.IsScalar()) text_bytes_ += given.Scalar().size();
    if (++node_count_ > most_nodes || text_bytes_ > 16 * most_bytes)
      throw Error(Errc::limit, concat("with its aliases it has more than ", most_nodes, " values or 16 MiB of text"));
    if (level > deepest_level)
      throw Error(Errc::limit, concat("line ", node.line, ": it is nested more than ", deepest_level, " deep"));
    if (given.IsScalar()) {
      node.kind = Node::Kind::text;
      node.text = given.Scalar();
    } else if (given.IsSequence()) {
      node.kind = Node::Kind::list;
      for (const YAML::Node& item : given) node.items.push_back(copy(item, level + 1));
    } else if (given.IsMap()) {
      copy_mapping(given, node, level);
    }
    return node;
  }

 private:
  void copy_mapping(const YAML::Node& given, Node& node, std::size_t level) {
    node.kind = Node::Kind::mapping;
    std::set<std::string> met;
    for (const auto& entry : given) {
      const Node& key = node.keys.emplace_back(copy(entry.first, level + 1));
      if (!met.insert(key.as_text("a key")).second) key.fail(concat("the key ", quote(key.text), " is there twice"));
      Node& value = node.items.emplace_back(copy(entry.second, level + 1));
      if (value.kind == Node::Kind::nothing) value.line = key.line;
    }
    if (met.contains("<<")) take_in_merged(node, met);
  }

  /// The key "<<" has a mapping, or a list of them, whose entries count where no earlier one has their key.
  static void take_in_merged(Node& node, std::set<std::string>& met) {
    const auto at = node.find("<<") - node.items.data();
    const Node merged = std::move(node.items[std::size_t(at)]);
    node.items.erase(node.items.begin() + at);
    node.keys.erase(node.keys.begin() + at);
    for (const Node& other : merged.as_list()) {
      for (std::size_t entry = 0; entry < other.as_mapping("what '<<' takes in").keys.size(); ++entry) {
        if (!met.insert(other.keys[entry].text).second) continue;
        node.keys.push_back(other.keys[entry]);
        node.items.push_back(other.items[entry]);
      }
    }
  }

  std::size_t node_count_ = 0;
  std::uint64_t text_bytes_ = 0;
};

}  // namespace

const Node* Node::find(std::string_view key) const {
  const auto found = std::find_if(keys.begin(), keys.end(), [key](const Node& one) { return one.text == key; });
  return found == keys.end() ? nullptr : &items[std::size_t(found - keys.begin())];
}

const std::string& Node::as_text(std::string_view what) const {
  if (kind == Kind::nothing) fail(concat(what, " is empty"));
  if (kind != Kind::text) fail(concat(what, " must be text"), "put it in quotes if it has brackets or a colon");
  return text;
}

const Node& Node::as_mapping(std::string_view what) const {
  if (kind != Kind::mapping) fail(concat(what, " must be keys with values"), "write each as 'key: value'");
  return *this;
}

const Node& Node::with_keys(std::string_view what, const std::vector<std::string>& allowed) const {
  for (const Node& key : as_mapping(what).keys) {
    if (std::find(allowed.begin(), allowed.end(), key.text) == allowed.end())
      key.fail(concat(what, " cannot have the key ", quote(key.text)), choice_hint(key.text, allowed));
  }
  return *this;
}

std::span<const Node> Node::as_list() const {
  if (kind == Kind::list) return items;
  return {this, kind == Kind::nothing ? 0U : 1U};
}

void Node::fail(std::string_view message, std::string hint) const {
  throw Error(Errc::malformed, concat("line ", line, ": ", message), std::move(hint));
}

Node parse(std::string bytes) {
  try {
    std::string text = decode_text(std::move(bytes));
    // A carriage return ends a line by itself too, which yaml-cpp does not know.
    if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
    ProgressCheck::run(text);
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::vector<Node> roots;
    Copier copier;
    for (const YAML::Node& document : documents) {
      if (!document.IsNull()) roots.push_back(copier.copy(document, 0));
    }
    if (roots.empty()) malformed("it is empty");
    if (roots.size() > 1) roots[1].fail("a second document starts here", "remove the '---' before it");
    return std::move(roots.front());
  } catch (const YAML::Exception& error) {
    throw Error(Errc::malformed, concat("line ", error.mark.line + 1, ": it is not YAML: ", printable(error.msg)),
                "indent with spaces, and put text that starts with '*' or '{' in quotes");
  }
}

}  // namespace ferry::yaml
