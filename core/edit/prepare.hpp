// What happens to a checkpoint between opening and writing. Nothing here but old ties reads tensor data.
#pragma once

#include "edit/request.hpp"
#include "fill/workers.hpp"

namespace ferry::core {

/// What a destination asks of a checkpoint. Each may be empty.
struct Preparation {
  std::optional<Dtype> dtype;
  std::string layout;
  std::string container;  ///< The format of the folder that it is saved as.
};

/// Checks that the source can be written, and takes it through the edit pipeline with no edits but the cast and the
/// layout. Then quantises it, if the session's options ask for that.
std::unique_ptr<Checkpoint> prepare(const Checkpoint& source, const Preparation& wanted, Session& session,
                                    Workers& workers);

}  // namespace ferry::core
