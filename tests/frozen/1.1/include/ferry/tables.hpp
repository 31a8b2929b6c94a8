// The C tables behind the classes of interfaces.hpp. Plugin authors need nothing from here.
#pragma once

#include "ferry/interfaces.hpp"

namespace ferry::detail {

inline Input input_of(const ferry_load_call& call) {
  const ferry_input& input = *call.input;
  Input made{view(input.name), {call.host, input.source}, view(input.head), {}, input.is_nested != 0};
  for (const ferry_str entry : std::span{input.entries, input.entry_count}) made.entries.push_back(view(entry));
  return made;
}

inline void add_loader(ferry_format& table) {
  table.probe = [](void* self, const ferry_load_call* call, std::uint32_t* match) {
    return guard([&] { *match = std::uint32_t(as<TensorLoader>(self).probe(input_of(*call))); });
  };
  table.load = [](void* self, const ferry_load_call* call) {
    return guard([&] {
      Catalog catalog{call->host, call->session, call->catalog};
      as<TensorLoader>(self).load(input_of(*call), catalog);
    });
  };
  table.scan = [](void* self, const ferry_load_call* call) {
    return guard([&] {
      Catalog catalog{call->host, call->session, call->catalog};
      as<TensorLoader>(self).scan(input_of(*call), catalog);
    });
  };
}

template <class Writer>
void add_writer(ferry_format& table) {
  table.lay_out = [](void* /*self*/, const ferry_save_call* call, void** writer) {
    return guard([&] {
      *writer = static_cast<TensorWriter*>(new Writer);
      Layout layout{*call};
      as<TensorWriter>(*writer).lay_out(layout);
    });
  };
  table.finish = [](void* writer, const ferry_save_call* call) {
    return guard([&] {
      Layout layout{*call};
      as<TensorWriter>(writer).finish(layout);
    });
  };
  table.release_writer = [](void* writer) { delete static_cast<TensorWriter*>(writer); };
}

inline ferry_planner planner_table() {
  return {sizeof(ferry_planner), [](void* self, const ferry_plan_call* call) {
            return guard([&] {
              Plan plan{*call};
              as<Planner>(self).plan(plan);
            });
          }};
}

inline ferry_policy policy_table() {
  return {sizeof(ferry_policy), [](void* self, ferry_str module, ferry_str name, std::uint32_t* verdict) {
            return guard([&] { *verdict = std::uint32_t(as<Policy>(self).judge(view(module), view(name))); });
          }};
}

inline ferry_location location_table() {
  auto table = sized<ferry_location>();
  table.tag = [](void* self, const void* data, char* tag, std::size_t capacity) {
    return guard([&] {
      const std::string text = as<Location>(self).tag(data);
      if (text.size() >= capacity) throw Error(Errc::plugin, "location tag " + quote(text) + " is too long");
      std::memcpy(tag, text.c_str(), text.size() + 1);
    });
  };
  table.read = [](void* self, const void* data, std::uint64_t offset, void* buffer, std::size_t size) {
    return guard([&] { as<Location>(self).read(data, offset, {static_cast<std::byte*>(buffer), size}); });
  };
  table.restore = [](void* self, const ferry_host* host, ferry_str tag, const ferry_source* bytes, ferry_buffer* buffer,
                     int* restored) {
    return guard([&] {
      std::optional<Memory> memory = as<Location>(self).restore(view(tag), {host, bytes});
      if (!memory) return;
      buffer->data = memory->data;
      buffer->size = host->source_size(bytes);
      buffer->owner = new Memory{std::move(*memory)};
      buffer->release = [](void* owner) { delete static_cast<Memory*>(owner); };
      *restored = 1;
    });
  };
  return table;
}

inline ferry_codec codec_table() {
  auto table = sized<ferry_codec>();
  table.open_decoder = [](void* self, const ferry_codec_call* call, void** stream) {
    return guard([&] { *stream = as<Codec>(self).decode({call->host, call->input}, call->parameter).release(); });
  };
  table.open_encoder = [](void* self, const ferry_codec_call* call, void** stream) {
    return guard([&] { *stream = as<Codec>(self).encode({call->host, call->input}, call->parameter).release(); });
  };
  table.pull = [](void* stream, void* buffer, std::size_t capacity, std::size_t* size) {
    return guard([&] { *size = as<ByteStream>(stream).pull({static_cast<std::byte*>(buffer), capacity}); });
  };
  table.release_stream = [](void* stream) { delete static_cast<ByteStream*>(stream); };
  return table;
}

inline ferry_digest digest_table(std::uint32_t size) {
  return {sizeof(ferry_digest), size, [](void* self, const ferry_host* host, const ferry_source* input, void* out) {
            const Digest& digest = as<Digest>(self);
            return guard([&] { digest.compute({host, input}, {static_cast<std::byte*>(out), digest.size()}); });
          }};
}

inline void give(std::string text, ferry_buffer& buffer) {
  auto* owner = new std::string{std::move(text)};
  buffer.data = owner->data();
  buffer.size = owner->size();
  buffer.owner = owner;
  buffer.release = [](void* self) { delete static_cast<std::string*>(self); };
}

inline ferry_signer signer_table() {
  auto table = sized<ferry_signer>();
  table.sign = [](void* self, const ferry_signer_call* call, ferry_buffer* trailer) {
    return guard([&] {
      give(as<Signer>(self).sign({call->host, call->file}, view(call->private_key), view(call->certificates),
                                 {call->host, call->session}),
           *trailer);
    });
  };
  table.check = [](void* self, const ferry_signer_call* call, std::uint32_t* status, ferry_buffer* account) {
    return guard([&] {
      SignatureCheck result =
          as<Signer>(self).check({call->host, call->file}, view(call->certificates), {call->host, call->session});
      *status = std::uint32_t(result.status);
      give(std::move(result.account), *account);
    });
  };
  return table;
}

inline ferry_transform transform_table(const char* operand_files) {
  const auto apply = [](void* self, const ferry_transform_call* call, int* applied) {
    return guard([&] {
      Catalog catalog{call->host, call->session, call->catalog};
      TransformInput input{{call->host, call->input}, view(call->dtype), {}, call->only_dequantises != 0};
      for (const ferry_operand& operand : std::span{call->operands, call->operand_count})
        input.operands.push_back({{call->host, operand.checkpoint}, operand.strength, view(operand.name)});
      *applied = as<Transform>(self).apply(input, catalog) ? 1 : 0;
    });
  };
  return {sizeof(ferry_transform), apply, operand_files};
}

}  // namespace ferry::detail
