// The embedding API: opening, saving, verifying, signing and scanning.
#include "api/context_handle.hpp"
#include "api/handles.hpp"
#include "load/scan.hpp"
#include "read/locations.hpp"
#include "save/save.hpp"
#include "verify/signatures.hpp"
#include "verify/verify.hpp"

using namespace ferry;
using namespace ferry::core;

namespace {

Settings settings_of(const ferry_setting* settings, std::size_t count) {
  Settings named;
  for (const ferry_setting& setting : std::span{count == 0 ? settings : &required(settings, "settings"), count}) {
    named[std::string{required_text(setting.name, "a setting's name")}] =
        required_text(setting.value, "a setting's value");
  }
  return named;
}

void require_one_place(const char* path, const void* memory, const void* stream) {
  if (int(path != nullptr) + int(memory != nullptr) + int(stream != nullptr) != 1) {
    throw Error(Errc::invalid_argument, "exactly one of path, memory and stream must be set");
  }
  if (path != nullptr && *path == '\0') throw Error(Errc::invalid_argument, "the path is empty");
}

Origin origin_of(const ferry_input_stream& stream) {
  const std::shared_ptr<void> user = owning(stream.user, stream.release);
  if (stream.read_at != nullptr) {
    const auto read_at = [user, read = stream.read_at, mutex = std::make_shared<std::mutex>()](std::uint64_t offset,
                                                                                               Bytes buffer) {
      const std::lock_guard lock{*mutex};
      check(read(user.get(), offset, buffer.data(), buffer.size()));
    };
    return {.read_at = read_at, .size = stream.size};
  }
  return {.read = [user, read = &required(stream.read, "the stream's read")](Bytes buffer) {
    std::size_t count = 0;
    check(read(user.get(), buffer.data(), buffer.size(), &count));
    return count;
  }};
}

OpenRequest request_of(const ferry_open_options* options) {
  const ferry_open_options given = read_sized(options, "options");
  Origin origin =
      given.stream != nullptr ? origin_of(read_sized(given.stream, "stream")) : Origin{std::string{view(given.path)}};
  require_one_place(given.path, given.memory, given.stream);
  if (given.memory != nullptr)
    origin.memory = ConstBytes{static_cast<const std::byte*>(given.memory), given.memory_size};
  return {std::move(origin), std::string{view(given.format)}, std::string{view(given.root)}, given.no_verify == 0,
          settings_of(given.settings, given.setting_count)};
}

SaveRequest request_of(const ferry_save_options* options) {
  const ferry_save_options given = read_sized(options, "options");
  require_one_place(given.path, given.memory, given.stream);
  SaveRequest request{.path = std::string{view(given.path)},
                      .format = std::string{view(given.format)},
                      .dtype = std::string{view(given.dtype)},
                      .max_shard_bytes = given.max_shard_bytes,
                      .force = given.force != 0,
                      .sync = given.sync != 0,
                      .settings = settings_of(given.settings, given.setting_count)};
  if (given.stream != nullptr) {
    const ferry_output_stream stream = read_sized(given.stream, "stream");
    request.write = [user = stream.user, write = &required(stream.write, "the stream's write")](ConstBytes bytes) {
      check(write(user, bytes.data(), bytes.size()));
    };
  }
  if (given.memory != nullptr) {
    shared_size(given.memory, sizeof(ferry_buffer), "memory");
    request.receive = [buffer = given.memory](std::vector<std::byte> bytes) {
      const auto kept = std::make_shared<std::vector<std::byte>>(std::move(bytes));
      write_sized(buffer, make_buffer(kept->data(), kept->size(), kept), "memory");
    };
  }
  if (given.on_progress != nullptr) {
    request.on_progress = [given](std::uint64_t done, std::uint64_t total) {
      return given.on_progress(given.user, done, total) == 0;
    };
  }
  return request;
}

/// Valid while the error is.
ferry_error shown(const Error& error) {
  return {sizeof(ferry_error), std::int32_t(error.code()), error.what(), error.hint().c_str(), nullptr};
}

}  // namespace

ferry_error* ferry_open(ferry_context* context, const ferry_open_options* options, ferry_checkpoint** checkpoint) {
  return guard([&] {
    const OpenRequest request = request_of(options);
    ferry_checkpoint*& out = required(checkpoint, "checkpoint");
    out = open_checkpoint(required(context, "the context").shared, request).release();
  });
}

ferry_error* ferry_save(const ferry_checkpoint* checkpoint, const ferry_save_options* options,
                        ferry_save_result* result) {
  return guard([&] {
    if (result != nullptr) shared_size(result, sizeof(ferry_save_result), "result");
    const ferry_save_result saved = save(behind<const Checkpoint>(checkpoint), request_of(options));
    if (result != nullptr) write_sized(result, saved, "result");
  });
}

ferry_error* ferry_scan(ferry_context* context, const ferry_open_options* options,
                        void (*visit)(void*, const ferry_scanned_file*), void* user) {
  return guard([&] {
    const OpenRequest request = request_of(options);
    scan(required(context, "the context").shared, request, [&](const ScannedFile& file) {
      std::vector<ferry_scanned_global> globals;
      for (const auto& [name, verdict] : file.globals) globals.push_back({to_c(name), verdict});
      const ferry_error error = file.error ? shown(*file.error) : ferry_error{};
      const ferry_scanned_file scanned{sizeof scanned, to_c(file.name), file.format.c_str(),
                                       globals.data(), globals.size(),  file.error ? &error : nullptr};
      required(visit, "visit")(user, &scanned);
    });
  });
}

ferry_error* ferry_verify(ferry_context* context, const ferry_open_options* source, const ferry_verify_options* options,
                          ferry_verify_result* result) {
  return guard([&] {
    const OpenRequest opening = request_of(source);
    const ferry_verify_options given = read_sized(options, "options");
    const auto on_finding = [&](const Error& finding) {
      const ferry_error error = shown(finding);
      required(given.on_finding, "on_finding")(given.user, &error);
    };
    const auto on_signature = [&](const FileSignature& signature) {
      if (given.on_signature != nullptr)
        given.on_signature(given.user, to_c(signature.file), signature.status, to_c(signature.account));
    };
    const ferry_verify_result verified = verify(required(context, "the context").shared, opening,
                                                {given.finite != 0, view(given.trust), on_finding, on_signature});
    if (result != nullptr) write_sized(result, verified, "result");
  });
}

ferry_error* ferry_sign(const ferry_checkpoint* checkpoint, const ferry_sign_options* options, size_t* file_count) {
  return guard([&] {
    const ferry_sign_options given = read_sized(options, "options");
    const std::size_t count = sign(behind<const Checkpoint>(checkpoint), view(given.private_key),
                                   view(given.certificates), settings_of(given.settings, given.setting_count));
    if (file_count != nullptr) *file_count = count;
  });
}
