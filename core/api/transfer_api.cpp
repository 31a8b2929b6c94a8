// The embedding API: opening, saving, verifying, signing and scanning.
#include "api/context_handle.hpp"
#include "api/edit_api.hpp"
#include "api/handles.hpp"
#include "api/requests.hpp"
#include "load/scan.hpp"
#include "verify/signatures.hpp"
#include "verify/verify.hpp"

using namespace ferry;
using namespace ferry::core;

namespace {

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
      globals.reserve(file.globals.size());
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
    const ferry_verify_result verified =
        verify(required(context, "the context").shared, opening,
               {given.finite != 0,
                view(given.trust),
                on_finding,
                on_signature,
                {texts_of(given.includes, "a glob to include"), texts_of(given.excludes, "a glob to exclude")}});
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
