#include "save/output.hpp"

#include "io/plain_sources.hpp"

namespace ferry::core {

void Output::require_sealed(bool sealed, const char* action) const {
  if (is_sealed_ != sealed)
    throw Error(Errc::plugin, concat("a writer can ", action, " only in ", sealed ? "finish" : "lay_out"));
}

void Output::require_inside(std::uint64_t offset, std::uint64_t size) const {
  if (offset <= size_ && size <= size_ - offset) return;
  throw Error(Errc::plugin, concat("a writer asked for ", size, " bytes at offset ", offset, " of a file of ", size_));
}

std::uint64_t Output::size() const {
  if (!encodings_.empty()) require_sealed(true, "learn the size of a file with encoded tensors");
  return size_;
}

void Output::append_bytes(const void* data, std::uint64_t size) {
  const std::uint64_t offset = std::exchange(size_, checked_add(size_, size));
  const std::string_view bytes = data == nullptr ? "" : std::string_view{static_cast<const char*>(data), size};
  if (texts_ == nullptr) return;
  if (!is_sealed_) return segments_.push_back({offset, size, nullptr, texts_->keep(bytes)});
  sink_.allocate(size_);
  sink_.write(offset, std::as_bytes(std::span{bytes}));
}

void Output::append_source(const Source& source) {
  require_sealed(false, "append a source");
  const std::uint64_t offset = std::exchange(size_, checked_add(size_, source.size()));
  if (texts_ == nullptr) return;
  Tensor& bytes = made_.emplace_front(Tensor{name_, dtype::u8, dtype::u8, {source.size()}});
  bytes.add_chunk({&source});
  segments_.push_back({offset, source.size(), &bytes});
}

std::size_t Output::append_tensor(std::size_t tensor_index, const ferry_storing& storing) {
  require_sealed(false, "append a tensor");
  const Tensor& uncut = checkpoint_.tensor(tensor_index);
  const Box box = box_of(uncut, storing.origin, storing.extent);
  std::optional<Tensor> slice;
  if (!box.extent.empty()) slice = within_tensor(uncut.name, [&] { return uncut.slice(box); });
  if (storing.checksum != nullptr) require_digest(checkpoint_.arena(), storing.checksum);
  if (storing.step_count > 0) {
    Encoding encoding{{}, storing.max_ratio};
    for (const ferry_codec_step& step : std::span{&required(storing.steps, "steps"), storing.step_count}) {
      encoding.steps.push_back(
          {&checkpoint_.context().registry.require(ExtensionKind::codec, view(step.codec)), step.parameter});
    }
    encodings_[segments_.size()] = std::move(encoding);
  }
  const std::uint64_t size = (slice ? *slice : uncut).byte_size();
  const std::uint64_t offset = std::exchange(size_, checked_add(size_, size));
  held_.push_back(&checkpoint_ == &whole_ ? &uncut : &whole_.tensor(whole_.find(uncut.name)));
  if (texts_ != nullptr) {
    Stored& stored = stored_.emplace_back();
    stored.segment = segments_.size();
    stored.algorithm = texts_->keep(view(storing.checksum));
    const Tensor& tensor = slice ? made_.emplace_front(std::move(*slice)) : uncut;
    segments_.push_back({offset, size, &tensor, {}, stored.algorithm == crc32_name ? &stored.sum : nullptr});
  }
  return held_.size() - 1;
}

std::vector<std::string_view> Output::tensor_names() const {
  std::vector<std::string_view> names;
  names.reserve(held_.size());
  for (const Tensor* tensor : held_) {
    const std::string& name = tensor->name;
    names.push_back(root.empty() ? std::string_view{name} : whole_.arena().intern(concat(root, '.', name)));
  }
  return names;
}

void Output::place(Workers& workers, const os::Path& scratch_folder) {
  if (!encodings_.empty()) {
    encode_and_place(target(), encodings_, checkpoint_.arena(), scratch_folder, workers);
    size_ = segments_.back().end();
    for (Stored& stored : stored_) stored.is_encoded = segments_[stored.segment].is_written;
  }
  sink_.allocate(size_);
}

void Output::keep(Segment& segment) {
  segment.is_written = true;
  if (segment.sum == nullptr) return;
  std::uint32_t sum = 0;
  std::memcpy(&sum, digest(crc32_name, segment.offset, segment.size).data(), sizeof sum);
  segment.sum->merge(sum);
}

void Output::seal(Workers& workers) {
  std::vector<Stored*> to_read_back;
  for (Stored& stored : stored_) {
    if (stored.algorithm == crc32_name) {
      stored.checksum = texts_->keep(stored.sum.digest());
    } else if (!stored.algorithm.empty()) {
      to_read_back.push_back(&stored);
    }
  }
  std::vector<std::string> digests(to_read_back.size());
  workers.for_each(to_read_back.size(), [&](std::size_t index) {
    const Stored& stored = *to_read_back[index];
    digests[index] = digest(stored.algorithm, segments_[stored.segment].offset, segments_[stored.segment].size);
  });
  for (std::size_t index = 0; index < digests.size(); ++index)
    to_read_back[index]->checksum = texts_->keep(digests[index]);
  is_sealed_ = true;
}

ferry_extent Output::extent(std::size_t index) const {
  require_sealed(true, "ask for an extent");
  if (index >= stored_.size())
    throw Error(Errc::plugin, concat("there is no extent ", index, " among ", stored_.size()));
  const Segment& segment = segments_[stored_[index].segment];
  return {sizeof(ferry_extent), stored_[index].is_encoded ? 1U : 0U, segment.offset, segment.size,
          to_c(stored_[index].checksum)};
}

void Output::patch(std::uint64_t offset, ConstBytes bytes) {
  require_sealed(true, "patch");
  require_inside(offset, bytes.size());
  sink_.write(offset, bytes);
}

const std::string& Output::digest_range(std::string_view algorithm, std::uint64_t offset, std::uint64_t size) {
  require_sealed(true, "digest a range");
  require_inside(offset, size);
  return last_digest_ = digest(algorithm, offset, size);
}

std::string Output::digest(std::string_view algorithm, std::uint64_t offset, std::uint64_t size) const {
  const auto read = [&](std::uint64_t at, Bytes buffer) { sink_.read(offset + at, buffer); };
  return compute_digest(algorithm, FunctionSource{checkpoint_.arena(), size, read});
}

}  // namespace ferry::core
