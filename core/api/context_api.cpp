// The embedding API: contexts, plugins and policy.
#include <cstdio>

#include "api/context_handle.hpp"
#include "context/formats.hpp"
#include "ferry/ferry.h"

using namespace ferry;
using namespace ferry::core;

const char* ferry_version() { return FERRY_VERSION; }

ferry_error* ferry_context_create(const ferry_context_options* options, ferry_context** context) {
  return guard([&] {
    const ferry_context_options given = options == nullptr ? ferry_context_options{} : read_sized(options, "options");
    const auto on_notice = [user = owning(given.user, given.release), handler = given.on_notice](
                               std::uint32_t level, std::string_view text) {
      if (handler != nullptr) return handler(user.get(), level, to_c(text));
      if (level == FERRY_NOTICE_WARNING) (void)std::fprintf(stderr, "ferry: warning: %s\n", printable(text).c_str());
    };
    ferry_context*& out = required(context, "context");
    auto made = std::make_shared<Context>(ferry_get_host(), Budget{given.threads, given.memory_bytes}, on_notice);
    if (given.no_default_plugins == 0) made->registry.load_defaults();
    out = new ferry_context{std::move(made)};
  });
}

void ferry_context_release(ferry_context* context) { delete context; }

ferry_error* ferry_context_load_plugins(ferry_context* context, const char* path) {
  return guard([&] { context_of(context).registry.load(required_text(path, "path")); });
}

ferry_error* ferry_context_add_plugin(ferry_context* context, const ferry_plugin* plugin) {
  return guard([&] {
    StartedPlugin adopted = adopt_plugin(plugin);
    context_of(context).registry.add(std::move(adopted), "");
  });
}

ferry_error* ferry_context_set_limit(ferry_context* context, const char* name, uint64_t value) {
  return guard([&] { context_of(context).limits.set(required_text(name, "name"), value); });
}

size_t ferry_extension_count(const ferry_context* context) {
  return context == nullptr ? 0 : context->shared->registry.all().size();
}

ferry_error* ferry_get_extension(const ferry_context* context, size_t index, ferry_extension_info* info) {
  return guard([&] {
    const auto& all = context_of(context).registry.all();
    if (index >= all.size()) throw Error(Errc::invalid_argument, concat("there is no extension ", index));
    const Extension& extension = *all[index];
    ferry_extension_info described{0,
                                   extension.priority,
                                   name_of(extension.kind),
                                   extension.name.c_str(),
                                   extension.summary.c_str(),
                                   extension.origin.c_str(),
                                   extension.options.data(),
                                   extension.options.size(),
                                   "",
                                   0,
                                   0,
                                   0,
                                   extension.flags};
    if (extension.listed_suffixes) {
      described.suffixes = extension.listed_suffixes->c_str();
      described.reads = 1;
    } else if (extension.kind == ExtensionKind::format) {
      const Format format{extension};
      if (format.suffixes != nullptr) described.suffixes = format.suffixes;
      described.reads = format.can(Access::read) ? 1 : 0;
      described.writes = format.can(Access::write) ? 1 : 0;
      described.traits = format.traits;
    }
    write_sized(info, described, "info");
  });
}

ferry_error* ferry_allow_global(ferry_context* context, const char* dotted_name) {
  return guard([&] { context_of(context).policy.allow(required_text(dotted_name, "the name")); });
}

void ferry_disallow_global(ferry_context* context, const char* dotted_name) {
  if (context != nullptr) context->shared->policy.disallow(view(dotted_name));
}

void ferry_clear_allowed_globals(ferry_context* context) {
  if (context != nullptr) context->shared->policy.clear();
}

ferry_error* ferry_list_allowed_globals(const ferry_context* context, void (*visit)(void*, const char*), void* user) {
  return guard([&] {
    for (const std::string& name : context_of(context).policy.allowed()) required(visit, "visit")(user, name.c_str());
  });
}

void ferry_set_strict(ferry_context* context, int strict) {
  if (context != nullptr) context->shared->policy.strict = strict != 0;
}
