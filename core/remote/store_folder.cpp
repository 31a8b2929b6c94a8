#include "remote/store_folder.hpp"

#include "ferry/process.hpp"
#include "ferry/spelling.hpp"
#include "ferry/store.h"
#include "ferry/url.hpp"
#include "io/arena.hpp"
#include "io/waiting.hpp"
#include "remote/fetcher.hpp"

namespace ferry::core {
namespace {

constexpr unsigned default_requests = 8;
constexpr unsigned most_requests = 256;
// In a file's version, what follows this is the version that an earlier release of the store gave the same content.
constexpr std::string_view former_version_mark = "\nformerly ";

struct StoredFile {
  DistantFile& bytes() const { return bytes_of_process.get(size, std::cref(fetch)); }

  std::uint64_t size = 0;
  decltype(DistantFile::fetch) fetch;
  std::string name;
  std::string version;
  PerProcess<DistantFile> bytes_of_process;  // Its blocks are those of this process's fetcher.
};

class StoreFolder final : public Folder, public std::enable_shared_from_this<StoreFolder> {
 public:
  StoreFolder(std::string_view url, std::shared_ptr<Context> context, const Extension& extension, Session& session)
      : context_(std::move(context)), shown_url_(without_secrets(url)) {
    const auto warn = [](void* user, ferry_str text) {
      static_cast<StoreFolder*>(user)->context_->notice(FERRY_NOTICE_WARNING, view(text));
    };
    const auto should_stop = [](void* user) { return static_cast<StoreFolder*>(user)->should_stop() ? 1 : 0; };
    const ferry_store_call call{sizeof call, context_->host(), &session, to_c(url), this, warn, should_stop};
    const auto store = extension.bind<ferry_store>();
    check(store.open(store.self, &call, &stored_));
    owner_ = owning(stored_.self, stored_.release);
    if (stored_.open == nullptr) throw Error(Errc::plugin, "the store gave a folder that cannot open files");
    name_ = view(stored_.name);
  }
  StoreFolder(const StoreFolder&) = delete;
  StoreFolder& operator=(const StoreFolder&) = delete;
  ~StoreFolder() override { is_closing_ = true; }

  std::string_view named_file() const { return view(stored_.file_name); }
  const std::string& shown_url() const { return shown_url_; }
  Fetcher& fetcher() const {
    return fetcher_.get(stored_.most_reads == 0 ? default_requests : std::min(stored_.most_reads, most_requests),
                        context_->budget.memory_bytes);
  }

  const std::string& name() const override { return name_; }
  std::vector<std::string> files(unsigned depth) const override;
  const Source* open(Arena& arena, std::string_view file_name) const override;

 private:
  bool should_stop() const noexcept {
    ferry_error* cancellation = guard(WhileWaiting::poll);
    ferry_error_release(cancellation);
    return cancellation != nullptr || is_closing_;
  }

  std::vector<std::string> list(unsigned depth) const;
  std::unique_ptr<StoredFile> open_anew(std::string_view file_name) const;

  // Each member is used by those that follow it.
  std::shared_ptr<Context> context_;
  std::string shown_url_;
  std::atomic<bool> is_closing_ = false;
  ferry_stored_folder stored_ = sized<ferry_stored_folder>();
  std::shared_ptr<void> owner_;
  std::string name_;
  PerProcess<std::mutex> mutex_;
  mutable std::map<unsigned, std::vector<std::string>> listed_;                    // By depth.
  mutable std::map<std::string, std::unique_ptr<StoredFile>, std::less<>> files_;  // Null for one that is missing.
  PerProcess<Fetcher> fetcher_;
};

class StoredSource final : public Source {
 public:
  StoredSource(Arena& arena, std::shared_ptr<const StoreFolder> folder, StoredFile& file)
      : Source(arena, file.size), folder_(std::move(folder)), file_(file) {}

  void expect(std::uint64_t offset, std::uint64_t count) const override {
    if (offset < size()) folder_->fetcher().expect(file_.bytes(), offset, std::min(count, size() - offset));
  }
  std::string file_name() const override { return os::Path{file_.name}.filename(); }
  std::string version() const override {
    return with_place(std::string_view{file_.version}.substr(0, file_.version.find(former_version_mark)));
  }
  std::string former_version() const override {
    const std::size_t mark = file_.version.find(former_version_mark);
    return mark == std::string::npos ? version() : with_place(file_.version.substr(mark + former_version_mark.size()));
  }

 private:
  // A store's version only tells apart the contents of one URL.
  std::string with_place(std::string_view version) const {
    return version.empty() ? "" : concat(folder_->shown_url(), ' ', file_.name, ' ', size(), ' ', version);
  }

  void read_within_bounds(std::uint64_t offset, Bytes buffer) const override {
    folder_->fetcher().read(file_.bytes(), offset, buffer);
  }

  std::shared_ptr<const StoreFolder> folder_;
  StoredFile& file_;
};

std::vector<std::string> StoreFolder::files(unsigned depth) const {
  const std::lock_guard lock{mutex_.get()};
  if (const auto known = listed_.find(depth); known != listed_.end()) return known->second;
  try {
    std::vector<std::string> names = list(depth);
    return listed_[depth] = std::move(names);
  } catch (const Error& error) {
    // A file that was named can do without its neighbours.
    if (error.code() != Errc::unsupported || named_file().empty()) throw;
    if (listed_.empty()) {
      context_->notice(FERRY_NOTICE_WARNING,
                       concat(error.message(), ", so files beside ", quote(named_file()), " may be left out"));
    }
    return listed_[depth];
  }
}

std::vector<std::string> StoreFolder::list(unsigned depth) const {
  if (stored_.list == nullptr) throw Error(Errc::unsupported, "this store does not list folders");
  std::vector<std::string> names;
  const auto add = [](void* user, ferry_str name) { static_cast<decltype(names)*>(user)->emplace_back(view(name)); };
  check(stored_.list(stored_.self, depth, add, &names));
  for (const std::string& name : names) {
    if (!stays_inside(name))
      throw Error(Errc::denied, concat("the folder lists ", quote(name), ", which lies outside it"));
  }
  std::erase_if(names, [depth](const std::string& name) {
    const std::string folders = '/' + name.substr(0, name.rfind('/') + 1);
    return split(folders, '/').size() > depth || folders.find("/.") != std::string::npos;
  });
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

const Source* StoreFolder::open(Arena& arena, std::string_view file_name) const {
  const std::string normal = os::Path{file_name}.lexically_normal();
  const std::lock_guard lock{mutex_.get()};
  auto known = files_.find(normal);
  if (known == files_.end()) known = files_.emplace(normal, open_anew(normal)).first;
  return known->second ? &arena.make_input<StoredSource>(shared_from_this(), *known->second) : nullptr;
}

std::unique_ptr<StoredFile> StoreFolder::open_anew(std::string_view file_name) const {
  auto opened = sized<ferry_stored_file>();
  int found = 0;
  check(stored_.open(stored_.self, to_c(file_name), &opened, &found));
  if (found == 0) return nullptr;
  const auto fetch = [self = owning(opened.self, opened.release), read = opened.read](std::uint64_t offset,
                                                                                      Bytes buffer) {
    check(read(self.get(), offset, buffer.data(), buffer.size()));
  };
  if (opened.read == nullptr) throw Error(Errc::plugin, "the store gave a file that cannot be read");
  auto file = std::make_unique<StoredFile>();
  file->size = opened.size;
  file->fetch = fetch;
  file->name = file_name;
  file->version = view(opened.version);
  return file;
}

const Extension& store_for(const std::string& scheme, const Registry& registry) {
  if (const Extension* store = registry.find(ExtensionKind::store, scheme)) return *store;
  std::vector<std::string> schemes;
  for (const Extension* store : registry.of_kind(ExtensionKind::store)) schemes.push_back(store->name);
  throw Error(Errc::unsupported, "no plugin serves the scheme " + quote(scheme), choice_hint(scheme, schemes));
}

}  // namespace

StoredPlace open_url(std::string_view url, const std::shared_ptr<Context>& context, Session& session) {
  const std::string scheme = scheme_of(url);
  const Extension& store = store_for(scheme, context->registry);
  session.involve(store);
  const auto folder = std::make_shared<StoreFolder>(url, context, store, session);
  const std::string_view name = folder->named_file();
  if (!name.empty() && !stays_inside(name)) throw Error(Errc::invalid_argument, quote(name) + " is not a file's name");
  return {folder, std::string{name}};
}

}  // namespace ferry::core
