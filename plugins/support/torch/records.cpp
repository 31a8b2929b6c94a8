#include "torch/records.hpp"

namespace ferry::torch {
namespace {

bool is_big_endian(const Records& records, const Session& session) {
  const std::string order = records.has("byteorder") ? records.read("byteorder")
                                                     : std::string{session.option("byteorder").value_or("little")};
  if (!is_one_of(order, "little big native")) malformed("the byte order ", quote(order), " is not known");
  return order == "big";
}

}  // namespace

Records::Records(Source file, const Session& session) : session_(session), archive_(file, session) {
  if (archive_.entries().empty()) return;
  const std::string& first = archive_.entries().front().name;
  const std::string folder = lower_case(first.substr(0, first.find('/') + 1));
  for (const zip::Entry& entry : archive_.entries()) {
    const std::string name = lower_case(entry.name);
    if (!name.starts_with(folder) || name.ends_with('/')) continue;
    // Two readers might each pick another one.
    if (!by_name_.emplace(name.substr(folder.size()), &entry).second)
      malformed("the archive has two records called ", quote(entry.name));
  }
}

const zip::Entry& Records::entry(std::string_view name) const {
  const auto found = by_name_.find(lower_case(name));
  if (found == by_name_.end()) malformed("the archive lacks the record ", quote(name));
  return *found->second;
}

std::string Records::read(std::string_view name) const {
  const Source record = open(name);
  session_.check_limit(Limit::header_bytes, record.size(), "a record's size");
  record.verify();
  return record.read_all();
}

Storages::Storages(const Records& records, const Session& session)
    : records_(&records), flags_(is_big_endian(records, session) ? FERRY_CHUNK_BIG_ENDIAN : 0) {}

StoredTensor Storages::operator()(pickle::Object id) {
  const StorageId storage{id};
  const auto [record, is_new] = opened_.try_emplace(storage.key);
  if (is_new) record->second = records_->open("data/" + storage.key);
  if (record->second.size() != storage.byte_size()) {
    malformed("storage ", quote(storage.key), " should have ", storage.byte_size(), " bytes, but its record has ",
              record->second.size());
  }
  return storage.with(record->second, flags_);
}

pickle::Pickle read_pickle(const Source& record, const Session& session) {
  record.verify();
  Cursor cursor{record};
  return {cursor, session};
}

}  // namespace ferry::torch
