#include "save/losses.hpp"

#include "context/formats.hpp"
#include "edit/live_adapter.hpp"
#include "ferry/url.hpp"
#include "model/ledger.hpp"
#include "models/files.hpp"
#include "os/system.hpp"
#include "remote/store_folder.hpp"
#include "save/route.hpp"

namespace ferry::core {
namespace {

bool has_adapter_beside(const Checkpoint& source, const SaveRequest& request) {
  if (request.is_on_disk()) return os::name_exists(os::Path{request.path}.parent_path() / models::adapter_config_file);
  Session session{source.context(), FERRY_OPTION_WRITE, request.settings, Session::Mode::quiet};
  const auto names = open_store_destination(request.path, source.arena().shared_context(), session).folder->files(0);
  return std::find(names.begin(), names.end(), models::adapter_config_file) != names.end();
}

/// A model folder's writer makes this check itself. A file that is named is written without it.
void refuse_fold_beside_adapter(const Checkpoint& source, const SaveRequest& request) {
  const auto is_folded = [](const Ledger::Entry& entry) { return (entry.actions & FERRY_ACTION_FOLDED) != 0; };
  if (!request.has_path() || !source.ledger ||
      std::none_of(source.ledger->entries.begin(), source.ledger->entries.end(), is_folded))
    return;
  if (!models::is_model_file(os::Path{request.path}.filename().native()) || !has_adapter_beside(source, request))
    return;
  throw Error(Errc::invalid_argument,
              concat("its folder holds ", quote(models::adapter_config_file),
                     ", so transformers would put that adapter on top of the folded weights"),
              "write to another folder, or move the adapter out of this one");
}

/// The class of the first object that no policy knows; empty if there is none.
// NOLINTNEXTLINE(misc-no-recursion): a tree's depth is limited when it is loaded.
std::string unknown_class(const Value& node, const Context& context) {
  if (const std::size_t dot = node.text.rfind('.'); node.is(Value::Kind::object) && dot != std::string::npos) {
    const std::string_view name = node.text;
    if (context.policy.judge(name.substr(0, dot), name.substr(dot + 1)) == FERRY_VERDICT_INERT) return node.text;
  }
  for (const Value& item : node.items) {
    if (std::string found = unknown_class(item, context); !found.empty()) return found;
  }
  return {};
}

void refuse_empty_result(const Checkpoint& source, const SaveRequest& request) {
  const std::string unknown = source.tensors().empty() ? unknown_class(source.tree(), source.context()) : "";
  if (unknown.empty()) return;
  const Registry& registry = source.context().registry;
  const Route route = request.has_path() ? route_for_path(registry, request.path, request.format)
                                         : route_for_stream(registry, request.format);
  if (route.format && route.format->has(FERRY_HOLDS_TREE | FERRY_MIRRORS_TREE)) return;
  throw Error(Errc::unsupported,
              concat("the result would have no tensors: the source holds an object of the class ", quote(unknown),
                     ", in which none were found"),
              "save its weights as a dict of tensors or arrays, from the program that made it");
}

}  // namespace

void refuse_losses(const Checkpoint& source, const SaveRequest& request) {
  refuse_live_adapter(source, "pass the folder to --lora too");
  refuse_fold_beside_adapter(source, request);
  refuse_empty_result(source, request);
}

}  // namespace ferry::core
