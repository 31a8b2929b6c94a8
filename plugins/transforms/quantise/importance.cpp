#include "importance.hpp"

#include <cmath>

#include "ferry/cursor.hpp"

namespace ferry::quantise {
namespace {

constexpr std::string_view sums_ending = ".in_sum2";
constexpr std::string_view counts_ending = ".counts";

// Tensors NAME.in_sum2 of [experts, columns], and NAME.counts of [experts, 1].
ImportanceMatrix read_gguf_form(const Source& file, Catalog& catalog) {
  const ChildCheckpoint tensors = catalog.open_child(file, "imatrix", "gguf");
  ImportanceMatrix matrix;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const TensorInfo sums = tensors.tensor(index);
    if (!sums.name.ends_with(sums_ending)) continue;
    const std::string_view name = sums.name.substr(0, sums.name.size() - sums_ending.size());
    const auto counts = tensors.find(concat(name, counts_ending));
    if (!counts) malformed("it has sums for ", quote(name), ", but no counts");
    const std::uint64_t sum_count = element_count(sums.shape);
    const std::uint64_t divisor_count = element_count(tensors.tensor(*counts).shape);
    if (sums.dtype != dtype::f32 || tensors.tensor(*counts).dtype != dtype::f32 || divisor_count == 0 ||
        sum_count % divisor_count != 0)
      malformed("the sums and counts for ", quote(name), " are not F32, or do not fit each other");
    catalog.check_limit(Limit::tensors, divisor_count, "the number of experts");
    std::vector<float> divisors(divisor_count);
    tensors.tensor_source(*counts).read(0, divisors.data(), divisors.size() * sizeof(float));
    matrix.emplace(name, Importance{tensors.tensor_source(index), 0, sum_count, std::move(divisors)});
  }
  return matrix;
}

// A count of entries, each with the length of a name, the name, a divisor, a count and that many F32. All integers are
// i32. What may follow the entries only describes the text.
ImportanceMatrix read_older_form(const Source& file, const Session& session) {
  constexpr std::uint32_t longest_name = 1024;
  Cursor cursor{file};
  const auto entry_count = cursor.read_le<std::uint32_t>("the number of entries");
  if (entry_count > session.limit(Limit::tensors)) return {};
  ImportanceMatrix matrix;
  for (std::uint32_t entry = 0; entry < entry_count; ++entry) {
    const auto length = cursor.read_le<std::uint32_t>("the length of a name");
    if (length == 0 || length > longest_name) return {};
    const std::string name{cursor.read(length, "a name")};
    const auto divisor = std::max(cursor.read_le<std::int32_t>("a number of calls"), 1);
    const auto sum_count = cursor.read_le<std::uint32_t>("a number of sums");
    if (!matrix.emplace(name, Importance{file, cursor.position(), sum_count, {float(divisor)}}).second)
      malformed("it has two entries for ", quote(name));
    cursor.skip(std::uint64_t{sum_count} * sizeof(float), "the sums");
  }
  return matrix;
}

}  // namespace

void Importance::read(std::uint64_t row, std::span<float> means) const {
  source.read(offset + row * means.size_bytes(), means.data(), means.size_bytes());
  const float divisor = divisors[row * means.size() / (sum_count / divisors.size())];
  float largest = 0;
  for (float& mean : means) {
    // An expert that the text never reached has a count of 0.
    mean = divisor == 0 ? 0 : mean / divisor;
    if (!std::isfinite(mean) || mean < 0) {
      throw Error(Errc::malformed, "its entry in the importance matrix has a value that is negative or not finite",
                  "make the matrix again with llama-imatrix");
    }
    largest = std::max(largest, mean);
  }
  if (largest < std::numeric_limits<float>::min()) return std::fill(means.begin(), means.end(), 1.0F);
  // A power of two changes no choice of the searches, and keeps their sums from overflowing. A group whose columns all
  // had no importance would be stored as zeros, so each keeps a trace.
  constexpr float trace = 0x1p-40F;
  const float factor = std::ldexp(1.0F, -std::ilogb(largest));
  for (float& mean : means) mean = std::max(mean * factor, trace);
}

ImportanceMatrix open_importance_matrix(std::string_view path, Catalog& catalog) {
  constexpr std::string_view gguf_magic = "GGUF";
  const Source file = catalog.open_named(path);
  return within([] { return "cannot read the importance matrix"; },
                [&] {
                  const bool is_gguf = Cursor{file}.read(gguf_magic.size(), "its start") == gguf_magic;
                  ImportanceMatrix matrix = is_gguf ? read_gguf_form(file, catalog) : read_older_form(file, catalog);
                  if (!matrix.empty()) return matrix;
                  throw Error(Errc::malformed, "the file is none", "give --imatrix a file that llama-imatrix wrote");
                });
}

}  // namespace ferry::quantise
