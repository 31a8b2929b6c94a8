// Reading models and LoRA adapters one block at a time.
#include "ferry/lora.hpp"
#include "module.hpp"

namespace ferry::python {
namespace {

/// Dropping a reader waits for its prefetch, which may need the GIL to read a file object.
template <class Reader>
class Held {
 public:
  explicit Held(Reader reader) : reader_(std::make_unique<Reader>(std::move(reader))) {}
  Held(Held&&) noexcept = default;
  Held& operator=(Held&&) = delete;
  ~Held() {
    const nb::gil_scoped_release released;
    reader_.reset();
  }

  const Reader* get() const { return reader_.get(); }
  const Reader* operator->() const { return get(); }

 private:
  std::unique_ptr<Reader> reader_;
};

using Blocks = Held<BlockReader>;
using Lora = Held<LoraReader>;

BlockOptions block_options_of(nb::handle options) {
  return {.pattern = field<std::string>(options, "pattern"),
          .prefixes = field<std::optional<std::vector<std::string>>>(options, "prefixes"),
          .prefetch_next = field<bool>(options, "prefetch"),
          .loading = {.location = field<std::string>(options, "location")}};
}

Blocks open_blocks(const Checkpoint& checkpoint, nb::handle options) {
  return Blocks{unlocked([&, options = block_options_of(options)] { return BlockReader{checkpoint, options}; })};
}

nb::tuple block(const Blocks& blocks, std::size_t index) {
  const BlockInfo info = blocks->block(index);
  nb::list tensors;
  for (const std::size_t tensor : info.tensors) {
    const TensorInfo described = blocks->checkpoint().tensor(tensor);
    const nb::object tied_to =
        described.tied_to ? nb::object{text_of(blocks->checkpoint().tensor(*described.tied_to).name)} : nb::none();
    tensors.append(nb::make_tuple(text_of(blocks->place(tensor).key), to_python(described), tied_to));
  }
  return nb::make_tuple(text_of(info.stack), info.number, info.byte_size, tensors);
}

std::vector<Buffer> load(const Blocks& blocks, std::size_t index) {
  std::vector<Buffer> buffers;
  for (BlockTensor& tensor : unlocked([&] { return blocks->load(index); })) buffers.push_back(std::move(tensor.buffer));
  return buffers;
}

Lora open_lora(const Context& context, const nb::list& given, const Blocks* base, bool skip_unmatched,
               nb::handle blocks) {
  std::vector<EditOperand> adapters;
  for (const nb::handle one : given)
    adapters.push_back({bytes_of(one[0]), nb::cast<double>(one[1]), nb::cast<const Checkpoint*>(one[2])});
  const LoraOptions options{base == nullptr ? nullptr : base->get(), skip_unmatched, block_options_of(blocks)};
  return Lora{unlocked([&] { return LoraReader{context, adapters, options}; })};
}

nb::list entries(const Lora& lora, std::size_t block) {
  nb::list all;
  for (const ferry_lora_entry& entry : lora->entries(block)) {
    std::vector<std::optional<std::size_t>> positions;
    for (const std::size_t at :
         {entry.a, entry.b, entry.b_bias, entry.diff, entry.diff_b, entry.magnitude, entry.weight, entry.bias})
      positions.push_back(at == FERRY_NO_TENSOR ? std::nullopt : std::optional{at});
    all.append(nb::make_tuple(nb::make_tuple(text_of(view(entry.key)), entry.adapter, entry.strength, entry.rank,
                                             entry.alpha, entry.scale, entry.is_transposed != 0),
                              positions));
  }
  return all;
}

}  // namespace

void bind_blocks(nb::module_& module) {
  module.attr("peripheral") = peripheral;
  nb::class_<Blocks>(module, "Blocks")
      .def("size", [](const Blocks& self) { return self->size(); })
      .def("block", block)
      .def("find_block", [](const Blocks& self, std::uint64_t number,
                            std::string_view stack) { return self->find_block(number, stack); })
      .def("find", [](const Blocks& self, std::string_view key) { return self->find(key); })
      .def("load", load)
      .def("prefetch", [](const Blocks& self, std::size_t index) { unlocked([&] { self->prefetch(index); }); });
  nb::class_<Lora>(module, "Lora")
      .def("blocks", [](const Lora& self) { return Blocks{self->blocks()}; })
      .def("entries", entries);
  module.def("open_blocks", open_blocks);
  module.def("open_lora", open_lora, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace ferry::python
