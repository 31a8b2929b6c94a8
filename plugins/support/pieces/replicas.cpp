#include "pieces/replicas.hpp"

namespace ferry::pieces {
namespace {

/// Dense and row-major, however they are stored.
Source values_of(const Replica& replica, Catalog& catalog) {
  // A view can repeat a few stored bytes without end.
  catalog.check_limit(Limit::expansion, byte_size(replica.dtype, replica.shape) / (replica.source.size() + 1024),
                      "the expansion of a replica that is compared");
  const ferry_tensor tensor = to_c(TensorInfo{"replica", replica.dtype, replica.shape});
  const ferry_chunk chunk = to_c(replica.chunk());
  const ferry_chunk* const chunks = &chunk;
  const ferry_source* values = nullptr;
  check(catalog.host()->source_gather(catalog.handle(), &tensor, &chunks, 1, {}, &values));
  return {catalog.host(), values};
}

}  // namespace

std::optional<std::uint64_t> chosen_rank(const Session& session) {
  if (!session.option(from_rank_option.name)) return std::nullopt;
  return session.number_option(from_rank_option.name, 0, 0, UINT64_MAX);
}

void refuse_chosen_rank(std::uint64_t rank) {
  throw Error(Errc::invalid_argument, concat("-i from-rank names rank ", rank, ", which has no file there"),
              "ranks count from 0");
}

bool are_equal(const Replica& one, const Replica& other, Catalog& catalog) {
  if (one.dtype != other.dtype || one.shape != other.shape) return false;
  if (element_count(one.shape) == 0) return true;
  if (!one.source || !other.source) return bool(one.source) == bool(other.source);
  if (one.storage_crc != 0 && one.storage_crc == other.storage_crc && one.byte_offset == other.byte_offset &&
      one.strides == other.strides && one.flags == other.flags)
    return true;
  return has_same_bytes(values_of(one, catalog), values_of(other, catalog));
}

void Differences::add(std::string_view name, const Source& first_file, const Source& other_file) {
  if (!contains(name)) files_.emplace(name, std::pair{first_file, other_file});
}

void Differences::add_stand_in(std::string_view name, Catalog& catalog) const {
  catalog.add_dense(name, dtype::u8, {1}, files_.find(name)->second.first, 0);
}

void Differences::refuse(Catalog& catalog) const {
  const auto chosen = chosen_rank(catalog);
  const std::string hint = concat(chosen ? concat("rank ", *chosen, " does not hold that, so pick another rank")
                                         : "pass -i from-rank=N to take that rank's values and drop the other ranks'",
                                  ", or leave it out with --root or --exclude");
  std::vector<std::string_view> names;
  for (const auto& [name, files] : files_) {
    if (!catalog.wants_tensor(name)) continue;
    names.push_back(name);
    catalog.refuse_reading(name,
                           concat("the ranks hold different values under the name ", quote(name), ", in ",
                                  quote(files.first.file_name()), " and ", quote(files.second.file_name())),
                           hint);
  }
  if (!names.empty()) catalog.note("these differ between the ranks, and are listed but not read: " + quote_some(names));
}

}  // namespace ferry::pieces
