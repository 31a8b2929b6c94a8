#include "save/report.hpp"

namespace ferry::core {

std::string report_json(const Checkpoint& source, const Checkpoint& written, const std::deque<Output>& outputs) {
  std::string json = concat(R"({"input_count":)", source.tensors().size(), R"(,"output_count":)",
                            written.tensors().size(), R"(,"files":[)");
  for (const Output& output : outputs) {
    append_json_string(json += json.back() == '[' ? "\n{\"name\":" : ",\n{\"name\":", output.name());
    json += concat(R"(,"bytes":)", output.planned_size(), '}');
  }
  return json + "]}\n";
}

}  // namespace ferry::core
