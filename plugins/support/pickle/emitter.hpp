// Writing a pickle, opcode by opcode.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>

#include "pickle/opcodes.hpp"

namespace ferry::pickle {

/// At every protocol it keeps to the opcodes that torch.load(weights_only=True) reads, but for a huge integer's
/// and those of `start_bytes`.
class Emitter {
 public:
  /// The longest two's complement that those opcodes can hold.
  static constexpr std::size_t longest_short_integer = 255;

  explicit Emitter(int protocol);

  void op(Op code) { bytes_ += char(code); }
  void none() { op(Op::none); }
  void boolean(bool value) { op(value ? Op::newtrue : Op::newfalse); }
  void integer(std::int64_t value);
  /// Little-endian two's complement.
  void long_integer(std::string_view bytes);
  void real(double value);
  void string(std::string_view text);
  void bytes(std::string_view bytes);
  void naturals(std::span<const std::uint64_t> numbers);
  /// Split at its last dot.
  void global(std::string_view dotted_name);

  /// Remembers the top of the stack, and returns what `recall` takes.
  std::uint32_t remember();
  void recall(std::uint32_t index);

  /// A tuple of what `emit` pushes.
  template <class Emit>
  void tuple(const Emit& emit) {
    op(Op::mark);
    emit();
    op(Op::tuple);
  }

  template <class Emit>
  void call(std::string_view dotted_name, const Emit& emit_arguments, Op how = Op::reduce) {
    global(dotted_name);
    tuple(emit_arguments);
    op(how);
  }

  /// Starts raw bytes, which the caller writes after what `take` gives. Below protocol 3 they are Python 2's str.
  void start_bytes(std::uint64_t size);
  /// All that was emitted since the last call.
  std::string take() { return std::exchange(bytes_, {}); }

  std::string finish() &&;

 private:
  int protocol_;
  std::string bytes_;
  std::uint32_t memo_size_ = 0;
  std::map<std::string, std::uint32_t, std::less<>> globals_;
};

}  // namespace ferry::pickle
