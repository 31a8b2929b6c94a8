// Selecting and renaming tensors.
#pragma once

#include "edit/request.hpp"

namespace ferry::core {

/// The selection applies to plain values too. Scales go with their weights. If a rule parts them all the same, that is
/// a warning, or an error if `needs_scales`.
std::unique_ptr<Checkpoint> select_and_rename(const Checkpoint& source, const Naming& naming, bool needs_scales,
                                              const std::shared_ptr<Arena>& arena, Session& session);

/// For each tensor, whether a glob matches its name. Fails, naming `flag`, for a glob that matches none.
std::vector<bool> matching(const Checkpoint& checkpoint, const Texts& globs, std::string_view flag);

/// Points out --strip-prefix if every name has the prefix of a training wrapper.
void suggest_stripping(const Checkpoint& checkpoint, Session& session);

}  // namespace ferry::core
