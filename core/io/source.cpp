#include "io/source.hpp"

namespace ferry::core {

void Source::require(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  if (offset <= size_ && count <= size_ - offset) return;
  throw Error(Errc::truncated,
              concat("truncated: ", what, " needs ", count, " bytes at offset ", offset, ", but it ends at ", size_));
}

std::string Source::file_name() const {
  const std::vector<const Source*> from = inputs();
  return from.empty() ? "" : from.front()->file_name();
}

Checksum::Checksum(std::string_view algorithm, std::string_view expected, std::string_view label)
    : texts_(std::make_unique<char[]>(algorithm.size() + expected.size() + label.size() + 1)),
      algorithm_bytes_(std::uint32_t(algorithm.size())),
      expected_bytes_(std::uint32_t(expected.size())) {
  char* next = texts_.get();
  for (const std::string_view text : {algorithm, expected, label}) next = std::copy(text.begin(), text.end(), next);
}

Window::Window(const Source& parent, std::uint64_t offset, std::uint64_t size, std::optional<Checksum> checksum)
    : Source(parent.arena(), size), parent_(parent), offset_(offset), checksum_(std::move(checksum)) {
  parent.require(offset, size, checksum_ && !checksum_->label().empty() ? checksum_->label() : "the data");
}

Address resolve(const Source& source, std::uint64_t offset) {
  Address address{&source, offset};
  while (const Window* window = address.source->as_window()) {
    address = {&window->parent(), address.offset + window->offset()};
  }
  return address;
}

}  // namespace ferry::core
