#include "pieces/model_parallel.hpp"

#include "ferry/view.hpp"

namespace ferry::pieces {
namespace {

constexpr const char* one_save_hint = "the files may come from different saves; take them all from one";

/// Naming the format is what tells its loader that a rank's file is expected.
const char* torch_format_of(const Source& file) {
  return file.size() >= 2 && file.read(0, 2) == "PK" ? "torch-zip" : "torch-stream";
}

std::size_t index_in(const RankFile& rank, std::string_view name, const RankFile& witness) {
  if (const auto index = rank.state.find(name)) return *index;
  throw Error(Errc::malformed,
              concat(quote(rank.path), " lacks the tensor ", quote(name), ", which ", quote(witness.path), " has"),
              one_save_hint);
}

std::string type_text(const View& view) { return concat(printable(view.dtype().name), shape_text(view.shape())); }

/// The ranks' pieces, which are all of one size.
std::vector<View> pieces_of(std::string_view name, std::span<const RankFile* const> ranks, Catalog& catalog) {
  std::vector<View> views;
  for (const RankFile* rank : ranks) {
    const View& view = views.emplace_back(catalog, rank->state, index_in(*rank, name, *ranks.front()));
    if (view.dtype() == views.front().dtype() && view.shape() == views.front().shape()) continue;
    throw Error(Errc::malformed,
                concat("tensor ", quote(name), " is ", type_text(view), " in ", quote(rank->path), ", but ",
                       type_text(views.front()), " in ", quote(ranks.front()->path)),
                one_save_hint);
  }
  return views;
}

View join_pieces(const std::vector<View>& views, Sharing sharing) {
  if (sharing != Sharing::gated_rows) return View::concatenate(views, sharing == Sharing::columns ? 1 : 0);
  const Shape& shape = views.front().shape();
  if (shape.empty() || shape.front() % 2 != 0) malformed("its pieces cannot hold a gate and as many other rows");
  const std::uint64_t half = shape.front() / 2;
  std::vector<View> halves;
  for (const std::uint64_t begin : {std::uint64_t{0}, half}) {
    for (const View& view : views) halves.push_back(view.slice(0, begin, half));
  }
  return View::concatenate(halves, 0);
}

}  // namespace

RankFile::RankFile(std::string file_path, Catalog& catalog)
    : path(std::move(file_path)),
      source(catalog.open_file(path)),
      state(catalog.open_child(source, path, torch_format_of(source))) {}

ShapeView RankFile::shape_of(std::string_view name) const {
  const auto index = state.find(name);
  return index ? state.tensor(*index).shape : ShapeView{};
}

void require_same_names(const RankFile& one, const RankFile& other, bool (*counts)(std::string_view)) {
  for (const auto& [from, in] : {std::pair{&one, &other}, {&other, &one}}) {
    for (std::size_t index = 0; index < from->state.size(); ++index) {
      if (const std::string_view name = from->state.tensor(index).name; counts(name)) index_in(*in, name, *from);
    }
  }
}

void Joiner::add(std::string_view name, std::string_view stored_name, std::span<const RankFile* const> ranks,
                 Sharing sharing) {
  if (ranks.size() > 1 && sharing != Sharing::copies && sharing != Sharing::unknown) {
    const std::vector<View> views = pieces_of(stored_name, ranks, catalog_);
    within([&] { return "tensor " + quote(stored_name); }, [&] { join_pieces(views, sharing).add_as(name); });
    return;
  }
  const RankFile& taken = *ranks[chosen_ && *chosen_ < ranks.size() ? *chosen_ : 0];
  const std::size_t index = index_in(taken, stored_name, *ranks.front());
  catalog_.copy_tensor(taken.state, index, name);
  if (ranks.size() > 1 && sharing == Sharing::unknown) {
    unknown_.emplace_back(name);
    return;
  }
  if (chosen_ || !catalog_.wants_tensor(name)) return;
  for (const RankFile* rank : ranks.subspan(1)) {
    // A view can repeat a few stored bytes without end.
    catalog_.check_limit(Limit::expansion, taken.state.tensor(index).byte_size / (taken.source.size() + 1024),
                         "the expansion of a copy that is compared");
    if (!is_same_tensor(taken.state, index, rank->state, index_in(*rank, stored_name, taken)))
      return differences_.add(name, taken.source, rank->source);
  }
}

void Joiner::finish() {
  differences_.refuse(catalog_);
  for (const std::string& name : unknown_) {
    catalog_.refuse_reading(name, concat("it is not known how the ranks share the tensor ", quote(name)),
                            "leave it out with --exclude, or export the model with the code that made it");
  }
  if (!unknown_.empty())
    catalog_.note("these are listed as the first rank has them, but not joined or read: " + quote_some(unknown_));
}

}  // namespace ferry::pieces
