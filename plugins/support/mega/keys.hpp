// The metadata keys that mean something to MEGA itself.
#pragma once

#include "ferry/value.hpp"

namespace ferry::mega {

namespace key {
inline constexpr std::string_view alignment = "general.alignment";
inline constexpr std::string_view architecture = "general.architecture";
inline constexpr std::string_view name = "general.name";
inline constexpr std::string_view basename = "general.basename";
inline constexpr std::string_view directory_format = "mega.tensor_info.format";
inline constexpr std::string_view payload_crc32 = "mega.hash.payload.crc32";
inline constexpr std::string_view payload_sha256 = "mega.hash.payload.sha256";
inline constexpr std::string_view shard_index = "mega.shard.index";
inline constexpr std::string_view shard_count = "mega.shard.count";
inline constexpr std::string_view shard_bytes = "mega.shard.payload.nbytes";

// A table has the keys "count" and "format" under its prefix.
inline constexpr std::string_view chunk_table = "mega.chunk_directory.";
inline constexpr std::string_view segment_table = "mega.segment_directory.";
inline constexpr std::string_view expert_table = "mega.moe.expert_table.";
inline constexpr std::string_view trust_prefix = "mega.trust.";

inline constexpr std::string_view container = "tensorplay.container";
inline constexpr std::string_view layout = "tensorplay.layout";
inline constexpr std::string_view byte_order = "tensorplay.byteorder";
inline constexpr std::string_view devices = "tensorplay.tensor_devices";
inline constexpr std::string_view checksum_kind = "tensorplay.checksum";
inline constexpr std::string_view checksums = "tensorplay.tensor_checksums";
}  // namespace key

/// Whether a footer overlay must not hold it, because the header's layout depends on it.
bool shapes_header(std::string_view name);

/// Whether it describes one file and not the model, so that a loader consumes it and a writer makes it anew.
bool is_structural(std::string_view name, const Value& value);

/// Adds the keys that megatensors puts in every file and index, unless the dict has them.
void add_standard_keys(Value& metadata, std::uint64_t alignment);

}  // namespace ferry::mega
