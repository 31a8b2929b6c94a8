#include "records.hpp"

namespace ferry::torch_zip {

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

Source Records::open(std::string_view name) const {
  const auto found = by_name_.find(lower_case(name));
  if (found == by_name_.end()) malformed("the archive lacks the record ", quote(name));
  return archive_.open(*found->second);
}

std::string Records::read(std::string_view name) const {
  const Source record = open(name);
  session_.check_limit(Limit::header_bytes, record.size(), "a record's size");
  record.verify();
  return record.read_all();
}

pickle::Pickle read_pickle(const Source& record, const Session& session) {
  record.verify();
  Cursor cursor{record};
  return {cursor, session};
}

}  // namespace ferry::torch_zip
