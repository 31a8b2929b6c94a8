#include "verify/signatures.hpp"

#include "fill/verifier.hpp"
#include "io/plain_sources.hpp"

namespace ferry::core {
namespace {

/// What `call` leaves in a buffer.
template <class Call>
std::string text_from(const Call& call) {
  auto buffer = sized<ferry_buffer>();
  check(call(&buffer));
  const std::shared_ptr<void> owner = owning(buffer.owner, buffer.release);
  if (buffer.data == nullptr && buffer.size > 0) throw Error(Errc::plugin, "the signer gave a buffer with no data");
  return std::string{view(ferry_str{static_cast<const char*>(buffer.data), buffer.size})};
}

struct Pending {
  const FilePool::Member* file;
  std::string trailer;
};

Pending make_trailer(const Arena::Part& part, std::string_view private_key, std::string_view certificates,
                     Session& session) {
  const Extension* extension = session.context().registry.find(ExtensionKind::signer, part.format);
  if (extension == nullptr) {
    throw Error(Errc::unsupported, concat("format ", quote(part.format), " has no place for a signature"),
                "convert it to a format that 'ferry plugins' lists a signer for");
  }
  const auto* on_disk = dynamic_cast<const FileSource*>(part.source);
  if (on_disk == nullptr) throw Error(Errc::unsupported, "only a file on disk can be signed", "open it by its path");
  session.involve(*extension);
  const auto signer = extension->bind<ferry_signer>();
  const ferry_signer_call call{sizeof call, session.context().host(), &session,
                               part.source, to_c(certificates),       to_c(private_key)};
  std::string trailer = text_from([&](ferry_buffer* out) { return signer.sign(signer.self, &call, out); });
  if (trailer.empty()) throw Error(Errc::plugin, "the signer gave no signature");
  return {&on_disk->file(), std::move(trailer)};
}

void append_all(const std::vector<Pending>& pending) {
  for (const Pending& one : pending) one.file->require_unchanged();
  std::size_t touched = 0;
  try {
    for (const Pending& one : pending) {
      const os::File file{one.file->path(), os::File::Mode::update};
      if (file.status() != one.file->status())
        throw Error(Errc::io, quote(one.file->path().native()) + " changed while it was being signed");
      ++touched;
      file.write_at(one.file->status().size, std::as_bytes(std::span{one.trailer}));
      one.file->watch().accept_append(file);
      file.sync();
    }
  } catch (const Error&) {
    for (const Pending& one : std::span{pending}.first(touched))
      os::File{one.file->path(), os::File::Mode::update}.truncate(one.file->status().size);
    throw;
  }
}

}  // namespace

std::vector<FileSignature> check_signatures(const Checkpoint& checkpoint, std::string_view roots) {
  Session session{checkpoint.context(), FERRY_OPTION_READ, {}};
  std::vector<FileSignature> signatures;
  for (const Arena::Part& part : checkpoint.arena().parts) {
    FileSignature& signature =
        signatures.emplace_back(FileSignature{part.source->file_name(), FERRY_SIGNATURE_ABSENT, {}});
    const Extension* extension = session.context().registry.find(ExtensionKind::signer, part.format);
    if (extension == nullptr) continue;
    const auto signer = extension->bind<ferry_signer>();
    const ferry_signer_call call{sizeof call, session.context().host(), &session, part.source, to_c(roots), {}};
    signature.account =
        text_from([&](ferry_buffer* account) { return signer.check(signer.self, &call, &signature.status, account); });
  }
  return signatures;
}

std::size_t sign(const Checkpoint& checkpoint, std::string_view private_key, std::string_view certificates,
                 const Settings& settings) {
  Session session{checkpoint.context(), FERRY_OPTION_WRITE, settings};
  return within([&] { return "cannot sign " + checkpoint.name; },
                [&] {
                  std::vector<Pending> pending;
                  for (const Arena::Part& part : checkpoint.arena().parts)
                    pending.push_back(make_trailer(part, private_key, certificates, session));
                  if (pending.empty()) throw Error(Errc::unsupported, "it has no files that hold tensors");
                  // A signature would vouch for damage too.
                  Verifier verifier;
                  for (const Window* window : checkpoint.arena().checksummed_windows()) verifier.touch(*window);
                  Workers workers{checkpoint.context().budget};
                  verifier.conclude(workers);
                  session.conclude();
                  append_all(pending);
                  return pending.size();
                });
}

}  // namespace ferry::core
