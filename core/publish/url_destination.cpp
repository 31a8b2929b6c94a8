#include "publish/url_destination.hpp"

#include "common/json_reader.hpp"
#include "ferry/encoding.hpp"
#include "ferry/names.hpp"
#include "ferry/url.hpp"
#include "io/waiting.hpp"
#include "load/catalog.hpp"
#include "os/signals.hpp"
#include "os/system.hpp"

namespace ferry::core {
namespace {

constexpr std::size_t most_local_files = 2;
constexpr std::chrono::milliseconds upload_poll_interval{20};

/// The stored files that a checkpoint's tensors are read from, as `stored_url_of` spells them.
std::set<std::string> urls_read_by(const Checkpoint& checkpoint) {
  std::unordered_set<const Source*> seen;
  std::vector<const Source*> waiting;
  const auto add = [&](const Source* source) {
    if (seen.insert(source).second) waiting.push_back(source);
  };
  for (const Tensor& tensor : checkpoint.tensors()) {
    for (const Chunk& chunk : tensor.chunks) add(chunk.source);
  }
  for (const Arena::Part& part : checkpoint.arena().parts) add(part.source);
  std::set<std::string> urls;
  while (!waiting.empty()) {
    const Source* source = waiting.back();
    waiting.pop_back();
    if (source == nullptr) continue;
    if (std::string url = stored_url_of(*source); !url.empty()) urls.insert(std::move(url));
    for (const Source* input : source->inputs()) add(input);
  }
  return urls;
}

std::vector<ferry_str> c_names(const auto& names) {
  std::vector<ferry_str> listed;
  listed.reserve(names.size());
  for (const std::string& name : names) listed.push_back(to_c(name));
  return listed;
}

}  // namespace

void OutgoingSink::postpone(std::function<void()> fill) {
  file_.reset();
  fill_ = std::move(fill);
}

void OutgoingSink::restore() const {
  if (!fill_) return;
  std::exchange(fill_, nullptr)();
  for (const auto& [offset, bytes] : std::exchange(patches_, {})) file_.value().write_at(offset, bytes);
}

void OutgoingSink::allocate(std::uint64_t size) {
  size_ = std::max(size_, size);
  if (fill_) return;
  if (!file_) file_.emplace(os::File::temporary(os::temporary_folder()));
  file_->allocate(size_);
}

void OutgoingSink::write(std::uint64_t offset, ConstBytes bytes) {
  if (!fill_) return file_.value().write_at(offset, bytes);
  patches_.emplace_back(offset, std::vector<std::byte>{bytes.begin(), bytes.end()});
}

void OutgoingSink::read(std::uint64_t offset, Bytes buffer) const {
  restore();
  file_.value().read_at(offset, buffer);
}

UrlDestination::UrlDestination(const std::string& folder_url, std::string file_name, bool force,
                               const Checkpoint& source, Session& session)
    : folder_url_(folder_url),
      file_name_(std::move(file_name)),
      force_(force),
      source_(source),
      session_(session),
      store_(open_store_destination(folder_url + file_name_, source.arena().shared_context(), session)) {}

Sink& UrlDestination::create(const std::string& name) {
  require_plain_name(name, file_name_.empty());
  if (sink_named_.contains(name)) throw Error(Errc::plugin, "two output files are called " + quote(name));
  return *(sink_named_[name] = &sinks_.emplace_back(name));
}

void UrlDestination::supersede(const std::string& name) {
  require_plain_name(name, file_name_.empty());
  superseded_.push_back(name);
}

/// Every string in an index. One that cannot be parsed names no file, and so none is removed on its word.
std::set<std::string> UrlDestination::names_in_index(const std::string& name) const {
  Arena arena{source_.arena().shared_context()};
  const Source* index = folder()->open(arena, name);
  const Limits& limits = source_.context().limits;
  if (index == nullptr || index->size() > limits.get(FERRY_LIMIT_HEADER_BYTES)) return {};
  std::string text(index->size(), '\0');
  index->read(0, std::as_writable_bytes(std::span{text}));
  Value root;
  ferry_error_release(guard([&] { root = read_json(decode_text(std::move(text)), limits.get(FERRY_LIMIT_OBJECTS)); }));
  std::set<std::string> names;
  for (std::vector<const Value*> waiting{&root}; !waiting.empty();) {
    const Value& value = *waiting.back();
    waiting.pop_back();
    names.insert(value.text);
    for (const Value& item : value.items) waiting.push_back(&item);
  }
  return names;
}

// The rules are those of a folder on disk, which docs/reference/destinations.md gives under "What is replaced".
void UrlDestination::find_old_files() {
  std::vector<std::string> names = superseded_;
  for (const OutgoingSink& file : sinks_) names.push_back(file.name());
  const auto depth_of = [](std::string_view name) { return unsigned(std::count(name.begin(), name.end(), '/')); };
  unsigned depth = 0;
  for (const std::string& name : names) depth = std::max(depth, depth_of(name));
  present_ = folder()->files(depth);
  const auto is_present = [this](const std::string& name) {
    return std::binary_search(present_.begin(), present_.end(), name);
  };
  for (const std::string& name : names) {
    if (is_present(name)) old_files_.insert(name);
  }

  std::set<std::string> shards;
  for (const std::string& name : superseded_) {
    if (name.find('*') != std::string::npos) {
      for (const std::string& other : present_) {
        if (depth_of(other) == depth_of(name) && matches_glob(other, name)) old_files_.insert(other);
      }
    } else if (is_present(name) && name.ends_with(".json")) {
      for (const std::string& listed : names_in_index(name)) {
        if (listed.starts_with(name.substr(0, name.find('.'))) && depth_of(listed) == 0 && is_present(listed) &&
            !listed.ends_with(".json"))
          shards.insert(listed);
      }
    }
  }
  for (const std::string& other : present_) {
    if (shards.empty() || old_files_.contains(other) || depth_of(other) > 0 || !matches_glob(other, "*.index*.json"))
      continue;
    for (const std::string& listed : names_in_index(other)) shards.erase(listed);
  }
  old_files_.merge(shards);
}

void UrlDestination::refuse_replacing_source() const {
  if (old_files_.empty()) return;
  const std::set<std::string> read = urls_read_by(source_);
  for (const std::string& name : old_files_) {
    if (!read.contains(concat(view(store_.table.canonical_url), name))) continue;
    throw Error(Errc::invalid_argument, quote(without_secrets(folder_url_) + name) + " is the source, or part of it",
                "choose another destination");
  }
}

void UrlDestination::require_local_room() const {
  std::uint64_t needed = 0;
  std::uint64_t previous = 0;
  for (const OutgoingSink& file : sinks_)
    needed = std::max(needed, std::exchange(previous, file.planned_size) + file.planned_size);
  const auto room = os::free_space(scratch_folder());
  if (!room || needed <= *room) return;
  throw Error(Errc::no_space,
              concat(quote(scratch_folder().native()), " is too full: the files need ", needed,
                     " bytes there on their way, and ", *room, " are free"),
              "set TMPDIR to a folder on a larger disk, or write smaller files with --max-shard-size");
}

void UrlDestination::check(std::uint64_t size, const std::set<std::string>& /*files_with_tensors*/) {
  find_old_files();
  refuse_replacing_source();
  std::vector<ferry_str> names;
  std::vector<std::uint64_t> sizes;
  for (const OutgoingSink& file : sinks_) {
    names.push_back(to_c(file.name()));
    sizes.push_back(file.planned_size);
  }
  const std::vector<ferry_str> old = c_names(old_files_);
  const std::vector<ferry_str> rivals = c_names(superseded_);
  const ferry_store_change change{sizeof change, force_ ? 1U : 0U, names.size(),  names.data(), sizes.data(),
                                  old.size(),    old.data(),       rivals.size(), rivals.data()};
  // The store goes first, since it may know that the old files are only what an interrupted save has left.
  ferry::check(store_.table.prepare(store_.table.self, &change));
  if (!old_files_.empty() && !force_)
    lost_files().refuse(without_secrets(folder_url_) + *old_files_.rbegin(), file_name_);
  if (size > 0) require_local_room();
}

LostFiles UrlDestination::lost_files() const {
  LostFiles lost;
  for (const std::string& name : old_files_)
    (sink_named_.contains(name) ? lost.replaced : lost.removed).push_back(name);
  return lost;
}

void UrlDestination::upload(const OutgoingSink& file) {
  struct Sending {
    const OutgoingSink& file;
    std::atomic<std::uint64_t>& unreported_bytes;
  } sending{file, unreported_bytes_};
  const auto read = [](void* user, std::uint64_t offset, void* buffer, std::size_t size) {
    return guard([&] { static_cast<Sending*>(user)->file.read(offset, {static_cast<std::byte*>(buffer), size}); });
  };
  const auto report_sent = [](void* user, std::uint64_t bytes) {
    static_cast<Sending*>(user)->unreported_bytes += bytes;
  };
  const ferry_store_upload described{sizeof described, to_c(file.name()), file.size(), &sending, read, report_sent};
  ferry::check(store_.table.upload(store_.table.self, &described));
}

void UrlDestination::make_room(Workers& workers) {
  const auto takes_room = [](const OutgoingSink& file) { return file.is_on_disk(); };
  if (std::size_t(std::count_if(sinks_.begin(), sinks_.end(), takes_room)) >= most_local_files)
    wait_for_upload(workers);
}

void UrlDestination::start_upload(OutgoingSink& file, Workers& workers) {
  file.restore();
  wait_for_upload(workers);
  uploading_ = &file;
  const os::BlockedSignals blocked;
  upload_ = std::async(std::launch::async, [this, &file] {
    const WhileWaiting stoppable{[this] {
      if (is_stopping_) throw Error(Errc::cancelled, "cancelled");
    }};
    upload(file);
  });
}

void UrlDestination::wait_for_upload(Workers& workers) {
  if (!upload_.valid()) return;
  while (upload_.wait_for(upload_poll_interval) != std::future_status::ready)
    workers.advance(unreported_bytes_.exchange(0));
  upload_.get();
  uploading_->is_sent = true;
  uploading_->drop();
  workers.advance(unreported_bytes_.exchange(0));
}

void UrlDestination::flush() {
  for (OutgoingSink& file : sinks_) {
    if (std::exchange(file.is_sent, true)) continue;
    upload(file);
    file.drop();
  }
}

void UrlDestination::publish(std::uint64_t /*size*/) {
  ferry::check(store_.table.publish(store_.table.self));
  if (const std::string losses = lost_files().describe("replaced", "removed", file_name_); !losses.empty())
    session_.note(losses);
  if (file_name_.empty() && present_.size() > old_files_.size()) warn_if_shadowed();
  if (const std::string index = concat(file_name_, models::index_suffix);
      sink_named_.contains(file_name_) && !old_files_.contains(index) &&
      std::binary_search(present_.begin(), present_.end(), index))
    warn_of_rival_index(index, session_);
}

void UrlDestination::warn_if_shadowed() const {
  Settings settings;
  // The folder is to be read as it was written, with the same account and patience.
  for (const ferry_option& option : store_.extension->options) {
    const auto value = session_.option(option.name);
    if (value && (option.direction & FERRY_OPTION_READ) != 0) settings[option.name] = *value;
  }
  std::set<std::string> read;
  ferry_error_release(guard([&] {
    Session reading{source_.context(), FERRY_OPTION_READ, settings, Session::Mode::quiet};
    Checkpoint opened{std::make_shared<Arena>(source_.arena().shared_context())};
    const auto input = Origin{.path = folder_url_}.open(opened.arena(), reading);
    Catalog{reading, opened, input->folder()}.load(*input, "");
    read = urls_read_by(opened);
  }));
  const auto is_read = [&](const OutgoingSink& file) {
    return read.contains(concat(view(store_.table.canonical_url), file.name()));
  };
  if (!read.empty() && std::none_of(sinks_.begin(), sinks_.end(), is_read))
    warn_of_shadowing(os::Path{*read.begin()}.filename(), session_);
}

}  // namespace ferry::core
