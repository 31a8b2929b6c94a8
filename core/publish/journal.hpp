// Moving files one by one, by a list that a later run can finish. It is the way that needs no links.
#pragma once

#include "publish/publish.hpp"

namespace ferry::core {

/// If a step fails before the last file has arrived, those before it are undone.
void move_by_journal(const Passage& passage, const std::vector<std::string>& names,
                     const std::vector<std::string>& replaced, bool sync);

/// Follows the journal that a killed run left, if there is one. Refuses if the files are not those that it names.
void finish_journal(const Passage& passage);

}  // namespace ferry::core
