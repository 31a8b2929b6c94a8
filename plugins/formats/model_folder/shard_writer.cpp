#include "shard_writer.hpp"

#include <set>

#include "common/json_writer.hpp"
#include "ferry/names.hpp"
#include "mega_index.hpp"
#include "names.hpp"

namespace ferry::index {
namespace {

constexpr std::string_view default_format = "safetensors";

std::string_view single_name_of(std::string_view name) {
  return name.substr(0, name.size() - (lower_case(name).ends_with(index_suffix) ? index_suffix.size() : 0));
}

std::vector<std::string> shard_names(std::string_view single_name, const ferry_format_identity& format,
                                     const Layout& layout) {
  const bool has_suffix = !suffix_of(single_name).empty() && layout.find_format(single_name);
  const std::string_view suffix = suffix_of(has_suffix ? single_name : format.folder_file_name);
  const std::string_view stem = single_name.substr(0, single_name.size() - (has_suffix ? suffix.size() : 0));
  std::vector<std::string> names;
  for (std::size_t part = 0; part < layout.part_count(); ++part) {
    const std::string_view asked = layout.part_name(part);
    if (asked.ends_with(suffix) && asked != file_of(single_name))
      names.push_back(concat(folder_of(single_name), asked));
  }
  if (names.size() == layout.part_count()) return names;
  names.clear();
  for (std::size_t part = 1; part <= layout.part_count(); ++part) {
    names.push_back(concat(stem, '-', five_digits(part), "-of-", five_digits(layout.part_count()), suffix));
  }
  return names;
}

std::string index_text(const Layout& layout, const std::vector<std::string>& shards, bool shards_hold_ties) {
  const CheckpointView checkpoint = layout.checkpoint();
  std::uint64_t total_size = 0;
  std::uint64_t total_parameters = 0;
  std::set<std::pair<std::size_t, std::size_t>> stored;
  for (std::size_t index = 0; index < checkpoint.size(); ++index) {
    const TensorInfo tensor = checkpoint.tensor(index);
    if (!is_utf8(tensor.name))
      throw Error(Errc::unsupported, "an index cannot store the tensor name " + quote(tensor.name));
    if (!shards_hold_ties || stored.emplace(tensor.tied_to.value_or(index), layout.part_of(index)).second)
      total_size += tensor.byte_size;
    if (!tensor.tied_to) total_parameters += element_count(tensor.shape);
  }
  JsonWriter json{2};
  json.begin_object().key("metadata").begin_object().member("total_parameters", total_parameters);
  json.member("total_size", total_size).end().key("weight_map").begin_object();
  for (std::size_t index = 0; index < checkpoint.size(); ++index)
    json.member(checkpoint.tensor(index).name, file_of(shards[layout.part_of(index)]));
  return json.end().end().take() + '\n';
}

}  // namespace

ferry_format_identity part_format(const Layout& layout, std::string_view single_name) {
  std::optional<ferry_format_identity> format;
  if (layout.part_format().empty() && single_name.find('.') != std::string_view::npos)
    format = layout.find_format(single_name);
  if (!format) format = layout.find_format(layout.part_format().empty() ? default_format : layout.part_format());
  if (!format)
    throw Error(Errc::unsupported, "no plugin writes " + quote(default_format), "choose the shards' format with --to");
  return *format;
}

std::string entry_name(const Layout& layout, std::string_view name) {
  if (single_name_of(name) != name) return std::string{name};
  // megatensors opens a model folder by its index, even for one shard.
  const bool is_mega_folder =
      layout.name().empty() && layout.checkpoint().size() > 0 && view(part_format(layout, name).name) == mega_format;
  return layout.part_count() > 1 || is_mega_folder ? index_name_for(name, layout) : std::string{name};
}

void write_weights(Layout& layout, std::string_view name) {
  std::string_view single_name = single_name_of(name);
  const ferry_format_identity format = part_format(layout, single_name);
  if (single_name.empty()) single_name = format.folder_file_name;
  const std::string entry = entry_name(layout, name);
  // A loader would take either of these for the checkpoint, so an old one of each must go.
  layout.supersede(single_name);
  layout.supersede(entry == single_name ? index_name_for(single_name, layout) : entry);
  if (entry == single_name) return layout.write_part(0, format.name, single_name);

  // An index names only the shards that have tensors, so it would lose one with nothing but metadata and a tree.
  if (layout.checkpoint().size() == 0)
    throw Error(Errc::unsupported, "it has no tensors to index", "write a single file");
  const std::vector<std::string> shards = shard_names(single_name, format, layout);
  if (view(format.name) == mega_format) return write_mega_shards(layout, entry, shards);
  for (std::size_t part = 0; part < shards.size(); ++part) layout.write_part(part, format.name, shards[part]);
  layout.create_file(entry).append(index_text(layout, shards, (format.traits & FERRY_HOLDS_TIES) != 0));
}

}  // namespace ferry::index
