// Writing a zip archive of stored, aligned records.
#pragma once

#include <deque>
#include <set>

#include "ferry/layout.hpp"

namespace ferry::zip {

class Builder {
 public:
  /// The archive starts where the file ends now. Each record's bytes start on a multiple of `alignment`. Without
  /// `with_crc`, every CRC is 0.
  Builder(Output file, std::uint64_t alignment, bool with_crc)
      : file_(file), start_(file.size()), alignment_(alignment), with_crc_(with_crc) {}

  // In lay_out.
  void add_bytes(std::string name, std::string_view bytes);
  /// The record holds `prefix` and then the tensor.
  void add_tensor(std::string name, std::size_t tensor, std::uint64_t byte_size, std::string_view prefix = {});
  /// The record holds a box of a tensor.
  void add_piece(std::string name, const Piece& piece, std::uint64_t byte_size, std::string_view prefix = {});

  /// In finish: fills in the CRCs, and writes the central directory.
  void finish();

 private:
  friend class Series;

  struct Record {
    std::string name;
    std::uint64_t size;
    std::uint32_t crc;                ///< Until finish, without the tensor.
    std::uint64_t header_offset = 0;  ///< From the archive's start.
    std::optional<std::size_t> extent = {};

    friend auto operator<=>(const Record&, const Record&) = default;
  };

  Record& start_record(std::string name, std::uint64_t size, std::string_view first_bytes);
  std::string directory_at(std::uint64_t file_offset) const;
  void fill_in_crcs();

  Output file_;
  std::uint64_t start_;
  std::uint64_t alignment_;
  bool with_crc_;
  std::vector<Record> records_;
};

/// Archives that more follows in their files, so that their directories are written in place. A checkpoint may have
/// millions with the same few lists of records, and each list is kept once.
class Series {
 public:
  /// In lay_out, after the archive's last record: makes room for its central directory.
  void add(Builder archive);
  /// In finish: fills in the CRCs and the directories.
  void finish();

 private:
  struct Archive {
    Output file;
    std::uint64_t start;
    std::uint64_t directory_offset;
    std::size_t first_extent;
    const std::vector<Builder::Record>* records;  ///< Their extents count from `first_extent`.
  };

  std::set<std::vector<Builder::Record>> record_lists_;
  std::deque<Archive> archives_;
};

}  // namespace ferry::zip
