// The chat templates that a recipe can ask for by name.
#pragma once

#include <string>
#include <string_view>

namespace ferry::merge {

/// The Jinja text for a name. Any text that is Jinja already stays as it is.
std::string chat_template_for(std::string_view name);

}  // namespace ferry::merge
