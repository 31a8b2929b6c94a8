#include "harness.hpp"

#include <set>

namespace ferry::fuzz {
namespace {

template <class Iterator>
std::set<fs::path> sorted(const fs::path& folder) {
  return {Iterator{folder}, Iterator{}};
}

/// `twin`, which is as long as `intact`, with the damage that made `damaged` of that.
std::string damaged_alike(std::string_view twin, std::string_view intact, std::string_view damaged) {
  std::string result{damaged};
  for (std::size_t at = 0; at < damaged.size(); ++at) {
    // A byte may have kept its distance from the start, or from the end.
    for (const std::size_t origin : {at, at + intact.size() - damaged.size()}) {
      if (origin >= intact.size() || intact[origin] != damaged[at]) continue;
      result[at] = twin[origin];
      break;
    }
  }
  return result;
}

}  // namespace

Harness::Harness(const Target& target, const fs::path& scratch, const fs::path& more_samples)
    : exerciser_(scratch / "output") {
  const fs::path samples = scratch / "samples";
  write_samples(exerciser_.context(), samples);
  for (const std::string& sample : target.samples) {
    const std::vector<std::string_view> parts = split(sample, '+');
    for (const std::string_view part : parts) add_slots(samples / parts.front(), samples / part, target);
  }
  if (fs::exists(more_samples)) {
    fs::copy(more_samples, scratch / "more", fs::copy_options::recursive);
    for (const fs::path& sample : sorted<fs::directory_iterator>(scratch / "more")) add_slots(sample, sample, target);
  }
  if (slots_.size() > 256) throw std::runtime_error{"one byte cannot pick among the documents of so many samples"};
}

void Harness::add_slots(const fs::path& sample, const fs::path& part, const Target& target) {
  for (const fs::path& file :
       fs::is_directory(part) ? sorted<fs::recursive_directory_iterator>(part) : std::set{part}) {
    if (fs::is_directory(file)) continue;
    const std::string bytes = contents_of(file);
    for (Document& document : documents_in(file, bytes)) {
      const auto fits = [&document](const std::string& ending) { return document.label.ends_with(ending); };
      if (std::any_of(target.endings.begin(), target.endings.end(), fits))
        slots_.push_back({sample, file, bytes, std::move(document)});
    }
  }
}

std::vector<std::string> Harness::seeds() const {
  std::vector<std::string> all;
  all.reserve(slots_.size());
  for (const Slot& slot : slots_) all.push_back(char(all.size()) + slot.document.bytes);
  return all;
}

bool Harness::accepts(std::string_view input) {
  const Slot& slot = slot_of(input);
  const std::string_view intact = slot.document.bytes;
  const std::string_view damaged = input.substr(1);
  std::minstd_rand chance{std::uint32_t(std::hash<std::string_view>{}(input))};

  // Ranks that disagree are refused early, so half the time their like documents are all damaged alike.
  const bool damages_twins = chance() % 2 == 0;
  std::vector<const Slot*> changed{&slot};
  write_file(slot.file, slot.document.file_with(damaged));
  for (const Slot& other : slots_) {
    const Document& twin = other.document;
    if (damages_twins && twin.bytes.size() == intact.size() && other.sample == slot.sample && other.file != slot.file) {
      write_file(other.file, twin.file_with(damaged_alike(twin.bytes, intact, damaged)));
      changed.push_back(&other);
    }
  }

  const bool is_accepted = exerciser_.accepts(slot.sample, chance);
  for (const Slot* one : changed) write_file(one->file, one->intact_file);
  return is_accepted;
}

}  // namespace ferry::fuzz
