#include "read/locations.hpp"

#include <bit>

#include "fill/tensor_reader.hpp"
#include "fill/verifying_turn.hpp"
#include "read/boxes.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view host_tag = "cpu";

/// A tensor's memory, and what keeps it alive.
struct Loaded {
  void* data = nullptr;
  std::uint64_t size = 0;
  std::shared_ptr<void> owner = {};
};

std::optional<Loaded> map_tensor(const Tensor& tensor, bool shared) {
  const bool as_stored = tensor.is_linear() && !tensor.is_cast() && tensor.chunks[0].flags == 0;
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
  const FilePool::Member& member = source->file();
  if (shared) member.watch().allow_writes();
  const auto file = shared ? std::make_shared<os::File>(member.path(), os::File::Mode::update) : member.open();
  if (const os::Status now = file->status(); !now.same_file(member.status()) || now.size < source->size())
    throw Error(Errc::io, quote(member.path().native()) + " was replaced or truncated after it was opened");
  if (!member.watch().allows_writes()) member.require_unchanged();
  auto mapped =
      file->map(address.offset, tensor.byte_size(), shared ? os::Sharing::shared : os::Sharing::copy_on_write);
  return Loaded{mapped.get(), tensor.byte_size(), mapped};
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

/// For bytes that do not pass through the executor, which verifies what it moves. Cancelling the job stops it.
void verify_slice(const Tensor& slice, const Budget& budget, Workers& job) {
  Verifier touched;
  touched.touch(slice);
  const std::vector<const Window*> ranges = touched.ranges();
  if (ranges.empty()) return;
  Workers workers{budget, [&job](std::uint64_t /*done*/, std::uint64_t /*total*/) {
                    job.advance(0);
                    return true;
                  }};
  const VerifyingTurn turn{ranges, workers};
  // Other threads may have verified some of the ranges during the wait.
  Verifier remaining;
  remaining.touch(slice);
  remaining.conclude(workers);
}

Loaded restore(const Checkpoint& checkpoint, const Tensor& tensor, const Box& box, const Restoring& how,
               const Budget& budget, Workers& job) {
  const Context& context = checkpoint.context();
  const std::string_view saved_tag = tensor.location.empty() ? host_tag : tensor.location;
  const std::string_view tag = how.location.empty() ? saved_tag : how.location;
  const Tensor slice = tensor.has_data ? readable_slice(checkpoint, tensor, box) : tensor.slice(box);
  if (const Mapping mapping = how.mapping.value_or(checkpoint.arena().mapping);
      tag == host_tag && mapping != Mapping::off && !slice.chunks.empty()) {
    if (const auto mapped = map_tensor(slice, mapping == Mapping::shared)) {
      verify_slice(slice, budget, job);
      job.advance(mapped->size);
      return *mapped;
    }
  }
  const auto read = [&](std::uint64_t offset, Bytes out) {
    if (out.size() == slice.byte_size()) {
      const BoxRead all{&tensor, box, out};
      std::uint64_t counted = 0;
      Workers workers{budget, [&](std::uint64_t done, std::uint64_t /*total*/) {
                        job.advance(done - std::exchange(counted, done));
                        return true;
                      }};
      return read_boxes(checkpoint, {&all, 1}, workers);
    }
    require_data(slice);
    verify_slice(slice, budget, job);
    TensorReader{budget.block_bytes}.read(slice, offset, out);
    job.advance(out.size());
  };
  const FunctionSource bytes{checkpoint.arena(), slice.byte_size(), read};
  auto buffer = sized<ferry_buffer>();
  const bool restored = ask_locations(context, [&](const Bound<ferry_location>& location) {
    int answered = 0;
    check(location.restore(location.self, context.host(), to_c(tag), &bytes, &buffer, &answered));
    return answered != 0;
  });
  if (!restored) {
    throw Error(Errc::unsupported,
                concat("tensor ", quote(tensor.name), how.location.empty() ? " was saved from " : " is to go to ",
                       quote(tag), ", which no location plugin restores"),
                "map its location to 'cpu'");
  }
  using Kept = std::pair<std::shared_ptr<Context>, std::shared_ptr<void>>;
  auto owner = std::make_shared<Kept>(checkpoint.arena().shared_context(), owning(buffer.owner, buffer.release));
  // Elsewhere a null address may be meant, as for a tensor that is only a shape.
  const std::uint64_t given = buffer.data == nullptr && tag == host_tag ? 0 : buffer.size;
  if (given < bytes.size()) {
    throw Error(Errc::plugin, concat("the location plugin for ", quote(tag), " gave ", given, " bytes for tensor ",
                                     quote(tensor.name), ", which has ", bytes.size()));
  }
  return {buffer.data, bytes.size(), std::move(owner)};
}

}  // namespace

ferry_buffer make_buffer(void* data, std::uint64_t size, std::shared_ptr<void> owner) {
  using Owner = std::shared_ptr<void>;
  return {sizeof(ferry_buffer), data, size, new Owner{std::move(owner)},
          [](void* self) { delete static_cast<Owner*>(self); }};
}

ferry_buffer make_buffer(std::string text) {
  const auto kept = std::make_shared<std::string>(std::move(text));
  return make_buffer(kept->data(), kept->size(), kept);
}

ferry_buffer load_box(const Checkpoint& checkpoint, const Tensor& tensor, const Box& box, const Restoring& how) {
  Workers job{checkpoint.context().budget, how.on_progress};
  if (how.on_progress && tensor.has_data) job.expect(readable_slice(checkpoint, tensor, box).byte_size());
  Loaded loaded = restore(checkpoint, tensor, box, how, job.budget(), job);
  job.report_now();
  return make_buffer(loaded.data, loaded.size, std::move(loaded.owner));
}

std::vector<ferry_buffer> load_tensors(const Checkpoint& checkpoint, std::span<const std::size_t> indices,
                                       const Restoring& how) {
  const Budget& budget = checkpoint.context().budget;
  const auto first_name = [&](std::size_t index) {
    const Tensor& tensor = checkpoint.tensor(index);
    const bool shares = tensor.tied_to != FERRY_NO_TENSOR &&
                        (!how.location.empty() || checkpoint.tensor(tensor.tied_to).location == tensor.location);
    return shares ? tensor.tied_to : index;
  };
  std::map<std::size_t, Loaded> loaded;
  std::uint64_t total = 0;
  for (const std::size_t index : indices) {
    if (loaded.try_emplace(first_name(index)).second && checkpoint.tensor(index).has_data)
      total = checked_add(total, checkpoint.tensor(index).byte_size());
  }
  checkpoint.context().limits.check_expansion(total, checkpoint.arena().input_bytes());
  Workers job{budget, how.on_progress};
  job.expect(total);
  // A tensor that would keep one thread busy after the others are done gets all of them to itself.
  std::vector<std::size_t> small;
  for (auto& [index, memory] : loaded) {
    if (checkpoint.tensor(index).byte_size() <= total / budget.threads / 8) {
      small.push_back(index);
    } else {
      memory = restore(checkpoint, checkpoint.tensor(index), {}, how, budget, job);
    }
  }
  job.for_each(small.size(), [&](std::size_t at) {
    loaded.at(small[at]) = restore(checkpoint, checkpoint.tensor(small[at]), {}, how, budget.alone(), job);
  });
  job.report_now();
  std::vector<ferry_buffer> buffers;
  for (const std::size_t index : indices) {
    const Loaded& memory = loaded.at(first_name(index));
    buffers.push_back(make_buffer(memory.data, memory.size, memory.owner));
  }
  return buffers;
}

CallerMemory locate(const Context& context, const void* data) {
  CallerMemory memory{reading_memory(data), {}};
  ask_locations(context, [&](const Bound<ferry_location>& location) {
    std::array<char, 128> tag{};
    check(location.tag(location.self, data, tag.data(), tag.size() - 1));
    memory.tag = tag.data();
    if (!memory.tag.empty() && location.read != nullptr) {
      memory.read = [location, data](std::uint64_t offset, Bytes out) {
        check(location.read(location.self, data, offset, out.data(), out.size()));
      };
    }
    return !memory.tag.empty();
  });
  return memory;
}

void add_memory_tensor(Checkpoint& checkpoint, const ferry_tensor& described, const void* data) {
  Arena& arena = checkpoint.arena();
  Tensor tensor = checkpoint.describe(described);
  if (data == nullptr && tensor.byte_size() > 0) tensor.has_data = false;
  CallerMemory memory = data != nullptr || !tensor.has_data ? locate(checkpoint.context(), data) : CallerMemory{};
  if (tensor.location.empty()) tensor.location = arena.intern(memory.tag);
  const std::tuple identity{data, tensor.dtype.name, tensor.shape};
  if (tensor.has_data) {
    // One source for one piece of memory is what ties two tensors.
    const auto known = checkpoint.memory_tensors.find(identity);
    if (known != checkpoint.memory_tensors.end() && tensor.byte_size() > 0) {
      tensor.tied_to = known->second;
      tensor.chunks = checkpoint.tensor(known->second).chunks;
    } else {
      tensor.add_chunk({&arena.make_input<FunctionSource>(tensor.byte_size(), std::move(memory.read))});
    }
  }
  if (checkpoint.add(std::move(tensor)).has_data)
    checkpoint.memory_tensors.emplace(identity, checkpoint.tensors().size() - 1);
}

}  // namespace ferry::core
