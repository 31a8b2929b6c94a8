#include "read/boxes.hpp"

#include "common/json_writer.hpp"
#include "ferry/tree.hpp"
#include "fill/executor.hpp"
#include "fill/tensor_reader.hpp"
#include "fill/verifying_turn.hpp"

namespace ferry::core {
namespace {

struct Reading {
  Tensor slice;
  std::byte* memory;
};

void read_together(std::span<const Reading> batch, Workers& workers) {
  std::vector<std::pair<std::pair<const Source*, std::uint64_t>, const Reading*>> in_file_order;
  for (const Reading& reading : batch) {
    if (reading.slice.chunks.empty()) continue;
    const Address start = resolve(*reading.slice.chunks.front().source, reading.slice.chunks.front().byte_offset);
    in_file_order.push_back({{start.source, start.offset}, &reading});
  }
  std::sort(in_file_order.begin(), in_file_order.end());
  std::deque<MemorySink> sinks;
  std::vector<Segment> segments;
  for (const auto& [start, reading] : in_file_order) {
    sinks.emplace_back([memory = reading->memory](std::uint64_t /*size*/) { return memory; })
        .allocate(reading->slice.byte_size());
    segments.push_back({.size = reading->slice.byte_size(), .tensor = &reading->slice});
  }
  std::vector<Target> targets;
  targets.reserve(segments.size());
  for (std::size_t index = 0; index < segments.size(); ++index)
    targets.push_back({&sinks[index], {&segments[index], 1}});
  Verifier touched;
  for (const Reading& reading : batch) touched.touch(reading.slice);
  const VerifyingTurn turn{touched.ranges(), workers};
  execute(targets, workers);
}

void visit_plain_values(const Value& node, const std::string& prefix,
                        const std::function<void(const std::string&, const Value&)>& visit) {
  for_each_child(node, [&](const Value& key, const Value& child) {
    const std::string name = prefix + key_text(key);
    if (holds_tensors(child) || (child.is(Value::Kind::dict) && !child.items.empty()))
      return visit_plain_values(child, name + '.', visit);
    visit(name, child);
  });
}

void write_box(JsonWriter& json, const Box& box) {
  json.key("origin").array(box.origin).key("extent").array(box.extent);
}

}  // namespace

Tensor readable_slice(const Checkpoint& checkpoint, const Tensor& tensor, const Box& box) {
  require_data(tensor);
  try {
    Tensor slice = tensor.slice(box);
    checkpoint.context().limits.check_expansion(slice.byte_size(), checkpoint.arena().input_bytes());
    return slice;
  } catch (const Error& error) {
    // The box is the caller's, so a fault in it is not the file's.
    throw Error(error.code() == Errc::malformed ? Errc::invalid_argument : error.code(),
                concat("tensor ", quote(tensor.name), ": ", error.message()), error.hint());
  }
}

void read_boxes(const Checkpoint& checkpoint, std::span<const BoxRead> reads, Workers& workers,
                const ReadHooks& hooks) {
  std::vector<Reading> readings;
  std::uint64_t total = 0;
  for (const BoxRead& read : reads) {
    Tensor slice = readable_slice(checkpoint, *read.tensor, read.box);
    const bool is_chosen_later = read.memory.data() == nullptr && hooks.choose;
    if (!is_chosen_later && read.memory.size() != slice.byte_size()) {
      throw Error(Errc::invalid_argument,
                  concat("tensor ", quote(slice.name), read.box.extent.empty() ? "" : ", in " + read.box.text() + ',',
                         " has ", slice.byte_size(), " bytes, but the buffer ", read.memory.size()));
    }
    total = checked_add(total, slice.byte_size());
    readings.push_back({std::move(slice), read.memory.data()});
  }
  checkpoint.context().limits.check_expansion(total, checkpoint.arena().input_bytes());
  workers.expect(total);
  for (std::size_t begin = 0, end = 0; begin < readings.size(); begin = end) {
    for (std::uint64_t chosen = 0; end < readings.size(); ++end) {
      Reading& reading = readings[end];
      if (reading.memory != nullptr || !hooks.choose) continue;
      const std::uint64_t size = reading.slice.byte_size();
      if (chosen > 0 && chosen + size > workers.budget().memory_bytes) break;
      chosen += size;
      reading.memory = static_cast<std::byte*>(hooks.choose(end, size));
      if (reading.memory == nullptr && size > 0)
        throw Error(Errc::invalid_argument, "no memory was chosen for tensor " + quote(reading.slice.name));
    }
    read_together(std::span{readings}.subspan(begin, end - begin), workers);
    for (std::size_t index = begin; hooks.commit && index < end; ++index) hooks.commit(index, readings[index].memory);
  }
  workers.report_now();
}

std::string describe_reads(std::span<const BoxRead> reads) {
  JsonWriter json;
  json.begin_object().key("reads").begin_array();
  for (const BoxRead& read : reads) {
    const Tensor slice = within_tensor(read.tensor->name, [&] { return read.tensor->slice(read.box); });
    const Box box = read.box.extent.empty() ? Box::all_of(slice.shape) : read.box;
    write_box(json.new_line().begin_object().member("tensor", slice.name), box);
    json.member("bytes", slice.byte_size()).key("pieces").begin_array();
    for (const Chunk& chunk : slice.chunks) {
      Box piece = chunk.box.extent.empty() ? Box::all_of(slice.shape) : chunk.box;
      for (std::size_t axis = 0; axis < piece.origin.size(); ++axis) piece.origin[axis] += box.origin[axis];
      write_box(json.begin_object().member("file", chunk.source->file_name()), piece);
      json.end();
    }
    json.end().end();
  }
  return json.end().end().take() + '\n';
}

void for_each_plain_value(const Value& tree, const std::function<void(const std::string&, const Value&)>& visit) {
  visit_plain_values(tree, "", visit);
}

}  // namespace ferry::core
