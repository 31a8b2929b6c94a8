// Refusing one rank's file that is a sound file of an ordinary format, and so would pass for a whole checkpoint.
#pragma once

#include <functional>

#include "ferry/interfaces.hpp"

namespace ferry::pieces {

/// What shows that a file holds only one rank's part of a checkpoint.
struct RankSign {
  std::string_view maker;  ///< Whose checkpoint it is: "Megatron".
  std::string evidence;    ///< Completes the sentence "it is one rank's file, as ...".
  std::string_view remedy;
};

inline constexpr std::string_view name_the_folder = "name the folder that holds every rank's files, to join them";
inline constexpr std::string_view join_elsewhere =
    "such files are not joined here, so export the model with the code that made them";

/// Looks at a path such as "mp_rank_00/model_optim_rng.pt". A first rank's name is no sign by itself, since a model
/// that was never cut has it too. `exists` is then asked for the paths that further ranks would have.
std::optional<RankSign> find_sign_in_path(std::string_view path, const std::function<bool(const std::string&)>& exists);

/// For the loader of an ordinary format. Naming that format with --from takes the piece on purpose.
class LoneRankCheck {
 public:
  /// Refuses the input at once if its path gives it away.
  LoneRankCheck(const Input& input, const char* format, Catalog& catalog);

  /// False if another format opened the file as one of its parts, and knows what it holds.
  bool is_needed() const { return !(input_.is_nested && catalog_.is_format_named()); }
  /// Refuses the input for a sign that the loader found in its content.
  void judge(const std::optional<RankSign>& sign);

 private:
  const Input& input_;
  const char* format_;
  Catalog& catalog_;
  bool has_warned_ = false;
};

}  // namespace ferry::pieces
