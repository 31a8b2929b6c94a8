#include "writer.hpp"

#include "mega/header.hpp"
#include "mega/keys.hpp"
#include "mega/metadata.hpp"
#include "mega/model_info.hpp"
#include "models/python_json.hpp"
#include "tensorplay_writer.hpp"

namespace ferry::mega {
namespace {

constexpr std::uint32_t crc32_of_footer_magic = 0x7C87B84C;

Entry entry_for(const TensorInfo& tensor, ChecksumKind checksum) {
  within_tensor(tensor.name, [&] {
    if (!has_dtype(tensor.dtype)) {
      throw Error(Errc::unsupported, "MEGA has no dtype " + printable(tensor.dtype.name),
                  tensor.dtype.block_elements > 1 ? "dequantise it with --dtype, or write a format that has it"
                                                  : "write a format that has it, such as .pt");
    }
    if (!is_utf8(tensor.name))
      throw Error(Errc::unsupported, "MEGA cannot store that name", "write a format that can, such as .pt");
  });
  Entry entry{std::string{tensor.name}, tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}};
  entry.pieces.emplace_back().checksum_kind = checksum;
  return entry;
}

void make_storable(Value& metadata, const Session& session) {
  std::vector<std::string_view> changed;
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    if (is_storable(metadata.value_at(at))) continue;
    metadata.value_at(at) = Value::string(config::python_json(metadata.value_at(at)));
    changed.push_back(metadata.key_at(at).text);
  }
  if (!changed.empty())
    session.warn(concat("MEGA has no type for the metadata ", quote_some(changed), "; stored as JSON text"));
}

}  // namespace

Writer::Options Writer::options_of(const Session& session) {
  Options options;
  options.checksum = checksum_named(session.option("checksum").value_or("crc32"));
  options.payload_checksum = checksum_named(session.option("payload-checksum").value_or("none"));
  options.compresses = session.option("compression") == "zstd";
  options.shuffles = session.flag_option("shuffle", false);
  options.level = std::int64_t(session.number_option("level", 3, 1, 22));
  options.max_ratio = double(session.number_option("max-percent", 98, 1, 100)) / 100;
  options.alignment = chosen_alignment(session);
  for (const char* name : {"level", "max-percent"}) {
    if (session.option(name) && !options.compresses)
      session.warn(concat("option -o ", quote(name), " does nothing without -o compression=zstd"));
  }
  return options;
}

std::uint32_t Writer::shuffle_width(const Dtype& type) const {
  return options_.shuffles && type.block_bytes > 1 ? type.block_bytes : 0;
}

void Writer::lay_out(Layout& layout) {
  options_ = options_of(layout);
  const CheckpointView checkpoint = layout.checkpoint();
  entries_.reserve(checkpoint.size());
  for (std::size_t index = 0; index < checkpoint.size(); ++index)
    entries_.push_back(entry_for(checkpoint.tensor(index), options_.checksum));

  // The index plugin marks the parts that it lists, and puts the model's description into the index.
  is_shard_ = layout.part_count() > 0 && checkpoint.metadata().find(key::shard_count) != nullptr;
  Value metadata = is_shard_ ? own_metadata(layout) : describe_model(layout);
  make_storable(metadata, layout);
  add_standard_keys(metadata, options_.alignment);
  add_tensorplay_keys(metadata, layout, is_shard_);
  if (is_shard_) {
    metadata.append(key::shard_index, Value::unsigned_integer(layout.part_index()));
    metadata.append(key::shard_count, Value::unsigned_integer(layout.part_count()));
  }
  fixed_key_count_ = metadata.entry_count();
  append_metadata(fixed_metadata_, metadata);

  const std::string draft = header(0, std::string(digest_size(options_.payload_checksum), '\0'));
  layout.check_limit(Limit::header_bytes, draft.size(), "the header's size");
  file_ = layout.create_file();
  file_.append(draft);
  file_.append_zeros(padding_to(draft.size(), options_.alignment));
  payload_start_ = file_.size();
  for (std::size_t index = 0; index < entries_.size(); ++index) append_tensor(index);
}

void Writer::append_tensor(std::size_t index) {
  std::vector<ferry_codec_step> steps;
  if (const std::uint32_t width = shuffle_width(entries_[index].dtype)) steps.push_back({"byte-shuffle", width});
  if (options_.compresses) steps.push_back({"zstd", options_.level});
  file_.append_tensor(index, {options_.checksum == ChecksumKind::none ? nullptr : name_of(options_.checksum), steps,
                              options_.compresses ? options_.max_ratio : 0});
}

std::string Writer::header(std::uint64_t payload_size, std::string_view payload_digest) const {
  Value late = Value::dict();
  if (is_shard_) late.append(key::shard_bytes, Value::unsigned_integer(payload_size, 64));
  if (options_.payload_checksum == ChecksumKind::sha256)
    late.append(key::payload_sha256, Value::string(hex(payload_digest)));
  if (options_.payload_checksum == ChecksumKind::crc32)
    late.append(key::payload_crc32, Value::unsigned_integer(load_le<std::uint32_t>(payload_digest.data()), 32));

  std::string bytes{magic};
  append_le(bytes, version);
  append_le<std::uint64_t>(bytes, entries_.size());
  append_le<std::uint64_t>(bytes, fixed_key_count_ + late.entry_count());
  bytes += fixed_metadata_;
  append_metadata(bytes, late);
  for (const Entry& entry : entries_) append_entry(bytes, entry, options_.compresses || options_.shuffles);
  return bytes;
}

// Readers know a footer only by four bytes near the end, which a tensor may hold too. Unused bytes after the last
// tensor are allowed. A writer cannot read its output, but no two runs of four bytes have the same CRC-32.
void Writer::keep_end_from_looking_like_a_footer() {
  while (file_.size() >= trailer_bytes &&
         load_le<std::uint32_t>(file_.digest("crc32", file_.size() - trailer_bytes, footer_magic.size()).data()) ==
             crc32_of_footer_magic) {
    file_.append_zeros(1);
  }
}

void Writer::finish(Layout& /*layout*/) {
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const Extent extent = file_.extent(index);
    Piece& piece = entries_[index].pieces.front();
    piece.offset = extent.offset - payload_start_;
    piece.stored_size = extent.size;
    piece.is_compressed = extent.encoded && options_.compresses;
    piece.shuffle_width = extent.encoded ? shuffle_width(entries_[index].dtype) : 0;
    piece.digest = extent.checksum;
  }
  const std::uint64_t stored_bytes = file_.size() - payload_start_;
  keep_end_from_looking_like_a_footer();
  const std::string digest =
      options_.payload_checksum == ChecksumKind::none
          ? ""
          : file_.digest(name_of(options_.payload_checksum), payload_start_, file_.size() - payload_start_);
  file_.patch(0, header(stored_bytes, digest));
}

}  // namespace ferry::mega
