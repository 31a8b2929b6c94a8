#include "writer/early_shards.hpp"

#include "os/system.hpp"
#include "save/saving.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t least_bytes_between_tries = 16 << 20;
// Each try lays out every tensor so far, which must stay cheap beside the copying.
constexpr std::uint64_t bytes_per_tensor_between_tries = 64 << 10;

class Nowhere final : public Destination {
 public:
  Sink& create(const std::string& /*name*/) override { return unused_; }
  void publish(std::uint64_t /*size*/) override {}

 private:
  MemorySink unused_{{}};
};

}  // namespace

/// Removed with the last slot in it, unless it has become an output.
struct EarlyShards::File {
  explicit File(os::Path first_path) : path(std::move(first_path)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    std::error_code ignored;
    if (!is_output) std::filesystem::remove(path, ignored);
  }

  os::Path path;
  bool is_output = false;
  // Open only during a read, since there may be thousands.
  FileSink reader{[this] { return std::make_shared<os::File>(path, os::File::Mode::read); }};
};

bool EarlyShards::is_due(const Spool& spool, std::size_t tensor_count, std::uint64_t max_shard_bytes) {
  const std::uint64_t least =
      max_shard_bytes == 0 ? least_bytes_between_tries : std::min(max_shard_bytes, least_bytes_between_tries);
  const std::uint64_t step = std::max({least, tensor_count * bytes_per_tensor_between_tries, spool.waiting() / 8});
  if (spool.size() - bytes_at_last_try_ < step) return false;
  bytes_at_last_try_ = spool.size();
  return true;
}

// A cast cannot be undone, and tensors yet to come may show that this one is to keep its precision.
std::optional<EarlyShards::Contents> EarlyShards::contents_of(Output& output) const {
  if (!output.holds_tensors() || output.has_encodings()) return std::nullopt;
  Contents contents{output.planned_size(), {}};
  for (const Segment& segment : output.target().segments) {
    if (segment.tensor == nullptr || segment.size == 0) continue;
    Slot* slot = slots_.copied_by(segment);
    if (slot == nullptr || !slot->is_appended || segment.tensor->is_cast()) return std::nullopt;
    contents.second.emplace_back(slot, segment.offset, segment.sum != nullptr);
  }
  return contents;
}

std::uint64_t EarlyShards::make(const Checkpoint& so_far, const SaveRequest& request, const Staging& staging) {
  Workers workers{so_far.context().budget};
  std::optional<Saving> trial;
  try {
    const auto nowhere = [] { return std::make_unique<Nowhere>(); };
    trial.emplace(so_far, request, workers, Saving::Overrides{.destination = nowhere, .mode = Session::Mode::quiet});
  } catch (const Error&) {
    // It may be for want of later tensors. If not, the last layout says so.
    return 0;
  }
  std::vector<Output*> full;
  for (Output& output : trial->outputs()) {
    if (output.holds_tensors()) full.push_back(&output);
  }
  if (!full.empty()) full.pop_back();

  std::uint64_t moved = 0;
  for (Output* output : full) {
    const std::optional<Contents> contents = contents_of(*output);
    const auto waits = [](const auto& held) { return !std::get<Slot*>(held)->is_in_early_shard; };
    // Under some planners a file goes on growing, and must not be made again each time.
    if (contents && !contents->second.empty() && std::all_of(contents->second.begin(), contents->second.end(), waits))
      moved += write(*output, *contents, staging.files().parent_path() / concat("shard-", shards_.size()), workers);
  }
  return moved;
}

std::uint64_t EarlyShards::write(Output& output, const Contents& contents, const os::Path& path, Workers& workers) {
  const auto file = std::make_shared<File>(path);
  auto opened = std::make_shared<os::File>(path, os::File::Mode::create);
  FileSink sink{[&opened] { return opened; }};
  sink.allocate(contents.first);
  const Target target{&sink, output.target().segments};
  execute({&target, 1}, workers);
  opened->close();

  Shard& shard = shards_[contents];
  shard.file = file;
  for (const Segment& segment : target.segments) {
    if (segment.sum != nullptr && segment.size > 0) shard.sums.push_back(segment.sum->value());
  }
  std::uint64_t moved = 0;
  for (const auto& [slot, offset, has_sum] : contents.second) {
    if (std::exchange(slot->is_in_early_shard, true)) continue;
    moved += slot->tensor->byte_size();
    slot->spooled = {{file, &file->reader}, offset};
  }
  return moved;
}

void EarlyShards::hand_over(std::deque<Output>& outputs, const Staging& staging) {
  for (Output& output : outputs) {
    const std::optional<Contents> contents = shards_.empty() ? std::nullopt : contents_of(output);
    const auto found = contents ? shards_.extract(*contents) : decltype(shards_)::node_type{};
    const std::shared_ptr<File> file = found ? found.mapped().file.lock() : nullptr;
    if (!file) continue;
    const os::Path place = staging.make_room_for(output.name());
    os::rename(std::exchange(file->path, place), place);
    file->is_output = true;
    auto sum = found.mapped().sums.begin();
    for (Segment& segment : output.target().segments) {
      if (segment.tensor == nullptr || segment.size == 0) continue;
      segment.is_written = true;
      if (segment.sum != nullptr) segment.sum->merge(*sum++);
    }
  }
}

}  // namespace ferry::core
