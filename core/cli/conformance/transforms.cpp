// The checks of a transform: its result must be the same however it is read.
#include <deque>

#include "conformance/computed.hpp"
#include "conformance/trial.hpp"
#include "edit_flags.hpp"

namespace ferry::cli::conformance {
namespace {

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

  Case generated_ = weights_of_several_tiles(0);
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

Conclusion check_offsets(Trial& trial) {
  return for_each_changed_input(
      trial, "gave the same bytes at any offset", [&](const std::string& sample, const Checkpoint& plain) {
        require_same_at_any_offset(Transformed{trial, sample, {.threads = 1}}.result(), plain);
        require_same_as_bf16(plain);
      });
}

Conclusion check_threads(Trial& trial) {
  return for_each_changed_input(
      trial, "gave the same bytes at any thread count and budget",
      [&](const std::string& sample, const Checkpoint& plain) {
        for (const std::uint64_t memory_bytes : trial_budgets) {
          trial.step(concat("transforming on 8 threads in ", memory_bytes >> 10U, " KiB"));
          const Transformed shared{trial, sample, {.threads = 8, .memory_bytes = memory_bytes}};
          require_same(summarise(shared.result()), summarise(plain));
        }
      });
}

}  // namespace

std::vector<Check> transform_checks() { return {{"offsets", check_offsets}, {"threads", check_threads}}; }

}  // namespace ferry::cli::conformance
