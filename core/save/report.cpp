#include "save/report.hpp"

#include <charconv>
#include <cmath>

#include "common/json_writer.hpp"
#include "model/ledger.hpp"

namespace ferry::core {
namespace {

constexpr std::array<std::pair<std::uint32_t, std::string_view>, 5> action_words{{
    {FERRY_ACTION_DEQUANTISED, "dequantised"},
    {FERRY_ACTION_REARRANGED, "rearranged"},
    {FERRY_ACTION_FOLDED, "folded"},
    {FERRY_ACTION_TRANSFORMED, "transformed"},
    {FERRY_ACTION_QUANTISED, "quantised"},
}};

class Report {
 public:
  Report(const Checkpoint& written, const std::deque<Output>& outputs, bool reads_errors)
      : written_(written), outputs_(outputs), reads_errors_(reads_errors), files_of_(written.tensors().size()) {}

  std::string of(const Ledger& ledger, const LostFiles& lost) {
    json_.begin_object().member("input_count", ledger.entries.size()).member("output_count", written_.tensors().size());
    json_.key("companions").begin_array();
    add_companions();
    json_.end().key("files").begin_array();
    for (const Output& output : outputs_) add_file(output);
    json_.end().key("replaced").array(lost.replaced).key("removed").array(lost.removed).key("tensors").begin_array();
    std::vector<bool> is_accounted(written_.tensors().size());
    for (const Ledger::Entry& entry : ledger.entries) {
      add_input(entry);
      if (entry.tensor != FERRY_NO_TENSOR) is_accounted[entry.tensor] = true;
    }
    json_.end().key("added").begin_array();
    std::multimap<std::size_t, std::string_view> inputs_of;
    for (const Ledger::Branch& branch : ledger.branches)
      inputs_of.emplace(branch.tensor, ledger.entries[branch.entry].name);
    for (std::size_t index = 0; index < is_accounted.size(); ++index) {
      if (is_accounted[index]) continue;
      json_.new_line().begin_object();
      add_output(index);
      json_.key("inputs").begin_array();
      for (auto [input, end] = inputs_of.equal_range(index); input != end; ++input) json_.value(input->second);
      json_.end().end();
    }
    return json_.end().end().take() + '\n';
  }

 private:
  /// A folder's companions are written before its weights. An index, which may have its source's name too, follows
  /// them.
  void add_companions() {
    if (outputs_.front().holds_tensors()) return;
    const std::vector<std::string> offered = written_.companions();
    for (const Output& output : outputs_) {
      if (output.holds_tensors()) break;
      if (std::binary_search(offered.begin(), offered.end(), output.name())) json_.value(output.name());
    }
  }

  void add_file(const Output& output) {
    const std::vector<std::string_view> names = output.tensor_names();
    for (const std::string_view name : names) {
      auto& files = files_of_.at(written_.find(name));
      if (files.empty() || files.back() != &output) files.push_back(&output);
    }
    json_.new_line().begin_object().member("name", output.name()).member("bytes", output.planned_size());
    json_.member("tensor_count", names.size()).end();
  }

  /// The tensor whose bytes are stored for this one.
  std::size_t stored_as(std::size_t index) const {
    return files_of_[index].empty() ? std::min(index, written_.tensor(index).tied_to) : index;
  }

  void add_input(const Ledger::Entry& entry) {
    json_.new_line().begin_object().member("name", entry.name).member("dtype", entry.dtype.name);
    json_.key("shape").array(entry.shape).key("actions").array(actions_of(entry));
    if (!entry.made_from.empty()) json_.member("made_from", entry.made_from);
    if (entry.tensor == FERRY_NO_TENSOR) {
      json_.member("dropped_by", entry.dropped_by);
    } else {
      if (!entry.kept_because.empty()) json_.member("kept", entry.kept_because);
      add_output(entry.tensor);
    }
    json_.end();
  }

  std::vector<std::string_view> actions_of(const Ledger::Entry& entry) const {
    if (entry.tensor == FERRY_NO_TENSOR) return {"dropped"};
    if (entry.is_dropped_tie) return {"tied"};
    const Tensor& tensor = written_.tensor(entry.tensor);
    std::vector<std::string_view> words;
    if (!entry.made_from.empty()) words.emplace_back("computed");
    if (tensor.name != entry.name) words.emplace_back("renamed");
    for (const auto& [action, word] : action_words) {
      if ((entry.actions & action) != 0) words.push_back(word);
    }
    if ((entry.actions & (FERRY_ACTION_DEQUANTISED | FERRY_ACTION_QUANTISED)) == 0 && tensor.dtype != entry.dtype)
      words.emplace_back("cast");
    if (stored_as(entry.tensor) != entry.tensor) words.emplace_back("tied");
    if (words.empty()) words.emplace_back("copied");
    return words;
  }

  void add_output(std::size_t index) {
    const Tensor& tensor = written_.tensor(index);
    json_.member("output", tensor.name).member("output_dtype", tensor.dtype.name);
    if (reads_errors_ && tensor.error != nullptr) add_error(*tensor.error);
    if (stored_as(index) != index) json_.member("tied_to", written_.tensor(stored_as(index)).name);
    json_.member("bytes", tensor.byte_size()).key("files").begin_array();
    for (const Output* file : files_of_[stored_as(index)]) json_.value(file->name());
    json_.end();
  }

  /// With few digits, since the order of a sum decides the last ones.
  void add_error(const Source& source) {
    constexpr int digits = 4;
    double error = 0;
    source.read(0, std::as_writable_bytes(std::span{&error, 1}));
    if (!std::isfinite(error)) return;
    std::array<char, 32> text{};
    const auto written =
        std::to_chars(text.data(), text.data() + text.size(), error, std::chars_format::general, digits);
    json_.key("error").raw({text.data(), written.ptr});
  }

  const Checkpoint& written_;
  const std::deque<Output>& outputs_;
  bool reads_errors_;
  std::vector<std::vector<const Output*>> files_of_;
  JsonWriter json_;
};

}  // namespace

std::string report_json(const Checkpoint& source, const Checkpoint& written, const std::deque<Output>& outputs,
                        const LostFiles& lost, bool reads_errors) {
  Report report{written, outputs, reads_errors};
  return written.ledger ? report.of(*written.ledger, lost) : report.of(Ledger{source}, lost);
}

}  // namespace ferry::core
