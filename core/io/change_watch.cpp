#include "io/change_watch.hpp"

#include "ferry/error.hpp"
#include "kernels/crc32.hpp"

namespace ferry::core {
namespace {

constexpr std::uint64_t sample_bytes = 4 << 10;

}  // namespace

void fail_as_changed(const std::string& label) {
  throw Error(Errc::io, label + " changed while it was in use",
              "wait until whatever is writing it has finished, and open it again");
}

ChangeWatch::ChangeWatch(const os::File& file, const os::Status& status, std::string label)
    : label_(std::move(label)), stretch_bytes_(status.size / stretch_count + 1), expected_(status) {
  // Two versions of a model often have the same header, and until a tensor is read there would be no other sample.
  std::vector<std::byte> tail(std::min(status.size, sample_bytes));
  if (tail.empty()) return;
  file.read_at(status.size - tail.size(), tail);
  samples_.push_back({status.size - tail.size(), std::uint32_t(tail.size()), crc32_of(tail)});
}

void ChangeWatch::sample_if_first_in_stretch(std::uint64_t offset, ConstBytes bytes) {
  std::atomic<bool>& is_sampled = is_sampled_.at(offset / stretch_bytes_);
  if (is_sampled || is_sampled.exchange(true)) return;
  const ConstBytes start = bytes.first(std::min<std::uint64_t>(bytes.size(), sample_bytes));
  const std::lock_guard lock{mutex_.get()};
  samples_.push_back({offset, std::uint32_t(start.size()), crc32_of(start)});
}

bool ChangeWatch::samples_hold(const os::File& file) const {
  std::vector<std::byte> room(sample_bytes);
  return std::all_of(samples_.begin(), samples_.end(), [&](const Sample& sample) {
    const Bytes bytes = Bytes{room}.first(sample.size);
    file.read_at(sample.offset, bytes);
    return crc32_of(bytes) == sample.crc32;
  });
}

void ChangeWatch::require_unchanged(const os::File& file) {
  const os::Status now = file.status();
  const std::lock_guard lock{mutex_.get()};
  has_changed_ = has_changed_ || now != expected_ || (now.changed_ns != expected_.changed_ns && !samples_hold(file));
  if (has_changed_) fail_as_changed(label_);
  expected_ = now;
}

void ChangeWatch::accept_append(const os::File& file) {
  const std::lock_guard lock{mutex_.get()};
  expected_ = file.status();
}

void DeferredChecks::settle() {
  for (const auto& [watch, file] : std::exchange(owed_, {})) watch->require_unchanged(*file);
}

}  // namespace ferry::core
