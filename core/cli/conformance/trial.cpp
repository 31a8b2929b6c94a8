#include "conformance/trial.hpp"

#include <set>

namespace ferry::cli::conformance {
namespace {

void ignore_notice(bool /*is_warning*/, std::string_view /*text*/) {}

}  // namespace

Context installed_context(const Setup& setup) {
  Context context{{.on_notice = ignore_notice}};
  for (const std::string& path : setup.more_plugins) context.load_plugins(path);
  return context;
}

Context empty_context(ContextOptions options) {
  options.default_plugins = false;
  if (!options.on_notice) options.on_notice = ignore_notice;
  return Context{options};
}

Trial::Trial(const Subject& subject, const Setup& setup, Path scratch, const Reporter& reporter)
    : subject_(subject), setup_(setup), scratch_(std::move(scratch)), reporter_(reporter), context_(new_context({})) {
  for (const ferry_extension_info& extension : context_.extensions()) {
    if (extension.kind == subject.kind && extension.name == subject.name) extension_ = extension;
  }
  if (extension_.name == nullptr) fail("it no longer provides ", quote(subject.name));
}

Context Trial::new_context(const ContextOptions& options, const ExtensionFilter& is_left_out) const {
  Context context = empty_context(options);
  context.load_plugins(subject_.origin);
  // An installed namesake, such as an older build, would be checked in its place.
  load_others(context, [&](const ferry_extension_info& other) {
    return (other.kind == subject_.kind && other.name == subject_.name) || (is_left_out && is_left_out(other));
  });
  return context;
}

Context Trial::context_without_plugin() const {
  Context context = empty_context();
  load_others(context, [&](const ferry_extension_info& other) {
    std::error_code ignored;
    return std::filesystem::equivalent(other.origin, subject_.origin, ignored);
  });
  return context;
}

void Trial::load_others(Context& context, const ExtensionFilter& is_left_out) const {
  const Context installed = installed_context(setup_);
  const std::vector<ferry_extension_info> others = installed.extensions();
  std::set<std::string_view> left_out{""};
  for (const ferry_extension_info& other : others) {
    if (is_left_out(other)) left_out.insert(other.origin);
  }
  for (const ferry_extension_info& other : others) {
    if (!left_out.contains(other.origin)) context.load_plugins(other.origin);
  }
}

Path Trial::new_folder() {
  Path folder = scratch_ / std::to_string(folder_count_++);
  std::filesystem::create_directories(folder);
  return folder;
}

}  // namespace ferry::cli::conformance
