#include "pieces/lost_files.hpp"

namespace ferry::pieces {
namespace {

constexpr std::uint64_t most_lost = 1024;

}  // namespace

bool LostFiles::attempt(const std::function<void()>& open) {
  try {
    open();
    return true;
  } catch (const Error& error) {
    const Errc code = error.code();
    if (code != Errc::not_found && code != Errc::truncated && code != Errc::malformed) throw;
    add(error);
    return false;
  }
}

bool LostFiles::attempt(std::string_view name, Catalog& catalog, const std::function<void(const Source&)>& read) {
  return attempt([&] {
    const Source file = catalog.open_file(name);
    within([name] { return "in " + quote(name); }, [&] { read(file); });
  });
}

void LostFiles::add(const Error& cause) {
  if (!first_) first_ = cause;
  if (++count_ > most_lost) throw Error{*first_};
}

void LostFiles::report(Catalog& catalog) const {
  if (!first_) return;
  std::string message = first_->message();
  try {
    catalog.check_coverage();
  } catch (const Error& hole) {
    message += "; " + hole.message();
  }
  throw Error(first_->code(), message, "copy every rank's files, whole and from one save, into one folder");
}

}  // namespace ferry::pieces
