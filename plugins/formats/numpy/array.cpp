#include "array.hpp"

#include "numpy/descr.hpp"
#include "numpy/header.hpp"

namespace ferry::numpy {
namespace {

constexpr std::size_t highest_rank = 64;

ElementType element_type_of(const Value& descr) {
  if (!descr.is(Value::Kind::string)) {
    throw Error(Errc::unsupported, "it is a structured array, which is no tensor",
                "save each field as an array of its own, with numpy.savez");
  }
  if (const auto type = parse_descr(descr.text)) return *type;
  if (descr.text.find('O') != std::string::npos) {
    throw Error(Errc::unsupported, "it is an object array, which is a pickle and no tensor",
                "nothing was run; 'ferry scan' lists what it would call. Save its numbers as plain arrays");
  }
  throw Error(Errc::unsupported, concat("NumPy's type ", quote(descr.text), " is not one that a tensor can have"),
              descr.text.find('V') != std::string::npos
                  ? "NumPy saves bfloat16 and float8 so, without their type; save astype('float32') instead"
                  : "save it as booleans, integers, or real or complex numbers of up to double precision");
}

const char* remedy_for(const Dtype& type) {
  if (type == dtype::bf16) return "pass --dtype f32, which holds every BF16 value, or write .safetensors";
  if (type.block_elements > 1 && !standard_dtype(type.name)) return "dequantise it with --dtype f32";
  return "write a format that has it, such as .safetensors or .pt";
}

}  // namespace

bool add_array(std::string_view name, const Source& source, Catalog& catalog) {
  const auto header = read_header(source, 0, catalog);
  if (!header) return false;
  const ElementType type = element_type_of(header->descr);
  const std::uint64_t size = byte_size(type.dtype, header->shape);
  source.require(header->data_start, size, "the array's data");
  if (const std::uint64_t rest = source.size() - header->data_start - size; rest > 0)
    catalog.flaw(concat(rest, " bytes follow the array ", quote(name), ", and were left out; they may be more arrays"));
  // The core checks the records whose data it moves, and this one has none.
  if (size == 0) source.verify();

  const Shape strides = header->is_fortran_order ? fortran_strides(header->shape) : Shape{};
  catalog.add_chunk(catalog.add_tensor({name, type.dtype, header->shape}),
                    {.source = source,
                     .byte_offset = header->data_start,
                     .strides = strides,
                     .flags = type.is_big_endian ? unsigned{FERRY_CHUNK_BIG_ENDIAN} : 0U});
  return true;
}

std::string header_for(const TensorInfo& tensor) {
  return within_tensor(tensor.name, [&] {
    const auto descr = descr_of(tensor.dtype);
    if (!descr)
      throw Error(Errc::unsupported, "NumPy has no dtype " + printable(tensor.dtype.name), remedy_for(tensor.dtype));
    if (tensor.shape.size() > highest_rank) {
      throw Error(Errc::unsupported, concat("NumPy allows ", highest_rank, " dimensions, not ", tensor.shape.size()),
                  "write a format that allows more, such as .safetensors");
    }
    return header_bytes(*descr, tensor.shape);
  });
}

}  // namespace ferry::numpy
