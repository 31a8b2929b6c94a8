#include "publish/shared_files.hpp"

namespace ferry::core {

Sink& SharedFiles::create(const std::string& name) {
  if (!stays_inside(name)) throw Error(Errc::invalid_argument, quote(name) + " is not a plain file name");
  return sinks_.emplace_back([this, name] {
    const std::lock_guard lock{mutex_};
    if (!opened_.contains(name)) {
      try {
        opened_.emplace(name, &pool_.update(folder_ / name, {}));
      } catch (Error& error) {
        if (error.code() == Errc::not_found)
          throw Error(error.code(), error.message(),
                      "every rank must see the destination at the same path, and the save must still be under way");
        throw;
      }
    }
    return opened_.at(name)->open();
  });
}

void SharedFiles::hand_over(bool sync) {
  for (const auto& [name, file] : opened_) {
    if (sync) file->open()->sync();
    file->close();
  }
}

void SharedFiles::publish(std::uint64_t /*size*/) {
  throw Error(Errc::internal, "only the process that staged the files can publish them");
}

}  // namespace ferry::core
