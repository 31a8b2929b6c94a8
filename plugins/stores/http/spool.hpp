// A local copy of a file whose server ignores ranges.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ferry::http {

/// A temporary file without a name. It may be read while one thread appends.
class Spool {
 public:
  Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  std::uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void read(std::uint64_t offset, std::span<std::byte> buffer) const;

 private:
  int descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace ferry::http
