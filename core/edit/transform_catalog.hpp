// The checkpoint that a transform is describing, with what the transform tells about it.
#pragma once

#include "load/catalog.hpp"
#include "model/ledger.hpp"

namespace ferry::core {

class TransformCatalog final : public Catalog {
 public:
  TransformCatalog(Session& session, Checkpoint& result, const Checkpoint& input)
      : Catalog(session, result), input_(input) {}

  void copy_tensor(const Checkpoint& from, std::size_t index, std::string_view name) override;
  void derive(std::size_t tensor, std::size_t input_tensor, std::uint32_t actions);
  const Source& open_named(const std::string& path);

  /// Once the transform has returned: gives the tensors that it said nothing of the origin that host.h promises.
  void derive_the_rest(bool has_operands);

  const std::vector<Derivation>& derivations() const { return derivations_; }
  const std::vector<const Source*>& named_files() const { return named_files_; }

 private:
  const Checkpoint& input_;
  std::vector<Derivation> derivations_;
  std::vector<const Source*> named_files_;
};

}  // namespace ferry::core
