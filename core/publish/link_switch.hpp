// Changing many files of a folder in one step, for every program that reads them.
//
// Each name that changes first becomes a symbolic link through one further link, `current`:
//
//   out/config.json -> .ferry-switch/current/config.json
//   out/.ferry-switch/current -> old
//   out/.ferry-switch/old/config.json     a hard link to the old file
//   out/.ferry-switch/new/config.json     a hard link to the staged file
//
// Readers still see the old files. One rename then points `current` at `new`, and the links give way to the files
// themselves. A name that only one side has leads nowhere while the other side is current.
#pragma once

#include "publish/publish.hpp"

namespace ferry::core {

/// Returns false, with the destination as it was, if the links cannot be made. An error before the switch is undone.
bool switch_by_links(const Passage& passage, const std::vector<std::string>& names,
                     const std::vector<std::string>& replaced, bool sync);

/// If a killed run has left a switch, puts the files that readers see in the place of their links, and removes it.
void finish_switch(const Passage& passage);

}  // namespace ferry::core
