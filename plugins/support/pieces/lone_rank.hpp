// Rank files that are whole files of an ordinary format, so that only their names give them away.
#pragma once

#include "ferry/names.hpp"
#include "ferry/session.hpp"
#include "pieces/numbered_name.hpp"

namespace ferry::pieces {

inline void warn_of_lone_rank(std::string_view name, std::string_view maker, const Session& session) {
  session.warn(concat(quote(name), " is named as one rank's file of a ", maker,
                      " checkpoint, so its tensors may be only pieces of the real ones; name the folder with all "
                      "of that checkpoint's files"));
}

/// For a file without metadata, since Paddle writes none.
inline void warn_if_paddle_rank(std::string_view name, const Session& session) {
  if (numbers_in(name, "#_#.safetensors")) warn_of_lone_rank(name, "Paddle", session);
}

inline void warn_if_zero_rank(std::string_view name, const Session& session) {
  if (matches_glob(name, "*zero_pp_rank_*_states.pt")) warn_of_lone_rank(name, "ZeRO", session);
}

}  // namespace ferry::pieces
