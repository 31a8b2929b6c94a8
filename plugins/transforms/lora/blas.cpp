// OpenBLAS is linked statically and hidden, so a host program's own BLAS and its settings are left alone. The build
// without threads is used, since the others start a pool when they load. That build has no lock on its table of scratch
// buffers, and two threads that get the same one compute wrong products; so the linker hands it ours instead.
#include "blas.hpp"

#include <cblas.h>

#include <cstring>

#include "ferry/checked.hpp"
#include "ferry/error.hpp"

namespace {

// It packs a block of a size of its own, a few MiB at most, and then at most deepest x longest_side values.
constexpr std::size_t scratch_bytes = 16 << 20;
constexpr std::size_t page_bytes = 4096;

thread_local void* lent_scratch = nullptr;

/// OpenBLAS goes by the model number, and gives a processor that is newer than itself its slowest kernels.
const char* best_kernels() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
    return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
#endif
  return nullptr;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names.
extern "C" {

void* __wrap_blas_memory_alloc(int /*thread*/) { return lent_scratch; }
void __wrap_blas_memory_free(void* /*scratch*/) {}

const char* __real_getenv(const char* name);
const char* __wrap_getenv(const char* name) {
  const char* value = __real_getenv(name);
  return value == nullptr && std::strcmp(name, "OPENBLAS_CORETYPE") == 0 ? best_kernels() : value;
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace ferry::lora {

Blas::Blas() {
  if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) return;
  throw Error(Errc::plugin, "the LoRA plugin was built with a threaded OpenBLAS",
              "build it with the serial one: Debian's libopenblas-serial-dev, or USE_THREAD=0");
}

std::unique_ptr<std::byte[]> Blas::take_scratch() {
  const std::lock_guard lock{mutex_};
  if (idle_scratch_.empty()) return std::make_unique_for_overwrite<std::byte[]>(scratch_bytes + page_bytes);
  auto scratch = std::move(idle_scratch_.back());
  idle_scratch_.pop_back();
  return scratch;
}

void Blas::add_product(float factor, const Matrix& left, const Matrix& right, std::size_t rows, std::size_t columns,
                       std::size_t depth, float* out, std::size_t out_stride) {
  auto scratch = take_scratch();
  lent_scratch = scratch.get() + padding_to(reinterpret_cast<std::uintptr_t>(scratch.get()), page_bytes);
  const auto way = [](const Matrix& matrix) { return matrix.is_transposed ? CblasTrans : CblasNoTrans; };
  cblas_sgemm(CblasRowMajor, way(left), way(right), blasint(rows), blasint(columns), blasint(depth), factor,
              left.values, blasint(left.stride), right.values, blasint(right.stride), 1, out, blasint(out_stride));
  const std::lock_guard lock{mutex_};
  idle_scratch_.push_back(std::move(scratch));
}

}  // namespace ferry::lora
