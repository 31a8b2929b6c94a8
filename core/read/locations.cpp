#include "read/locations.hpp"

#include <bit>

#include "io/plain_sources.hpp"
#include "read/executor.hpp"
#include "read/tensor_reader.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view host_tag = "cpu";

void verify(const Context& context, const Tensor& tensor) {
  Verifier verifier;
  verifier.touch(tensor);
  Workers workers{context.budget};
  verifier.conclude(workers);
}

std::optional<ferry_buffer> map_tensor(const Checkpoint& checkpoint, const Tensor& tensor) {
  const bool shared = checkpoint.arena().mapping == Mapping::shared;
  const bool as_stored = tensor.is_linear() && tensor.chunks[0].flags == 0;
  const Address address = as_stored ? resolve(*tensor.chunks[0].source, tensor.chunks[0].byte_offset) : Address{};
  const auto* source = dynamic_cast<const FileSource*>(address.source);
  const bool aligned = !std::has_single_bit(tensor.dtype.block_bytes) || address.offset % tensor.dtype.block_bytes == 0;
  if (source == nullptr || !aligned) {
    // A copy is as good as a private mapping, but writes to it would not reach the file.
    if (!shared) return std::nullopt;
    throw Error(Errc::unsupported,
                concat("tensor ", quote(tensor.name),
                       " cannot be mapped shared: it does not lie in a file dense, aligned and as it is"),
                "open it with mmap=private");
  }
  verify(checkpoint.context(), tensor);
  const os::File file{source->file().path(), shared ? os::File::Mode::update : os::File::Mode::read};
  if (const os::Status now = file.status(); !now.same_file(source->file().status()) || now.size < source->size()) {
    throw Error(Errc::io, quote(source->file().path().native()) + " was replaced or truncated after it was opened");
  }
  auto mapped = file.map(address.offset, tensor.byte_size(), shared ? os::Sharing::shared : os::Sharing::copy_on_write);
  return make_buffer(mapped.get(), tensor.byte_size(), mapped);
}

/// Asks each location in turn until `ask` returns true. One that cannot be loaded is skipped with a warning.
template <class Ask>
bool ask_locations(const Context& context, const Ask& ask) {
  for (const Extension* extension : context.registry.of_kind(ExtensionKind::location)) {
    std::optional<Bound<ferry_location>> location;
    try {
      location = extension->bind<ferry_location>();
    } catch (const Error& error) {
      context.notice(FERRY_NOTICE_WARNING, error.message() + "; skipped");
    }
    if (location && ask(*location)) return true;
  }
  return false;
}

void require_readable(const Checkpoint& checkpoint, const Tensor& tensor) {
  require_data(tensor);
  checkpoint.context().limits.check_expansion(tensor.byte_size(), checkpoint.arena().input_bytes());
}

}  // namespace

ferry_buffer make_buffer(void* data, std::uint64_t size, std::shared_ptr<void> owner) {
  using Owner = std::shared_ptr<void>;
  return {sizeof(ferry_buffer), data, size, new Owner{std::move(owner)},
          [](void* self) { delete static_cast<Owner*>(self); }};
}

void read_tensor(const Checkpoint& checkpoint, const Tensor& tensor, Bytes out) {
  require_readable(checkpoint, tensor);
  if (out.size() != tensor.byte_size()) {
    throw Error(Errc::invalid_argument, concat("tensor ", quote(tensor.name), " has ", tensor.byte_size(),
                                               " bytes, but the buffer ", out.size()));
  }
  MemorySink sink{[out](std::uint64_t /*size*/) { return out.data(); }};
  sink.allocate(out.size());
  Segment segment{0, out.size(), &tensor};
  const Target target{&sink, {&segment, 1}};
  Workers workers{checkpoint.context().budget};
  execute({&target, 1}, workers);
}

ferry_buffer load_tensor(const Checkpoint& checkpoint, const Tensor& tensor) {
  const Context& context = checkpoint.context();
  const std::string_view tag = tensor.location.empty() ? host_tag : tensor.location;
  if (tensor.has_data) require_readable(checkpoint, tensor);
  if (tag == host_tag && checkpoint.arena().mapping != Mapping::off && !tensor.chunks.empty()) {
    if (const auto mapped = map_tensor(checkpoint, tensor)) return *mapped;
  }

  const auto read = [&](std::uint64_t offset, Bytes out) {
    if (out.size() == tensor.byte_size()) return read_tensor(checkpoint, tensor, out);
    require_data(tensor);
    verify(context, tensor);
    TensorReader{context.budget.block_bytes}.read(tensor, offset, out);
  };
  const FunctionSource bytes{checkpoint.arena(), tensor.byte_size(), read};
  auto buffer = sized<ferry_buffer>();
  const bool restored = ask_locations(context, [&](const Bound<ferry_location>& location) {
    int answered = 0;
    check(location.restore(location.self, context.host(), to_c(tag), &bytes, &buffer, &answered));
    return answered != 0;
  });
  if (!restored) {
    throw Error(
        Errc::unsupported,
        concat("tensor ", quote(tensor.name), " was saved from ", quote(tag), ", which no location plugin restores"),
        "map its location to 'cpu'");
  }
  using Kept = std::pair<std::shared_ptr<Context>, std::shared_ptr<void>>;
  return make_buffer(buffer.data, buffer.size,
                     std::make_shared<Kept>(checkpoint.arena().shared_context(), owning(buffer.owner, buffer.release)));
}

void add_memory_tensor(Checkpoint& checkpoint, const ferry_tensor& described, const void* data) {
  Arena& arena = checkpoint.arena();
  Tensor tensor = checkpoint.describe(described);
  if (data == nullptr && tensor.byte_size() > 0) tensor.has_data = false;

  FunctionSource::Read read = reading_memory(data);
  if (data != nullptr || !tensor.has_data) {
    ask_locations(checkpoint.context(), [&](const Bound<ferry_location>& location) {
      std::array<char, 128> tag{};
      check(location.tag(location.self, data, tag.data(), tag.size() - 1));
      if (tag.front() == '\0') return false;
      if (tensor.location.empty()) tensor.location = arena.intern(tag.data());
      if (location.read != nullptr) {
        read = [location, data](std::uint64_t offset, Bytes out) {
          check(location.read(location.self, data, offset, out.data(), out.size()));
        };
      }
      return true;
    });
  }
  const std::tuple identity{data, tensor.dtype.name, tensor.shape};
  if (tensor.has_data) {
    // One source for one piece of memory is what ties two tensors.
    const auto known = checkpoint.memory_tensors.find(identity);
    if (known != checkpoint.memory_tensors.end() && tensor.byte_size() > 0) {
      tensor.tied_to = known->second;
      tensor.chunks = checkpoint.tensor(known->second).chunks;
    } else {
      tensor.add_chunk({&arena.make_input<FunctionSource>(tensor.byte_size(), std::move(read))});
    }
  }
  if (checkpoint.add(std::move(tensor)).has_data)
    checkpoint.memory_tensors.emplace(identity, checkpoint.tensors().size() - 1);
}

}  // namespace ferry::core
