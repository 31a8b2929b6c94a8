// The records of a torch zip, which all lie in one folder of any name.
#pragma once

#include <unordered_map>

#include "torch/stored_tensor.hpp"
#include "zip/archive.hpp"

namespace ferry::torch {

inline constexpr std::string_view main_record = "data.pkl";
/// TensorFerry's own, which torch ignores: a JSON object of strings.
inline constexpr std::string_view metadata_record = ".data/ferry_metadata.json";

/// Names leave out the folder and, as in torch, match in any case.
class Records {
 public:
  Records(Source file, const Session& session);

  const zip::Archive& archive() const { return archive_; }
  bool has(std::string_view name) const { return by_name_.contains(lower_case(name)); }
  const zip::Entry& entry(std::string_view name) const;
  /// Its checksum is left to the core.
  Source open(std::string_view name) const { return archive_.open(entry(name)); }
  /// A whole record, verified.
  std::string read(std::string_view name) const;

 private:
  const Session& session_;
  zip::Archive archive_;
  std::unordered_map<std::string, const zip::Entry*> by_name_;
};

/// The ResolveId of a zip, which opens each record once, when it is first asked for. The records must outlive it.
class Storages {
 public:
  Storages(const Records& records, const Session& session);
  StoredTensor operator()(pickle::Object id);

 private:
  const Records* records_;
  std::uint32_t flags_;
  std::unordered_map<std::string, Source> opened_;
};

/// Verifies the record first.
pickle::Pickle read_pickle(const Source& record, const Session& session);

}  // namespace ferry::torch
