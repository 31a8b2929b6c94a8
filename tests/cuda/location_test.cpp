// Which contexts the cuda location makes, selects and leaves behind.
#include <thread>

#include "fake_driver.hpp"
#include "support/library.hpp"

namespace ferry::test {
namespace {

using Devices = std::vector<int>;

/// The values must outlive it.
Checkpoint holding(const Context& context, const std::string& values) {
  Checkpoint checkpoint = context.create();
  checkpoint.add_tensor({"w", dtype::u8, Shape{values.size()}}, values.data());
  return checkpoint;
}

TEST_CASE("a tensor goes to its GPU and back with no context on another") {
  // More than one transfer, and enough for several threads to read it back.
  const std::string values = random_bytes((9 << 20) + 5, 1);
  {
    const Ferry ferry{4};
    Buffer on_device = load_box(holding(ferry, values), 0, {}, {.location = "cuda:2"});
    CHECK(fake_driver::context_stack().empty());

    Checkpoint back = ferry.create();
    back.add_tensor({"w", dtype::u8, Shape{values.size()}}, on_device.data());
    CHECK(back.tensor(0).location == "cuda:2");
    CHECK((read_bytes(back, "w") == values));
    CHECK(fake_driver::context_stack().empty());
    CHECK(fake_driver::devices_in_use() == Devices{2});

    CHECK(fake_driver::allocation_count() == 1);
    std::thread{[&on_device] { const Buffer dropped = std::move(on_device); }}.join();
    CHECK(fake_driver::allocation_count() == 0);
  }
  CHECK(fake_driver::devices_in_use().empty());
}

TEST_CASE("the caller's own context stays current") {
  CUcontext own = nullptr;
  REQUIRE(cuInit(0) == CUDA_SUCCESS);
  REQUIRE(cuDevicePrimaryCtxRetain(&own, 1) == CUDA_SUCCESS);
  REQUIRE(cuCtxPushCurrent(own) == CUDA_SUCCESS);
  {
    const Ferry ferry{1};
    const std::string values = "abcd";
    const Buffer on_device = load_box(holding(ferry, values), 0, {}, {.location = "cuda"});
    Checkpoint back = ferry.create();
    back.add_tensor({"w", dtype::u8, Shape{4}}, on_device.data());
    CHECK(back.tensor(0).location == "cuda:0");
    CHECK(read_bytes(back, "w") == values);
  }
  CHECK(fake_driver::context_stack() == Devices{1});
  CHECK(fake_driver::devices_in_use() == Devices{1});
  cuCtxPopCurrent(&own);
  cuDevicePrimaryCtxRelease(1);
}

TEST_CASE("an empty tensor and a failure leave nothing on a GPU") {
  const Ferry ferry;
  const std::string values(fake_driver::largest_allocation + 1, 'x');
  const Checkpoint checkpoint = holding(ferry, values);
  CHECK(load_box(checkpoint, 0, {{0}, {0}}, {.location = "cuda:1"}).text().empty());
  CHECK_CONTAINS(failure_of([&] { load_box(checkpoint, 0, {}, {.location = "cuda:3"}); }).message(), "has 3 GPUs");
  CHECK(fake_driver::devices_in_use().empty());
  CHECK(failure_of([&] { load_box(checkpoint, 0, {}, {.location = "cuda:1"}); }).code() == Errc::no_memory);

  const std::string text = "the bytes of a tensor";
  const std::string damaged =
      replaced(std::string{holding(ferry, text).save_to_memory({.format = "pt"}).text()}, "of a", "of A");
  const Checkpoint opened = ferry.open_memory(as_span(damaged));
  CHECK(failure_of([&] { load_box(opened, 0, {{0}, {2}}, {.location = "cuda:1"}); }).code() == Errc::checksum);
  CHECK(fake_driver::allocation_count() == 0);
  CHECK(fake_driver::context_stack().empty());
}

}  // namespace
}  // namespace ferry::test
