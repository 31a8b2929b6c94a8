// Putting tensors together from safetensors files that hold their pieces.
#pragma once

#include <map>

#include "pieces/cuts.hpp"
#include "safetensors/contents.hpp"

namespace ferry::hf_shards {

class Assembly {
 public:
  explicit Assembly(Catalog& catalog) : catalog_(catalog) {}

  /// Takes the dtypes and whole shapes of a file's tensors, if it has no metadata, as torch's merged files have not.
  bool declare_from_merged(const std::string& path);
  /// Takes a file's pieces and metadata. It may list all the tensors too.
  /// It also notes how they are cut in `cuts`, unless that is null or the files say how many they are.
  void add(const std::string& path, pieces::Cuts* cuts = nullptr);
  void finish() { collector_.move_to(catalog_); }

  /// How many files there should be, if they say.
  std::optional<std::uint64_t> file_count() const { return file_count_; }

 private:
  std::unique_ptr<safetensors::Contents> read_header(const Source& file, const std::string& path) const;
  void declare_listed(const std::string& json, const Source& file);
  void take_file_count(const std::string* text);
  void merge_metadata(const safetensors::Header& header);

  Catalog& catalog_;
  pieces::Collector collector_{pieces::Repeats::overlap};
  std::map<std::string, std::string> metadata_;
  std::string first_path_;
  std::optional<std::uint64_t> file_count_;
};

}  // namespace ferry::hf_shards
