// The loader, block reader and writer from many threads at once. The `threads` preset runs this under ThreadSanitizer.
#include <future>
#include <latch>

#include "ferry/edits.hpp"
#include "ferry/lora.hpp"
#include "ferry/writer.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t thread_count = 4;
constexpr std::size_t block_count = 6;
constexpr std::size_t tensor_count = 2 * block_count;
constexpr std::uint64_t rows = 64;
constexpr std::uint64_t columns = 512;
constexpr std::uint64_t row_bytes = columns * sizeof(float);

/// Starts them at the same moment, and rethrows what one throws.
void on_threads(const std::function<void(std::size_t thread)>& work) {
  std::latch start{thread_count};
  std::vector<std::future<void>> threads;
  threads.reserve(thread_count);
  for (std::size_t thread = 0; thread < thread_count; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      start.arrive_and_wait();
      work(thread);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

std::string name_of(std::size_t tensor) {
  return concat("blocks.", tensor / 2, tensor % 2 == 0 ? ".k" : ".q", ".weight");
}

/// Whole numbers, so that sums are exact.
std::string values_of(std::size_t tensor, float added = 0) {
  std::vector<float> values(rows * columns);
  for (std::size_t at = 0; at < values.size(); ++at) values[at] = float(at * (tensor + 1) % 251) + added;
  return bytes_of(values);
}

/// In MEGA shards, which have checksums. The small budget has the library's own threads share each tensor.
struct Model {
  Model() {
    Checkpoint made = ferry.create();
    for (std::size_t tensor = 0; tensor < tensor_count; ++tensor)
      made.add_tensor({name_of(tensor), dtype::f32, shape}, values.emplace_back(values_of(tensor)).data());
    made.save(dir / "model/", shards);
  }

  void check_written(const std::string& path) const {
    const Checkpoint written = ferry.open(path);
    CHECK(written.size() == tensor_count);
    for (std::size_t tensor = 0; tensor < tensor_count; ++tensor)
      CHECK((read_bytes(written, name_of(tensor)) == values[tensor]));
  }

  /// Adds 1 to every weight.
  std::string adapter() const {
    const std::vector<float> ones(columns, 1);
    Checkpoint made = ferry.create();
    for (std::size_t tensor = 0; tensor < tensor_count; ++tensor) {
      made.add_tensor({replaced(name_of(tensor), "weight", "lora_A.weight"), dtype::f32, Shape{1, columns}},
                      ones.data());
      made.add_tensor({replaced(name_of(tensor), "weight", "lora_B.weight"), dtype::f32, Shape{rows, 1}}, ones.data());
    }
    made.save(dir / "adapter.safetensors");
    return dir / "adapter.safetensors";
  }

  Ferry ferry{3, 1 << 20};
  TempDir dir;
  Shape shape{rows, columns};
  SaveOptions shards{.format = "mega", .max_shard_bytes = 4 * rows * row_bytes};
  std::deque<std::string> values;
};

TEST_CASE_FIXTURE(Model, "threads load tensors and boxes of one checkpoint while others open and save") {
  const Checkpoint checkpoint = ferry.open(dir / "model");
  on_threads([&](std::size_t thread) {
    for (std::size_t tensor = 0; tensor < tensor_count; ++tensor) {
      const std::size_t index = *checkpoint.find(name_of(tensor));
      const LoadOptions how{.mapping = thread % 2 == 0 ? Mapping::off : Mapping::copy_on_write};
      CHECK((load_box(checkpoint, index, {{thread, 0}, {1, columns}}, how).text() ==
             values[tensor].substr(thread * row_bytes, row_bytes)));
      CHECK((checkpoint.load(index).text() == values[tensor]));
      CHECK(checkpoint.tensor_source(index).size() == rows * row_bytes);
    }
    CHECK(checkpoint.metadata().is(Value::Kind::dict));
    CHECK((load_all(ferry.open(dir / "model")).back().text() == values.back()));
    checkpoint.save(dir / concat(thread, ".safetensors"));
  });
  check_written(dir / "0.safetensors");
}

TEST_CASE_FIXTURE(Model, "threads load and read and prefetch the blocks of one reader") {
  const Checkpoint checkpoint = ferry.open(dir / "model");
  const std::string path = adapter();
  for (const bool folds : {false, true}) {
    const BlockReader blocks{edit(checkpoint, {.adapters = {{path, folds ? 1.0 : 0.0}}}), {.prefetch_next = true}};
    const LoraReader lora{ferry, {{path}}, {.base = &blocks, .blocks = {.prefetch_next = true}}};
    on_threads([&](std::size_t thread) {
      for (std::size_t step = 0; step < block_count; ++step) {
        const std::size_t index = (step + thread / 2) % block_count;
        const std::string expected = values_of(2 * index + 1, folds ? 1 : 0);
        blocks.prefetch((index + 3) % block_count);
        CHECK((blocks.load(index).at(1).buffer.text() == expected));
        std::array<std::string, 2> memory{values[0], values[0]};
        blocks.read(index,
                    {std::as_writable_bytes(std::span{memory[0]}), std::as_writable_bytes(std::span{memory[1]})});
        CHECK((memory[1] == expected));
        CHECK(lora.load(index).at(1).key == name_of(2 * index + 1));
      }
    });
  }
}

TEST_CASE_FIXTURE(Model, "threads append to one writer") {
  Writer writer{ferry, dir / "out/", shards};
  on_threads([&](std::size_t thread) {
    for (std::size_t tensor = thread; tensor < tensor_count; tensor += thread_count) {
      writer.append({name_of(tensor), dtype::f32, shape}, as_span(values[tensor]));
      writer.set_metadata("last", Value::string(name_of(tensor)));
    }
  });
  writer.finish();
  check_written(dir / "out");
}

TEST_CASE_FIXTURE(Model, "threads declare tensors and fill boxes of each") {
  Writer writer{ferry, dir / "out/", shards};
  on_threads([&](std::size_t thread) {
    for (std::size_t tensor = thread; tensor < tensor_count; tensor += thread_count)
      writer.declare({name_of(tensor), dtype::f32, shape});
  });
  on_threads([&](std::size_t thread) {
    constexpr std::uint64_t share = rows / thread_count;
    for (std::size_t tensor = 0; tensor < tensor_count; ++tensor) {
      writer.fill(name_of(tensor), as_span(values[tensor]).subspan(thread * share * row_bytes, share * row_bytes),
                  {{thread * share, 0}, {share, columns}});
    }
  });
  writer.finish();
  check_written(dir / "out");
}

TEST_CASE_FIXTURE(Model, "a writer that is finished while others append has exactly the tensors that it took") {
  Writer writer{ferry, dir / "out.safetensors"};
  std::atomic<std::size_t> taken = 0;
  on_threads([&](std::size_t thread) {
    for (std::size_t tensor = thread; tensor < tensor_count; tensor += thread_count) {
      try {
        writer.append({name_of(tensor), dtype::f32, shape}, as_span(values[tensor]));
        ++taken;
      } catch (const Error& error) {
        CHECK_CONTAINS(error.message(), "is finished");
      }
      if (tensor == 0) writer.finish();
    }
  });
  const Checkpoint written = ferry.open(dir / "out.safetensors");
  CHECK(written.size() == taken.load());
  for (std::size_t tensor = 0; tensor < tensor_count; ++tensor) {
    if (written.find(name_of(tensor))) CHECK((read_bytes(written, name_of(tensor)) == values[tensor]));
  }
}

}  // namespace
}  // namespace ferry::test
