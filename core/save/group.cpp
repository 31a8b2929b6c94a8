#include "save/group.hpp"

#include "ferry/spelling.hpp"

namespace ferry::core {
namespace {

// A message is a zero byte and a result, or an error's code, its message, a NUL and its hint.
constexpr char success = 0;

const Extension& executor_named(const Registry& registry, std::string_view name) {
  if (const Extension* found = registry.find(ExtensionKind::executor, name)) return *found;
  std::vector<std::string> names;
  for (const Extension* one : registry.of_kind(ExtensionKind::executor)) names.push_back(one->name);
  throw Error(Errc::invalid_argument, "there is no executor " + quote(name),
              names.empty() ? "none is installed; 'mpi' is built where MPI is found" : choice_hint(name, names));
}

}  // namespace

Group::Group(const Context& context, std::string_view executor_name, Workers& workers)
    : executor_(executor_named(context.registry, executor_name).bind<ferry_executor>()), workers_(workers) {
  check(executor_.join(executor_.self, &share_.rank, &share_.rank_count));
  if (share_.rank >= share_.rank_count)
    throw Error(Errc::plugin, concat("the executor made this rank ", share_.rank, " of ", share_.rank_count));
}

std::vector<std::string> Group::together(const std::function<std::string()>& step) {
  std::string mine;
  try {
    check(guard([&] { mine = success + step(); }));
  } catch (const Error& error) {
    // A plugin's code may be any number, and must not pass for success.
    const auto code = char(error.code());
    mine = concat(code == success ? char(Errc::plugin) : code, error.message(), '\0', error.hint());
  }
  struct Listener {
    Workers& workers;
    std::vector<std::string> messages;
  } listener{workers_, {}};
  const ferry_exchange_call call{
      sizeof call, to_c(mine), &listener,
      [](void* user, ferry_str message) { static_cast<Listener*>(user)->messages.emplace_back(view(message)); },
      [](void* user) { return guard([user] { static_cast<Listener*>(user)->workers.report_if_due(); }); }};
  check(executor_.exchange(executor_.self, &call));
  std::vector<std::string> all = std::move(listener.messages);
  if (all.size() != share_.rank_count || all[share_.rank] != mine || std::count(all.begin(), all.end(), "") > 0)
    throw Error(Errc::plugin, "the executor lost or changed a message");
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    const char code = all[rank].front();
    std::string& text = all[rank].erase(0, 1);
    if (code == success) continue;
    const std::size_t end = std::min(text.find('\0'), text.size());
    throw Error(Errc{code}, concat("on rank ", rank, ": ", text.substr(0, end)),
                text.substr(std::min(end + 1, text.size())));
  }
  return all;
}

}  // namespace ferry::core
