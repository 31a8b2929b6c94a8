// The classes that a C++ plugin derives from. Const members may be called from several threads at once.
// Throw ferry::Error to fail.
#pragma once

#include "ferry/catalog.hpp"
#include "ferry/layout.hpp"

namespace ferry {

enum class Match : std::uint32_t { no = FERRY_MATCH_NO, likely = FERRY_MATCH_LIKELY, certain = FERRY_MATCH_CERTAIN };

/// A file or folder to probe or load.
struct Input {
  std::string_view name;                  ///< Without its folder; empty for memory and streams.
  Source source;                          ///< False for a folder.
  std::string_view head;                  ///< The file's first bytes, up to 4096.
  std::vector<std::string_view> entries;  ///< A folder's files, sorted, with those one level down as "sub/name".
  bool is_nested = false;                 ///< Another format opened it, as one of its parts.

  bool is_folder() const { return !source; }
  bool has_entry(std::string_view entry) const { return std::binary_search(entries.begin(), entries.end(), entry); }
};

class TensorLoader {
 public:
  virtual ~TensorLoader() = default;
  /// Goes by content; the core tries suffixes when every format says no.
  virtual Match probe(const Input& input) const = 0;
  /// Says where the tensors are, from headers alone.
  virtual void load(const Input& input, Catalog& catalog) const = 0;
  /// Passes every global of every pickle in the input to `admit_global`. A child that it opens is scanned too.
  virtual void scan(const Input& /*input*/, Catalog& /*catalog*/) const {}
};

/// A new one is made for each output.
class TensorWriter {
 public:
  virtual ~TensorWriter() = default;
  /// Says what goes where. The core then fills in the tensors.
  virtual void lay_out(Layout& layout) = 0;
  /// Patches headers and appends trailers, now that checksums and encoded sizes are known.
  virtual void finish(Layout& /*layout*/) {}
};

class Plan : public Session {
 public:
  explicit Plan(const ferry_plan_call& call) : Session(call.host, call.session), call_(call) {}

  CheckpointView checkpoint() const { return {host(), call_.checkpoint}; }
  /// 0 when the user set no limit.
  std::uint64_t max_part_bytes() const { return call_.max_part_bytes; }
  /// Whether tied tensors in one part are stored once.
  bool parts_hold_ties() const { return (call_.part_traits & FERRY_HOLDS_TIES) != 0; }

  /// Parts count from 0, and none may be left empty unless some tensor is given by boxes.
  void assign(std::size_t tensor, std::size_t part) { assign({tensor, {}, {}}, part); }
  /// A tensor's boxes must cover it exactly, one to a part at most. This asks for a container that holds pieces.
  void assign(const Piece& piece, std::size_t part) {
    check(host()->assign(call_.plan, part, piece.tensor, axes_or_null(piece.origin), axes_or_null(piece.extent)));
  }
  /// Asks for a part's file name, which a container may decline.
  void name_part(std::size_t part, std::string_view name) { check(host()->name_part(call_.plan, part, to_c(name))); }

 private:
  const ferry_plan_call& call_;
};

class Planner {
 public:
  virtual ~Planner() = default;
  /// Assigns all of every tensor once, or nothing to leave the plan to the next planner.
  virtual void plan(Plan& plan) const = 0;
};

class Policy {
 public:
  virtual ~Policy() = default;
  /// Verdict::none asks the next policy.
  virtual Verdict judge(std::string_view module, std::string_view name) const = 0;
};

/// A tensor's memory, with whatever keeps it alive.
struct Memory {
  void* data = nullptr;
  std::shared_ptr<void> owner;
};

class Location {
 public:
  virtual ~Location() = default;
  /// The tag of this memory if it is this location's, else empty.
  virtual std::string tag(const void* data) const = 0;
  /// Copies tagged memory to the host. Override it if the host cannot address that memory.
  virtual void read(const void* data, std::uint64_t offset, std::span<std::byte> buffer) const {
    std::memcpy(buffer.data(), static_cast<const std::byte*>(data) + offset, buffer.size());
  }
  /// Puts all of `bytes` at the tagged place, if the tag is this location's.
  virtual std::optional<Memory> restore(std::string_view tag, const Source& bytes) const = 0;
};

/// Used by one thread at a time.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  /// Gives the next bytes and returns their count, which is 0 only at the end.
  virtual std::size_t pull(std::span<std::byte> buffer) = 0;
};

class Codec {
 public:
  virtual ~Codec() = default;
  virtual std::unique_ptr<ByteStream> decode(const Source& input, std::int64_t parameter) const = 0;
  virtual std::unique_ptr<ByteStream> encode(const Source& /*input*/, std::int64_t /*parameter*/) const {
    throw Error(Errc::unsupported, "this codec only decodes");
  }
};

class Digest {
 public:
  virtual ~Digest() = default;
  virtual std::uint32_t size() const = 0;
  /// Reads all of `input`, in order.
  virtual void compute(const Source& input, std::span<std::byte> digest) const = 0;
};

enum class Signature : std::uint32_t {
  absent = FERRY_SIGNATURE_ABSENT,
  trusted = FERRY_SIGNATURE_TRUSTED,
  unanchored = FERRY_SIGNATURE_UNANCHORED,  ///< It fits the file, but no roots were given to judge the signer by.
  rejected = FERRY_SIGNATURE_REJECTED,
};

struct SignatureCheck {
  Signature status = Signature::absent;
  std::string account = {};  ///< One line: who signed what, or why the signature is rejected.
};

/// It has the name of the format whose files it signs. Keys and certificates are PEM text.
class Signer {
 public:
  virtual ~Signer() = default;
  /// The bytes that sign the file when they are appended to it. The signer's own certificate comes first.
  virtual std::string sign(const Source& file, std::string_view private_key, std::string_view certificates,
                           const Session& session) const = 0;
  /// `roots` may be empty.
  virtual SignatureCheck check(const Source& file, std::string_view roots, const Session& session) const = 0;
};

/// A second checkpoint that the user gave to a transform, such as an adapter. Its sources live as long as the result.
struct Operand {
  CheckpointView checkpoint;
  double strength;
  std::string_view name;  ///< For messages.
};

struct TransformInput {
  CheckpointView checkpoint;
  std::string_view dtype;  ///< What floats will be cast to afterwards, or empty.
  std::vector<Operand> operands;
  bool only_dequantises = false;  ///< No cast follows: `dtype` only asks for quantised weights as floats.
};

class Transform {
 public:
  virtual ~Transform() = default;
  /// Describes a new checkpoint and returns true, or returns false to let the input pass. The catalog starts with
  /// the input's metadata, tree and companions.
  virtual bool apply(const TransformInput& input, Catalog& catalog) const = 0;
  /// The files that stand for a folder given as an operand; see ferry_transform. The text must outlive the plugin.
  virtual const char* operand_files() const { return nullptr; }
};

}  // namespace ferry
