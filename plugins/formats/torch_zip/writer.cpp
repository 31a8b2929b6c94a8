#include "writer.hpp"

#include "torch/dump.hpp"
#include "torch/records.hpp"

namespace ferry::torch_zip {
namespace {

constexpr std::string_view folder = "archive/";
constexpr std::uint64_t default_alignment = 64;
constexpr std::uint64_t widest_alignment = 1 << 30;

/// Empty if there is nothing to keep: that a torch file is in the "pt" format goes without saying.
std::string metadata_json(const Value& metadata) {
  if (metadata.entry_count() == 1 && metadata.key_at(0).text == "format" && metadata.value_at(0).text == "pt")
    return {};
  std::string json;
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    append_json_string(json += at == 0 ? '{' : ',', metadata.key_at(at).text);
    append_json_string(json += ':', metadata.value_at(at).text);
  }
  return json.empty() ? json : json + '}';
}

}  // namespace

// There is no ".format_version" record: it would promise torch that the layout is its own, byte for byte.
void Writer::lay_out(Layout& layout) {
  const CheckpointView checkpoint = layout.checkpoint();
  const std::uint64_t alignment = layout.number_option("alignment", default_alignment, 1, widest_alignment);
  const torch::Dump dump = torch::dump(layout, torch::Container::zip);

  archive_ = std::make_unique<zip::Builder>(layout.create_file(), alignment, layout.flag_option("crc", true));
  archive_->add_bytes(concat(folder, "data.pkl"), dump.pickle);
  archive_->add_bytes(concat(folder, ".storage_alignment"), std::to_string(alignment));
  if (layout.flag_option("byteorder-record", true)) archive_->add_bytes(concat(folder, "byteorder"), "little");
  for (std::size_t key = 0; key < dump.storages.size(); ++key) {
    archive_->add_tensor(concat(folder, "data/", key), dump.storages[key],
                         checkpoint.tensor(dump.storages[key]).byte_size);
  }
  archive_->add_bytes(concat(folder, "version"), "3\n");
  if (const std::string json = metadata_json(checkpoint.metadata()); !json.empty())
    archive_->add_bytes(concat(folder, torch::metadata_record), json);
}

}  // namespace ferry::torch_zip
