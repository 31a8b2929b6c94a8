#include "model/refusal.hpp"

#include <typeinfo>

#include "io/arena.hpp"

namespace ferry::core {
namespace {

class RefusedSource final : public Source {
 public:
  RefusedSource(const Source& real, std::shared_ptr<const Error> error)
      : Source(real.arena(), real.size()), real_(real), error_(std::move(error)) {}

  std::vector<const Source*> inputs() const override { return {&real_}; }
  [[noreturn]] void refuse() const { throw Error{*error_}; }

 private:
  void read_within_bounds(std::uint64_t /*offset*/, Bytes /*buffer*/) const override { refuse(); }

  const Source& real_;
  std::shared_ptr<const Error> error_;
};

}  // namespace

void Refusal::apply_to(Tensor& tensor) {
  if (tensor.chunks.empty() || is_refused(tensor)) return;
  Chunks chunks;
  for (Chunk chunk : tensor.chunks) {
    const Source*& guarded = guarded_[chunk.source];
    if (guarded == nullptr) guarded = &chunk.source->arena().make<RefusedSource>(*chunk.source, error_);
    chunk.source = guarded;
    chunks.push_back(std::move(chunk));
  }
  tensor.chunks = std::move(chunks);
}

bool is_refused(const Tensor& tensor) {
  if (tensor.chunks.empty()) return false;
  const Source& first = *tensor.chunks.front().source;
  return typeid(first) == typeid(RefusedSource);
}

void require_not_refused(const Tensor& tensor) {
  if (is_refused(tensor)) static_cast<const RefusedSource*>(tensor.chunks.front().source)->refuse();
}

}  // namespace ferry::core
