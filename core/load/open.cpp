#include "load/open.hpp"

#include "ferry/encoding.hpp"
#include "ferry/names.hpp"
#include "io/plain_sources.hpp"
#include "load/catalog.hpp"
#include "load/linked_files.hpp"
#include "load/root.hpp"
#include "load/tree_limits.hpp"
#include "model/reconcile.hpp"
#include "model/refusal.hpp"
#include "models/files.hpp"
#include "models/names.hpp"
#include "models/rank_names.hpp"
#include "os/system.hpp"
#include "tree_metadata/packing.hpp"

namespace ferry::core {
namespace {

struct Loaded {
  bool is_recipe;    ///< The input names the files that give its tensors.
  std::string root;  ///< The requested root, without the part that named an archive's member.
};

Loaded load(Checkpoint& checkpoint, const OpenRequest& request, Session& session);

/// Null if the folder has no weights, or only such as are in doubt themselves.
std::unique_ptr<Checkpoint> open_reference(const std::shared_ptr<Context>& context, const std::string& folder) {
  Session session{*context, FERRY_OPTION_READ, {}, Session::Mode::quiet};
  auto reference = std::make_unique<Checkpoint>(std::make_shared<Arena>(context));
  try {
    load(*reference, {{.path = folder}}, session);
  } catch (const Error& error) {
    if (error.code() == Errc::io || error.code() == Errc::cancelled) throw;
    return nullptr;
  }
  const auto& tensors = reference->tensors();
  return std::any_of(tensors.begin(), tensors.end(), is_refused) ? nullptr : std::move(reference);
}

Loaded load(Checkpoint& checkpoint, const OpenRequest& request, Session& session) {
  const auto input = request.origin.open(checkpoint.arena(), session);
  Catalog catalog{session, checkpoint, input->folder()};
  catalog.root = request.root;
  catalog.neighbours = {*input, request.origin.path};
  if (!request.companions.empty())
    catalog.open_reference = [&] { return open_reference(checkpoint.arena().shared_context(), request.companions); };
  catalog.companions_path = request.companions;
  catalog.load(*input, request.format);
  return {catalog.is_recipe, std::string{catalog.root}};
}

/// The files are opened one after another, so a checkpoint that is replaced meanwhile could give some of each.
void require_not_replaced(const Arena& arena) {
  const std::vector<const FilePool::Member*> files = arena.files();
  if (files.size() < 2) return;
  for (const FilePool::Member* file : files) {
    if (const auto now = os::status(file->path()); now && now->same_file(file->status())) continue;
    throw Error(Errc::io, quote(file->path().native()) + " was replaced while the checkpoint was being opened",
                "try again");
  }
}

/// A loader knows a rank's file by the name that it was opened under, which a symbolic link hides.
void refuse_link_to_lone_rank(const Arena& arena) {
  constexpr int most_links = 40;
  const auto* file = arena.parts.size() == 1 ? dynamic_cast<const FileSource*>(arena.parts.front().source) : nullptr;
  if (file == nullptr) return;
  std::error_code failure;
  const os::Path given = std::filesystem::absolute(file->file().path(), failure);
  os::Path path = given;
  for (int links = 0; links < most_links && !failure; ++links) {
    const os::Path folder = std::filesystem::canonical(path.parent_path(), failure);
    if (failure) return;
    // As for a loader, only the names of the file and of its own folder count.
    const os::Path named = folder.filename() / path.filename();
    const auto exists = [&](const std::string& other) { return os::name_exists(folder.parent_path() / other); };
    if (const auto sign = models::find_sign_in_path(named.native(), exists);
        sign && named != given.parent_path().filename() / given.filename()) {
      within([&] { return "it links to " + quote(named.native()); },
             [&] { models::refuse_lone_rank(*sign, arena.parts.front().format); });
    }
    path = folder / std::filesystem::read_symlink(folder / path.filename(), failure);
  }
}

bool has_tree_of_part(const Checkpoint& checkpoint) {
  const Value* packed = checkpoint.find_metadata(std::string{tree_metadata_key});
  const auto& parts = checkpoint.arena().parts;
  return packed != nullptr && !packed->text.empty() &&
         std::any_of(parts.begin(), parts.end(),
                     [packed](const auto& part) { return part.packed_tree == packed->text; });
}

std::shared_ptr<const Folder> companion_folder(const Origin& origin, Arena& arena, Session& session) {
  return within([&] { return "cannot take companions from " + origin.label(); },
                [&] {
                  const auto input = origin.open(arena, session);
                  if (input->source() != nullptr)
                    throw Error(Errc::invalid_argument, "it is a file", "name the model's folder");
                  return input->folder();
                });
}

/// The params.json beside Meta's or Mistral's weights records how they were trained, so other companions do not replace
/// it. A change of layout checks their config against it.
void keep_own_params(Checkpoint& checkpoint) {
  if (checkpoint.find(models::meta_embedding) == FERRY_NO_TENSOR) return;
  const Source* file = checkpoint.companion(models::params_file);
  if (file == nullptr) return;
  checkpoint.context().limits.check(FERRY_LIMIT_HEADER_BYTES, file->size(), "the size of params.json");
  std::string bytes(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span{bytes}));
  checkpoint.set_companion(models::params_file, bytes);
}

std::string recipe_of(const OpenRequest& request) {
  std::string recipe = concat("open ", quote(request.format), quote(request.root));
  for (const auto& [name, value] : request.settings) recipe += concat(' ', name, '=', value);
  return recipe + '\n';
}

/// The numbered shards that an index names in quotes, for when it or one of them is too damaged to open.
std::vector<os::Path> shards_named_in(const os::Path& index, std::uint64_t most_bytes) {
  std::string text;
  try {
    text = decode_text(os::File{index, os::File::Mode::read}.read_up_to(most_bytes));
  } catch (const Error& error) {
    // What is no text names no file, and so none is removed on its word.
    if (error.code() != Errc::malformed) throw;
  }
  std::set<os::Path> shards;
  for (const std::string_view name : split(text, '"')) {
    if (matches_glob(name, "*-*-of-*.*") && stays_inside(name)) shards.insert(index.parent_path() / name);
  }
  return {shards.begin(), shards.end()};
}

void report(const TreeChanges& changes, Session& session) {
  if (!changes.removed.empty()) {
    session.warn("the saved nesting names tensors that are not there, and now leaves them out: " +
                 quote_some(changes.removed));
  }
  if (!changes.added.empty()) session.note("tensors were added to the saved nesting: " + quote_some(changes.added));
}

}  // namespace

bool is_packed_folder(const Checkpoint& checkpoint) {
  return dynamic_cast<const MountedFolder*>(checkpoint.arena().model_folder.get()) != nullptr;
}

std::unique_ptr<Checkpoint> open_checkpoint(const std::shared_ptr<Context>& context, const OpenRequest& request) {
  Session session{*context, FERRY_OPTION_READ, request.settings};
  session.on_flaw = request.on_flaw;
  const auto arena = std::make_shared<Arena>(context);
  arena->verifies = request.verifies;
  if (session.option("mmap") == "private") arena->mapping = Mapping::copy_on_write;
  if (session.option("mmap") == "shared") arena->mapping = Mapping::shared;

  auto checkpoint = std::make_unique<Checkpoint>(arena);
  checkpoint->name = request.origin.label();
  checkpoint->recipe = recipe_of(request);
  checkpoint->follows_links = session.option("follow-links") == "true";
  within([&] { return "cannot open " + request.origin.label(); },
         [&] {
           const auto [is_recipe, root] = load(*checkpoint, request, session);
           require_not_replaced(*arena);
           if (request.format.empty()) refuse_link_to_lone_rank(*arena);
           // The links of a recipe's models have been checked, each against its own folder.
           if (!checkpoint->follows_links && !is_recipe)
             require_links_to_weights(*checkpoint, request.origin.path, session);
           checkpoint->format_of_values = arena->parts.size() == 1 ? arena->parts.front().format : checkpoint->format;
           arena->has_tree_of_part = has_tree_of_part(*checkpoint);
           const bool was_packed = unpack_metadata(*checkpoint, session);
           check_tree(checkpoint->tree(), context->limits);
           check_ties(*checkpoint, context->limits);
           const TreeChanges changes = reconcile_tree(*checkpoint);
           if (was_packed) report(changes, session);
           if (!root.empty()) checkpoint = select_root(*checkpoint, root);
           report_withheld_values(*checkpoint, session);
         });
  // The files beside an archive are not those of the model that is packed in it.
  if (!request.companions.empty() && (request.are_companions_named || !is_packed_folder(*checkpoint))) {
    const Origin folder{.path = request.companions, .is_named = request.are_companions_named};
    keep_own_params(*checkpoint);
    arena->model_folder = companion_folder(folder, *arena, session);
  }
  if (session.option("skip-data") == "true") {
    checkpoint->blank();
    session.warn("skip-data: every tensor reads as zeros");
  }
  session.conclude(request.outer);
  return checkpoint;
}

void take_named_companions(const std::string& path, Arena& arena, Session& session) {
  arena.model_folder = companion_folder({.path = path}, arena, session);
}

std::unique_ptr<Checkpoint> open_companion_checkpoint(const Checkpoint& checkpoint, std::string_view name) {
  const Source* file = checkpoint.companion(name);
  if (file == nullptr) return nullptr;
  Session session{checkpoint.context(), FERRY_OPTION_READ, {}, Session::Mode::quiet};
  auto companion = std::make_unique<Checkpoint>(std::make_shared<Arena>(checkpoint.arena().shared_context()));
  const auto read = [file](std::uint64_t offset, Bytes buffer) { file->read(offset, buffer); };
  const Source& bytes = companion->arena().make_input<FunctionSource>(file->size(), read);
  Catalog{session, *companion, nullptr}.load({bytes, os::Path{name}.filename(), nullptr}, "");
  return companion;
}

std::vector<os::Path> files_of_checkpoint(const std::shared_ptr<Context>& context, const os::Path& path) {
  Session session{*context, FERRY_OPTION_READ, {}, Session::Mode::quiet};
  Checkpoint checkpoint{std::make_shared<Arena>(context)};
  std::vector<os::Path> files;
  try {
    load(checkpoint, {{.path = std::filesystem::absolute(path)}}, session);
  } catch (const Error&) {
    const auto promised = format_for_file(context->registry, Access::read, path.filename().native());
    const bool is_index = (checkpoint.arena().model_folder || (promised && promised->has(FERRY_IS_CONTAINER))) &&
                          std::filesystem::is_regular_file(path);
    return is_index ? shards_named_in(std::filesystem::absolute(path), context->limits.get(FERRY_LIMIT_HEADER_BYTES))
                    : files;
  }
  for (const FilePool::Member* file : checkpoint.arena().files()) files.push_back(file->path());
  return files;
}

}  // namespace ferry::core
