#include "pieces/rank_folder.hpp"

namespace ferry::pieces {

void start_rank_folder(Layout& layout, std::initializer_list<std::string_view> patterns) {
  if (!layout.name().empty())
    throw Error(Errc::invalid_argument, "a file for each rank needs a folder", "end the destination with '/'");
  for (const std::string_view pattern : patterns) layout.supersede(pattern);
  if (layout.checkpoint().companion("config.json")) {
    layout.note(
        "the ranks' files get no 'config.json' or tokenizer beside them; when you consolidate, name the model's "
        "folder with --companions");
  }
}

}  // namespace ferry::pieces
