#include "save/report.hpp"

#include "model/ledger.hpp"

namespace ferry::core {
namespace {

constexpr std::array<std::pair<std::uint32_t, std::string_view>, 4> action_words{{
    {FERRY_ACTION_DEQUANTISED, "dequantised"},
    {FERRY_ACTION_REARRANGED, "rearranged"},
    {FERRY_ACTION_FOLDED, "folded"},
    {FERRY_ACTION_TRANSFORMED, "transformed"},
}};

class Report {
 public:
  Report(const Checkpoint& written, const std::deque<Output>& outputs)
      : written_(written), outputs_(outputs), files_of_(written.tensors().size()) {}

  std::string of(const Ledger& ledger, const LostFiles& lost) {
    json_ = concat(R"({"input_count":)", ledger.entries.size(), R"(,"output_count":)", written_.tensors().size(),
                   R"(,"companions":[)");
    add_companions();
    json_ += R"(],"files":[)";
    for (const Output& output : outputs_) add_file(output);
    json_ += R"(],"replaced":[)";
    for (const std::string& name : lost.replaced) add_text(name);
    json_ += R"(],"removed":[)";
    for (const std::string& name : lost.removed) add_text(name);
    json_ += R"(],"tensors":[)";
    std::vector<bool> is_accounted(written_.tensors().size());
    for (const Ledger::Entry& entry : ledger.entries) {
      add_input(entry);
      if (entry.tensor != FERRY_NO_TENSOR) is_accounted[entry.tensor] = true;
    }
    json_ += R"(],"added":[)";
    std::multimap<std::size_t, std::string_view> inputs_of;
    for (const Ledger::Branch& branch : ledger.branches)
      inputs_of.emplace(branch.tensor, ledger.entries[branch.entry].name);
    for (std::size_t index = 0; index < is_accounted.size(); ++index) {
      if (is_accounted[index]) continue;
      begin_item();
      add_output(index);
      json_ += R"(,"inputs":[)";
      for (auto [input, end] = inputs_of.equal_range(index); input != end; ++input) add_text(input->second);
      json_ += "]}";
    }
    return std::move(json_ += "]}\n");
  }

 private:
  void separate() {
    if (json_.back() != '[' && json_.back() != '{') json_ += ',';
  }
  void begin_item() {
    separate();
    json_ += "\n{";
  }
  void add_text(std::string_view text) {
    separate();
    append_json_string(json_, text);
  }
  void add_member(std::string_view key, std::string_view text) {
    add_text(key);
    append_json_string(json_ += ':', text);
  }

  /// A folder's companions are written before its weights. An index, which may have its source's name too, follows
  /// them.
  void add_companions() {
    if (outputs_.front().holds_tensors()) return;
    const std::vector<std::string> offered = written_.companions();
    for (const Output& output : outputs_) {
      if (output.holds_tensors()) break;
      if (std::binary_search(offered.begin(), offered.end(), output.name())) add_text(output.name());
    }
  }

  void add_file(const Output& output) {
    const std::vector<std::string_view> names = output.tensor_names();
    for (const std::string_view name : names) {
      auto& files = files_of_.at(written_.find(name));
      if (files.empty() || files.back() != &output) files.push_back(&output);
    }
    begin_item();
    add_member("name", output.name());
    json_ += concat(R"(,"bytes":)", output.planned_size(), R"(,"tensor_count":)", names.size(), '}');
  }

  /// The tensor whose bytes are stored for this one.
  std::size_t stored_as(std::size_t index) const {
    return files_of_[index].empty() ? std::min(index, written_.tensor(index).tied_to) : index;
  }

  void add_input(const Ledger::Entry& entry) {
    begin_item();
    add_member("name", entry.name);
    add_member("dtype", entry.dtype.name);
    json_.append(R"(,"shape":)").append(shape_text(entry.shape)).append(R"(,"actions":[)");
    if (entry.tensor == FERRY_NO_TENSOR) {
      json_ += R"("dropped"])";
      add_member("dropped_by", entry.dropped_by);
    } else {
      add_actions(entry);
      json_ += ']';
      if (!entry.kept_because.empty()) add_member("kept", entry.kept_because);
      add_output(entry.tensor);
    }
    json_ += '}';
  }

  void add_actions(const Ledger::Entry& entry) {
    if (entry.is_dropped_tie) return add_text("tied");
    const Tensor& tensor = written_.tensor(entry.tensor);
    if (tensor.name != entry.name) add_text("renamed");
    for (const auto& [action, word] : action_words) {
      if ((entry.actions & action) != 0) add_text(word);
    }
    if ((entry.actions & FERRY_ACTION_DEQUANTISED) == 0 && tensor.dtype != entry.dtype) add_text("cast");
    if (stored_as(entry.tensor) != entry.tensor) add_text("tied");
    if (json_.back() == '[') add_text("copied");
  }

  void add_output(std::size_t index) {
    const Tensor& tensor = written_.tensor(index);
    add_member("output", tensor.name);
    add_member("output_dtype", tensor.dtype.name);
    if (stored_as(index) != index) add_member("tied_to", written_.tensor(stored_as(index)).name);
    json_.append(R"(,"bytes":)").append(std::to_string(tensor.byte_size())).append(R"(,"files":[)");
    for (const Output* file : files_of_[stored_as(index)]) add_text(file->name());
    json_ += ']';
  }

  const Checkpoint& written_;
  const std::deque<Output>& outputs_;
  std::vector<std::vector<const Output*>> files_of_;
  std::string json_;
};

}  // namespace

std::string report_json(const Checkpoint& source, const Checkpoint& written, const std::deque<Output>& outputs,
                        const LostFiles& lost) {
  Report report{written, outputs};
  return written.ledger ? report.of(*written.ledger, lost) : report.of(Ledger{source}, lost);
}

}  // namespace ferry::core
