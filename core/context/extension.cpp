#include "context/extension.hpp"

#include <array>
#include <span>

#include "ferry/executor.h"
#include "ferry/merge_method.h"
#include "ferry/store.h"

namespace ferry::core {
namespace {

constexpr std::array kind_names{"core",  "format", "planner", "policy", "location", "transform",
                                "codec", "digest", "signer",  "store",  "executor", "merge-method"};
constexpr std::uint32_t known_revision = 1;
constexpr std::uint32_t longest_digest = 256;

bool has_required_functions(const Extension& extension) {
  switch (extension.kind) {
    case ExtensionKind::format: {
      const auto format = extension.bind<ferry_format>();
      const bool reads = format.load != nullptr;
      return reads == (format.probe != nullptr) && (reads || format.lay_out != nullptr);
    }
    case ExtensionKind::planner: return extension.bind<ferry_planner>().plan != nullptr;
    case ExtensionKind::policy: return extension.bind<ferry_policy>().judge != nullptr;
    case ExtensionKind::location: {
      const auto location = extension.bind<ferry_location>();
      return location.tag != nullptr && location.restore != nullptr;
    }
    case ExtensionKind::transform: return extension.bind<ferry_transform>().apply != nullptr;
    case ExtensionKind::codec: {
      const auto codec = extension.bind<ferry_codec>();
      return codec.open_decoder != nullptr && codec.pull != nullptr && codec.release_stream != nullptr;
    }
    case ExtensionKind::digest: {
      const auto digest = extension.bind<ferry_digest>();
      return digest.compute != nullptr && digest.digest_size > 0 && digest.digest_size <= longest_digest;
    }
    case ExtensionKind::signer: {
      const auto signer = extension.bind<ferry_signer>();
      return signer.sign != nullptr && signer.check != nullptr;
    }
    case ExtensionKind::store: return extension.bind<ferry_store>().open != nullptr;
    case ExtensionKind::executor: {
      const auto executor = extension.bind<ferry_executor>();
      return executor.join != nullptr && executor.exchange != nullptr;
    }
    case ExtensionKind::merge_method: return extension.bind<ferry_merge_method>().merge != nullptr;
    case ExtensionKind::core: break;
  }
  return false;
}

}  // namespace

const char* name_of(ExtensionKind kind) { return kind_names.at(std::size_t(kind)); }

std::optional<ExtensionKind> kind_named(std::string_view name) {
  const auto* found = std::find(kind_names.begin() + 1, kind_names.end(), name);
  return found == kind_names.end() ? std::nullopt : std::optional{ExtensionKind(found - kind_names.begin())};
}

std::optional<Extension> describe_extension(const ferry_extension* described, const std::string& origin) {
  const ferry_extension given = read_sized(described, "an extension");
  const auto kind = kind_named(view(given.kind));
  if (!kind || given.revision != known_revision) return std::nullopt;

  Extension extension{*kind,
                      std::string{view(given.name)},
                      std::string{view(given.summary)},
                      given.priority,
                      origin,
                      {},
                      [given] { return given; },
                      given.flags};
  if (extension.name.empty()) throw Error(Errc::plugin, concat("a ", given.kind, " has no name"));
  if (!has_required_functions(extension)) {
    throw Error(Errc::plugin, concat(given.kind, ' ', quote(extension.name), " lacks a required function"));
  }
  for (const ferry_option& option : std::span{given.options, given.options == nullptr ? 0 : given.option_count}) {
    if (option.name == nullptr || option.values == nullptr || option.help == nullptr) {
      throw Error(Errc::plugin,
                  concat(given.kind, ' ', quote(extension.name), " has an option without a name, values or help"));
    }
    extension.options.push_back(option);
  }
  return extension;
}

}  // namespace ferry::core
