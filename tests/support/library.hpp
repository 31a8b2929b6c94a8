// Using libferry in tests.
#pragma once

#include "ferry/ferry.hpp"
#include "support/files.hpp"

namespace ferry::test {

/// A context that keeps its notices.
class Ferry : public Context {
 public:
  explicit Ferry(std::uint32_t threads = 0, std::uint64_t memory_bytes = 0);

  /// One to a line, each after "warning: " or "note: ".
  const std::string& notices() const { return *notices_; }

  /// The message of the error that opening these bytes gives.
  std::string refusal(const std::string& bytes, const OpenOptions& options = {}) const;

 private:
  Ferry(std::uint32_t threads, std::uint64_t memory_bytes, const std::shared_ptr<std::string>& notices);

  std::shared_ptr<std::string> notices_;
};

/// What `work` throws. The test fails if it throws nothing.
Error failure_of(const std::function<void()>& work);

Names names_of(const Checkpoint& checkpoint);
TensorInfo tensor_named(const Checkpoint& checkpoint, std::string_view name);
Shape shape_of(const Checkpoint& checkpoint, std::string_view name);
std::string read_bytes(const Checkpoint& checkpoint, std::string_view name);

template <class Number>
std::vector<Number> read_as(const Checkpoint& checkpoint, std::string_view name) {
  const std::string bytes = read_bytes(checkpoint, name);
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

/// Checks names, their order, dtypes, shapes and bytes.
void check_same_tensors(const Checkpoint& actual, const Checkpoint& expected);

/// Opens a checkpoint over these bytes that `describe` lays out, as a format plugin would. The bytes must outlive it.
Checkpoint open_described(Context& context, const std::string& bytes,
                          std::function<void(const Source&, Catalog&)> describe);

}  // namespace ferry::test
