#include "compare/hash.hpp"

#include <numeric>

#include "ferry/source.hpp"
#include "fill/stretch_source.hpp"
#include "io/plain_sources.hpp"
#include "read/pass.hpp"

namespace ferry::core {
namespace {

constexpr std::string_view algorithm = "sha256";

/// For one thread.
class TensorHasher {
 public:
  TensorHasher(Arena& arena, Workers& workers)
      : arena_(arena), workers_(workers), reader_(workers.budget().block_bytes) {}

  std::string digest_of(const Pass& pass) {
    const std::uint64_t size = pass.tensor().byte_size();
    const std::uint64_t block = pass.tensor().dtype.block_bytes;
    const std::uint64_t stretch = std::max(pass.stretch_bytes(workers_.budget()) / block * block, block);
    // A digest reads its input in order, so each stretch is read once, as the pass requires.
    const auto read = [&](std::uint64_t offset, Bytes out) {
      pass.read(reader_, offset, out);
      workers_.advance(out.size());
    };
    return compute_digest(algorithm, StretchSource{std::make_unique<FunctionSource>(arena_, size, read), stretch});
  }

 private:
  Arena& arena_;
  Workers& workers_;
  TensorReader reader_;
};

std::string digest_of_all(const Checkpoint& checkpoint, const std::vector<std::string>& digests) {
  std::vector<std::size_t> by_name(digests.size());
  std::iota(by_name.begin(), by_name.end(), 0);
  std::sort(by_name.begin(), by_name.end(), [&](std::size_t one, std::size_t other) {
    return checkpoint.tensor(one).name < checkpoint.tensor(other).name;
  });
  std::string records;
  for (const std::size_t index : by_name) {
    const Tensor& tensor = checkpoint.tensor(index);
    for (const std::string_view text : {std::string_view{tensor.name}, tensor.dtype.name}) {
      append_le<std::uint64_t>(records, text.size());
      records += text;
    }
    append_le<std::uint64_t>(records, tensor.shape.size());
    for (const std::uint64_t extent : tensor.shape) append_le(records, extent);
    records += digests[index];
  }
  return compute_digest(algorithm, FunctionSource{checkpoint.arena(), records.size(), reading_memory(records.data())});
}

}  // namespace

Digests hash(const Checkpoint& checkpoint, Workers& workers) {
  require_digest(checkpoint.arena(), algorithm);
  require_proportionate(checkpoint);
  Verifier verifier;
  std::vector<std::pair<std::size_t, Pass>> passes;
  for (std::size_t index = 0; index < checkpoint.tensors().size(); ++index) {
    const Tensor& tensor = checkpoint.tensor(index);
    require_data(tensor);
    if (tensor.tied_to != FERRY_NO_TENSOR) continue;
    passes.emplace_back(index, Pass{tensor, verifier});
    workers.expect(tensor.byte_size());
  }
  std::vector<std::string> digests(checkpoint.tensors().size());
  std::atomic<std::size_t> next = 0;
  workers.run(passes.size(), [&] {
    TensorHasher hasher{checkpoint.arena(), workers};
    for (std::size_t at = next++; at < passes.size(); at = next++)
      digests[passes[at].first] = hasher.digest_of(passes[at].second);
  });
  verifier.conclude(workers);
  for (std::size_t index = 0; index < digests.size(); ++index) {
    if (const std::size_t twin = checkpoint.tensor(index).tied_to; twin != FERRY_NO_TENSOR)
      digests[index] = digests[twin];
  }
  return {digest_of_all(checkpoint, digests), std::move(digests)};
}

}  // namespace ferry::core
