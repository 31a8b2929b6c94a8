#include "pickle/emitter.hpp"

#include "ferry/source.hpp"
#include "pickle/literals.hpp"

namespace ferry::pickle {
namespace {

/// Python writes lone surrogates as if they were UTF-8, and reads them back.
bool is_python_text(std::string_view text) {
  while (!text.empty()) {
    const bool is_surrogate = text.size() >= 3 && text[0] == '\xED' && (std::uint8_t(text[1]) & 0xE0U) == 0xA0 &&
                              (std::uint8_t(text[2]) & 0xC0U) == 0x80;
    const std::size_t length = is_surrogate ? 3 : utf8_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace

Emitter::Emitter(int protocol) : protocol_(protocol) {
  op(Op::proto);
  bytes_ += char(protocol);
}

void Emitter::integer(std::int64_t value) {
  if (value >= 0 && value <= UINT8_MAX) {
    op(Op::binint1);
    append_le(bytes_, std::uint8_t(value));
  } else if (value >= INT32_MIN && value <= INT32_MAX) {
    op(Op::binint);
    append_le(bytes_, std::int32_t(value));
  } else {
    long_integer({reinterpret_cast<const char*>(&value), sizeof value});
  }
}

void Emitter::long_integer(std::string_view bytes) {
  if (bytes.size() <= longest_short_integer) {
    op(Op::long1);
    append_le(bytes_, std::uint8_t(bytes.size()));
  } else {
    op(Op::long4);
    append_le(bytes_, std::uint32_t(bytes.size()));
  }
  bytes_ += bytes;
}

void Emitter::real(double value) {
  op(Op::binfloat);
  append_le(bytes_, __builtin_bswap64(std::bit_cast<std::uint64_t>(value)));
}

void Emitter::string(std::string_view text) {
  if (text.size() > UINT32_MAX || !is_python_text(text))
    throw Error(Errc::unsupported, "a pickle cannot store the text " + quote(text));
  op(Op::binunicode);
  append_le(bytes_, std::uint32_t(text.size()));
  bytes_ += text;
}

void Emitter::bytes(std::string_view bytes) {
  call("_codecs.encode", [&] {
    string(latin1_to_utf8(bytes));
    string("latin1");
  });
}

void Emitter::start_bytes(std::uint64_t size) {
  const bool is_long = size > (protocol_ < 3 ? INT32_MAX : std::uint64_t{UINT32_MAX});
  if (is_long && protocol_ < 4) {
    throw Error(Errc::unsupported, concat("pickle protocol ", protocol_, " cannot hold ", size, " bytes in one piece"),
                "pass -o protocol=4");
  }
  op(protocol_ < 3 ? Op::binstring : is_long ? Op::binbytes8 : Op::binbytes);
  is_long ? append_le(bytes_, size) : append_le(bytes_, std::uint32_t(size));
}

void Emitter::naturals(std::span<const std::uint64_t> numbers) {
  tuple([&] {
    for (const std::uint64_t number : numbers) integer(std::int64_t(number));
  });
}

void Emitter::global(std::string_view dotted_name) {
  if (const auto known = globals_.find(dotted_name); known != globals_.end()) return recall(known->second);
  const std::size_t dot = dotted_name.rfind('.');
  const std::string_view module = dotted_name.substr(0, dot);
  op(Op::global);
  bytes_ +=
      concat(module == "builtins" && protocol_ < 3 ? "__builtin__" : module, '\n', dotted_name.substr(dot + 1), '\n');
  globals_.emplace(dotted_name, remember());
}

std::uint32_t Emitter::remember() {
  op(Op::long_binput);
  append_le(bytes_, memo_size_);
  return memo_size_++;
}

void Emitter::recall(std::uint32_t index) {
  op(index <= UINT8_MAX ? Op::binget : Op::long_binget);
  if (index <= UINT8_MAX) return append_le(bytes_, std::uint8_t(index));
  append_le(bytes_, index);
}

std::string Emitter::finish() && {
  op(Op::stop);
  return std::move(bytes_);
}

}  // namespace ferry::pickle
