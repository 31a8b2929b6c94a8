#include "loader.hpp"

#include <unordered_map>

#include "format.hpp"
#include "header.hpp"
#include "split.hpp"

namespace ferry::gguf {
namespace {

/// The format has no checksums, so bytes that are claimed twice or never are the only sign of a damaged table.
void check_tiling(const Header& header, const Source& file, const Session& session) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> ranges;
  for (const Entry& entry : header.entries) {
    const std::uint64_t size = byte_size(entry.dtype, entry.shape);
    if (size > 0) ranges.emplace_back(header.data_start + entry.offset, size, entry.name);
  }
  std::sort(ranges.begin(), ranges.end());

  std::uint64_t last_begin = header.data_start;
  std::uint64_t end = header.data_start;
  std::uint64_t unclaimed = 0;
  const auto pass_to = [&](std::uint64_t begin) {
    unclaimed += begin - std::min(begin, end + padding_to(end, header.alignment));
  };
  for (const auto& [begin, size, name] : ranges) {
    const bool is_shared = begin == last_begin && begin + size == end;
    if (begin < end && !is_shared) malformed("the data of tensor ", quote(name), " overlaps another tensor's");
    pass_to(begin);
    last_begin = begin;
    end = begin + size;
  }
  pass_to(file.size());
  if (unclaimed > 0) session.flaw(concat(unclaimed, " bytes of its data belong to no tensor, and were left out"));
}

void add_tensors(const Header& header, const Source& file, Catalog& catalog) {
  for (const Entry& entry : header.entries) {
    const std::uint64_t start = within_tensor(entry.name, [&] {
      if (entry.offset % header.alignment != 0)
        malformed("its offset ", entry.offset, " is not a multiple of the alignment, ", header.alignment);
      // Of the tools that write big-endian files, one swaps the scales inside a block and one does not.
      if (header.is_big_endian && entry.dtype.block_elements > 1) {
        throw Error(Errc::unsupported, concat(entry.dtype.name, " blocks cannot be read from a big-endian file"),
                    "get the little-endian file, or make one with gguf-convert-endian");
      }
      return checked_add(header.data_start, entry.offset);
    });
    catalog.add_chunk(
        catalog.add_tensor({entry.name, entry.dtype, entry.shape}),
        {.source = file, .byte_offset = start, .flags = header.is_big_endian ? unsigned{FERRY_CHUNK_BIG_ENDIAN} : 0U});
  }
  check_tiling(header, file, catalog);
}

/// Gathers the files of one model, of which the first has the say on metadata.
class Model {
 public:
  Model(Catalog& catalog, bool keeps_split_keys) : catalog_(catalog), keeps_split_keys_(keeps_split_keys) {}

  std::uint64_t tensor_count() const { return tensor_count_; }

  void add(Header header, const Source& file) {
    for (std::size_t at = 0; at < header.metadata.entry_count(); ++at) {
      const std::string& key = header.metadata.key_at(at).text;
      if (key == alignment_key || (is_split_key(key) && !keeps_split_keys_)) continue;
      if (const auto known = metadata_.find(key); known == metadata_.end()) {
        catalog_.set_metadata(key, metadata_[key] = std::move(header.metadata.value_at(at)));
      } else if (known->second != header.metadata.value_at(at)) {
        catalog_.warn(concat("the parts disagree on metadata ", quote(key), "; kept the first"));
      }
    }
    add_tensors(header, file, catalog_);
    tensor_count_ += header.entries.size();
  }

 private:
  Catalog& catalog_;
  bool keeps_split_keys_;
  std::unordered_map<std::string, Value> metadata_;
  std::uint64_t tensor_count_ = 0;
};

void require_first_part(const Split& split, std::string_view name) {
  const auto first_name = split.name_of(0, name);
  if (first_name && split.index == 0) return;
  throw Error(Errc::invalid_argument,
              concat("it is only ", split.text(), " of a split model",
                     first_name ? "" : ", and its name does not lead to the others"),
              concat(first_name ? "open " + quote(*first_name)
                                : "open the first part by its path, with all named as NAME-00001-of-0000N.gguf is",
                     ", or pass -i split=part to take this part alone"));
}

void add_later_parts(const Split& first, std::string_view first_name, Model& model, Catalog& catalog) {
  for (std::uint64_t index = 1; index < first.count; ++index) {
    const std::string name = first.name_of(index, first_name).value();
    const Source file = catalog.open_file(name);
    within([&] { return "in " + quote(name); },
           [&] {
             Header header = read_header(file, catalog);
             const Split split = split_of(header.metadata);
             if (split.index != index || split.count != first.count)
               malformed("its metadata calls it ", split.text(), ", so it does not belong here");
             model.add(std::move(header), file);
           });
  }
  if (first.tensor_count && *first.tensor_count != model.tensor_count())
    malformed("its parts hold ", model.tensor_count(), " tensors, but the first says ", *first.tensor_count);
  catalog.note(concat("the model is split; all ", first.count, " parts were opened"));
}

}  // namespace

Match Loader::probe(const Input& input) const { return input.head.starts_with(magic) ? Match::certain : Match::no; }

void Loader::load(const Input& input, Catalog& catalog) const {
  Header header = read_header(input.source, catalog);
  const Split split = split_of(header.metadata);
  // An index opens every part itself.
  if (input.is_nested && split.name_of(0, input.name))
    return Model{catalog, false}.add(std::move(header), input.source);

  const bool is_split = split.count > 1;
  const bool takes_part_alone = is_split && catalog.option("split") == "part";
  if (takes_part_alone) {
    catalog.warn(concat("this is only ", split.text(), " of a split model"));
  } else if (is_split) {
    require_first_part(split, input.name);
  } else if (!input.is_nested && is_named_as_part(input.name)) {
    catalog.warn("it is named as one part of a split model, but its metadata does not say so; it was read alone");
  }

  Model model{catalog, takes_part_alone};
  model.add(std::move(header), input.source);
  if (is_split && !takes_part_alone) add_later_parts(split, input.name, model, catalog);
}

}  // namespace ferry::gguf
