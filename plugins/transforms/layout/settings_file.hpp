// Making a config from a layout's own file of settings, such as params.json, and that file from a config.
#pragma once

#include "scope.hpp"

namespace ferry::layout {

/// `scope` has the file's keys. Fails for a key that the map does not know, since it may change what the model
/// computes.
Value config_from_settings(const SettingsFile& file, const Value& settings, const Scope& scope);
/// `scope` has the config's keys.
Value settings_from_config(const SettingsFile& file, const Scope& scope);

/// Fails if the config contradicts one of the `checked_keys` that `recorded` has, which no shape would show. `scope`
/// has the config's keys. One that `is_made` from these very settings differs only by the user's edits, which may
/// change anything but the heads, since those decide how rows are permuted.
void require_agreement(const SettingsFile& file, const Scope& recorded, const Scope& scope, bool is_made);

/// With each key of the object on a line of its own.
std::string json_file_text(const Value& object);

/// Fails if --config sets a key of the file that is none of the config, and that would therefore have no effect.
void require_no_own_keys(const SettingsFile& file, const Value& settings, const Session& session);

}  // namespace ferry::layout
