// The checks of a transform: its result must be the same however it is read.
#include <cmath>
#include <deque>
#include <random>

#include "conformance/trial.hpp"
#include "edit_flags.hpp"

namespace ferry::cli::conformance {
namespace {

/// A small model, and a matrix that is large enough for several tiles and blocks.
Case weights_of_several_tiles() {
  const Shape shape{523, 768};
  std::vector<float> values(element_count(shape));
  for (std::size_t at = 0; at < values.size(); ++at) values[at] = std::sin(float(at)) / float(1 + at % 61);
  const std::string_view bytes{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
  Case made = small_model();
  made.tensors.push_back({"large.weight", dtype::f32, shape, std::make_shared<const std::string>(bytes)});
  return made;
}

/// The transform's input and result in a context of their own. An empty `sample` stands for generated weights.
class Transformed {
 public:
  Transformed(const Trial& trial, const std::string& sample, const ContextOptions& options)
      : context_(trial.new_context(options)),
        input_(sample.empty() ? generated_.build(context_)
                              : context_.open(sample, {.settings = trial.setup().read_settings})),
        result_(edit(input_, edits_for(trial))) {}

  const Checkpoint& result() const { return result_; }
  bool differs_from_input() const { return summarise(result_) != summarise(widened_input()); }

 private:
  /// With a dtype, a transform that prepares casts has something to do; and in F32 no difference is rounded away.
  static Edits edits_for(const Trial& trial) {
    EditStep step{trial.extension().name};
    for (const std::string& typed : trial.setup().operands) step.operands.push_back(operand_of(typed, "--operand"));
    return {.steps = {step}, .dtype = "f32", .settings = trial.setup().write_settings};
  }

  /// Cast in a context without plugins, so that no transform sees it.
  Checkpoint widened_input() const {
    Checkpoint copy = empty_context().create();
    for (std::size_t index = 0; index < input_.size(); ++index) {
      const TensorInfo tensor = input_.tensor(index);
      copy.add_tensor(tensor,
                      tensor.has_data ? bytes_.emplace_back(input_.tensor_source(index).read_all()).data() : nullptr);
    }
    return edit(copy, {.dtype = "f32"});
  }

  Case generated_ = weights_of_several_tiles();
  mutable std::deque<std::string> bytes_;
  Context context_;
  Checkpoint input_;
  Checkpoint result_;
};

/// Runs `compare(sample, what one thread gives when it reads whole tensors)` for each input that the transform changes.
Conclusion for_each_changed_input(Trial& trial, std::string_view what_held,
                                  const std::function<void(const std::string&, const Checkpoint&)>& compare) {
  const std::vector<std::string>& samples = trial.setup().samples;
  std::size_t changed = 0;
  for (const std::string& sample : samples.empty() ? std::vector<std::string>{""} : samples) {
    trial.step("transforming " + (sample.empty() ? "generated weights" : quote(sample)));
    try {
      const Transformed plain{trial, sample, {.threads = 1}};
      if (!plain.differs_from_input()) continue;
      compare(sample, plain.result());
    } catch (const Error& error) {
      const bool is_refusal = error.code() == Errc::invalid_argument || error.code() == Errc::unsupported;
      if (!sample.empty() || !is_refusal) throw;
      return {concat("it refuses generated weights, so give it a SAMPLE: ", error.message()), true};
    }
    ++changed;
  }
  if (changed == 0) return {"it changed nothing; give it a SAMPLE, --operand or -o option that it acts on", true};
  return {concat(count_of(changed, "checkpoint"), ' ', what_held)};
}

void require_same_ranges(const Checkpoint& fresh, std::size_t index, const std::string& expected) {
  const Source source = fresh.tensor_source(index);
  std::mt19937_64 random{index};
  for (std::size_t attempt = 0; attempt < 48 && !expected.empty(); ++attempt) {
    // The last byte comes first, as it does for the last process of a shared conversion.
    const std::size_t offset = attempt == 0 ? expected.size() - 1 : random() % expected.size();
    const std::size_t count = std::min(expected.size() - offset, 1 + random() % (std::size_t{4} << attempt % 18));
    if (source.read(offset, count) == std::string_view{expected}.substr(offset, count)) continue;
    fail("tensor ", quote(fresh.tensor(index).name), " has other values when its ", count_of(count, "byte"),
         " at offset ", offset, " are read alone");
  }
}

Conclusion check_offsets(Trial& trial) {
  return for_each_changed_input(trial, "gave the same bytes at any offset",
                                [&](const std::string& sample, const Checkpoint& plain) {
                                  const Transformed fresh{trial, sample, {.threads = 1}};
                                  for (std::size_t index = 0; index < plain.size(); ++index) {
                                    if (plain.tensor(index).has_data)
                                      require_same_ranges(fresh.result(), index, plain.tensor_source(index).read_all());
                                  }
                                });
}

Conclusion check_threads(Trial& trial) {
  return for_each_changed_input(
      trial, "gave the same bytes at any thread count and budget",
      [&](const std::string& sample, const Checkpoint& plain) {
        for (const std::uint64_t memory_bytes : {128 << 10, 256 << 20}) {
          trial.step(concat("transforming on 8 threads in ", memory_bytes >> 10U, " KiB"));
          const Transformed shared{trial, sample, {.threads = 8, .memory_bytes = memory_bytes}};
          require_same(summarise(shared.result()), summarise(plain));
        }
      });
}

}  // namespace

std::vector<Check> transform_checks() { return {{"offsets", check_offsets}, {"threads", check_threads}}; }

}  // namespace ferry::cli::conformance
