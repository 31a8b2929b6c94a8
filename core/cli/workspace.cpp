#include "workspace.hpp"

#include "ferry/merge.hpp"
#include "models/names.hpp"
#include "terminal.hpp"
#include "units.hpp"

namespace ferry::cli {
namespace {

/// A device is a name and perhaps an index: "cpu", "cuda:1".
const std::string& checked_device(const std::string& tag) {
  const std::size_t colon = std::min(tag.find(':'), tag.size());
  const bool has_name = colon > 0 && tag.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") >= colon;
  const bool index_is_valid =
      colon == tag.size() ||
      (colon + 1 < tag.size() && tag.find_first_not_of("0123456789", colon + 1) == std::string::npos);
  if (has_name && index_is_valid) return tag;
  throw Error(Errc::invalid_argument, concat("--map-location ", quote(tag), " is not a device"),
              "write it like cpu, or cuda:1=cuda:0");
}

}  // namespace

Settings parse_settings(const std::vector<std::string>& pairs, std::string_view flag) {
  Settings settings;
  for (const std::string& pair : pairs) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw Error(Errc::invalid_argument, concat(flag, ' ', quote(pair), " is not KEY=VALUE"));
    }
    settings.emplace_back(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return settings;
}

OpenOptions open_options(const SourceArguments& source) {
  Settings settings = parse_settings(source.settings, "-i");
  if (source.follows_links) settings.emplace_back("follow-links", "true");
  return {source.format, source.root, !source.no_verify, std::move(settings), source.companions};
}

Workspace::Workspace(const CommonArguments& common)
    : quiet_(common.quiet),
      context_({.threads = common.threads,
                .memory_bytes = common.memory.empty() ? 0 : parse_size(common.memory, "--memory"),
                .on_notice = [this](bool is_warning, std::string_view text) { notice(is_warning, text); }}) {
  for (const std::string& path : common.plugins) {
    try {
      context_.load_plugins(path);
    } catch (const Error& error) {
      if (error.code() == Errc::not_found) throw;
      notice(true, error.message() + "; skipped");
    }
  }
  for (const auto& [name, value] : parse_settings(common.limits, "--limit"))
    context_.set_limit(name, parse_size(value, "--limit"));
  for (const std::string& name : common.allowed) context_.allow_global(name);
  context_.set_strict(common.strict);
}

Workspace::~Workspace() {
  ferry_error_release(guard([this] { release_notices(); }));
}

void Workspace::notice(bool is_warning, std::string_view text) {
  (is_warning ? warnings_ : notes_).emplace_back(text);
  if (is_warning || !quiet_) held_.emplace_back(is_warning, text);
  if (!holds_notices_) release_notices();
}

void Workspace::release_notices() {
  for (const auto& [is_warning, text] : std::exchange(held_, {})) print_notice(is_warning, text);
}

Checkpoint Workspace::open(const SourceArguments& source) {
  // The empty key stands for every tag that has no entry of its own.
  std::map<std::string, std::string> table;
  for (const std::string& rule : source.location_map) {
    const std::size_t equals = rule.find('=');
    const std::string from = equals == std::string::npos ? "" : checked_device(rule.substr(0, equals));
    table[from] = checked_device(rule.substr(equals + 1));
  }
  for (const auto& rule : table) {
    const std::string device = rule.second.substr(0, rule.second.find(':'));
    const auto all = context_.extensions();
    const auto restores_it = [&](const ferry_extension_info& one) {
      return view(one.kind) == "location" && one.name == device;
    };
    if (device == "meta") notice(true, "--map-location: torch loads a tensor tagged 'meta' without its values");
    if (!is_one_of(device, "cuda mps xpu xla hpu npu") && std::none_of(all.begin(), all.end(), restores_it)) {
      notice(true, concat("--map-location: ", quote(device), " is no known device, so loaders may refuse the output"));
    }
  }
  Checkpoint checkpoint = source.recipe.empty() ? context_.open(source.path, open_options(source))
                                                : ferry::merge(context_, source.recipe, open_options(source));
  if (table.empty()) return checkpoint;

  std::map<std::string, std::string> unused = table;
  unused.erase("");
  checkpoint.map_locations([&](const TensorInfo& tensor) {
    const std::string tag = tensor.location.empty() ? "cpu" : std::string{tensor.location};
    unused.erase(tag);
    const auto rule = table.find(table.contains(tag) ? tag : "");
    return rule == table.end() || !tensor.has_data ? std::string{tensor.location} : rule->second;
  });
  for (const auto& rule : unused) notice(true, "--map-location: no tensor is on " + quote(rule.first));
  return checkpoint;
}

void Workspace::suggest_root(const std::vector<std::string>& roots, const SourceArguments& source) {
  std::string choices;
  for (const std::string& root : roots) {
    choices += concat(choices.empty() ? "" : " or ", "--root ", source.root, source.root.empty() ? "" : ".", root);
  }
  if (!choices.empty()) notice(false, "the weights seem to be nested; to take only them, pass " + choices);
}

void Workspace::suggest_unwrapping(const Checkpoint& checkpoint) {
  std::map<std::string_view, std::string_view> examples;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const std::string_view name = checkpoint.tensor(index).name;
    // Those around the whole model are for --strip-prefix.
    const std::string_view inner = name.substr(models::training_prefix_of(name).size());
    for (const std::string_view wrapper : models::training_wrappers) {
      const std::size_t at = inner.find(wrapper);
      if (at != std::string_view::npos && at > 0 && inner[at - 1] == '.' &&
          inner.substr(at + wrapper.size()).starts_with('.'))
        examples.try_emplace(wrapper, name);
    }
  }
  for (const auto& [wrapper, name] : examples) {
    notice(false, concat("a plain model would not match names such as ", quote(name),
                         R"(; to unwrap them, pass --rename '\.)", wrapper, R"(\.=.')"));
  }
}

void Workspace::write_notices(JsonWriter& json) const {
  json.key("warnings").array(warnings_).key("notes").array(notes_);
}

}  // namespace ferry::cli
