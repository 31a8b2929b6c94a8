#include "script.hpp"

#include <map>
#include <set>

#include "common/json_reader.hpp"
#include "torch/dtypes.hpp"

namespace ferry::torch_zip {
namespace {

using Names = std::vector<std::string>;

/// From `__parameters__ = ["weight", "bias", ]`.
void add_quoted(std::string_view line, Names& names) {
  for (std::size_t open = line.find('"'); open != std::string_view::npos; open = line.find('"')) {
    line.remove_prefix(open + 1);
    const std::size_t close = line.find('"');
    if (close == std::string_view::npos) malformed("a TorchScript class has an unclosed string");
    names.emplace_back(line.substr(0, close));
    line.remove_prefix(close + 1);
  }
}

class Declarations {
 public:
  explicit Declarations(const Records& records) : records_(records) {}

  std::optional<Names> operator()(std::string_view dotted_name) {
    const std::string module{dotted_name.substr(0, dotted_name.rfind('.'))};
    read_module(module);
    const auto found = classes_.find(std::string{dotted_name});
    return found == classes_.end() ? std::nullopt : std::optional{found->second};
  }

 private:
  void read_module(const std::string& module) {
    std::string record = "code/" + module;
    std::replace(record.begin(), record.end(), '.', '/');
    record += ".py";
    if (!records_read_.insert(lower_case(record)).second || !records_.has(record)) return;
    const std::string source = records_.read(record);
    Names* current = nullptr;
    for (const std::string_view line : split(source, '\n')) {
      if (line.starts_with("class ")) {
        const std::size_t bases = line.find("(Module)");
        current = bases == std::string_view::npos ? nullptr : &classes_[concat(module, '.', line.substr(6, bases - 6))];
      } else if (current != nullptr &&
                 (line.starts_with("  __parameters__ =") || line.starts_with("  __buffers__ ="))) {
        add_quoted(line, *current);
      }
    }
  }

  const Records& records_;
  std::set<std::string> records_read_;
  std::map<std::string, Names> classes_;
};

// model.json is a protocol buffer in JSON: members with default values are left out, and integers are strings.

std::span<const Value> list_in(const Value& object, std::string_view key) {
  const Value* list = object.find(key);
  return list != nullptr && list->is(Value::Kind::list) ? std::span{list->items} : std::span<const Value>{};
}

std::string text_in(const Value& object, std::string_view key) {
  const Value* text = object.find(key);
  return text == nullptr ? "" : text->text;
}

std::uint64_t number_from(const std::string& text) {
  if (text.empty()) return 0;
  if (const auto number = parse_number<std::uint64_t>(text)) return *number;
  malformed("model.json has the invalid number ", quote(text));
}

Shape numbers_in(const Value& object, std::string_view key) {
  Shape numbers;
  for (const Value& item : list_in(object, key))
    numbers.push_back(item.is(Value::Kind::integer) ? item.bits : number_from(item.text));
  return numbers;
}

Dtype dtype_named(const std::string& name) {
  const std::string lowered = lower_case(name);
  const auto* type = torch::type_for_global("torch." + (lowered == "float"    ? "float32"
                                                        : lowered == "double" ? "float64"
                                                                              : lowered));
  if (type == nullptr) throw Error(Errc::unsupported, "model.json has the unknown data type " + quote(name));
  return type->dtype;
}

class JsonScript {
 public:
  JsonScript(const Records& records, std::span<const Value> tensors, Catalog& catalog)
      : records_(records), tensors_(tensors), catalog_(catalog), allowance_(catalog) {
    allowance_.cover(0, records.entry("model.json").size);
  }

  void add_module(const Value& module, const std::string& prefix) {
    for (const Value& parameter : list_in(module, "parameters")) {
      const std::string name = joined(prefix, parameter);
      within_tensor(name, [&] {
        return tensor_at(number_from(text_in(parameter, "tensorId")));
      }).add_to(catalog_, name);
    }
    for (const Value& attribute : list_in(module, "attributes")) {
      if (text_in(attribute, "type") != "Tensor") continue;
      const std::string name = joined(prefix, attribute);
      within_tensor(name, [&] {
        return tensor_at(tensor_of_attribute(number_from(text_in(attribute, "id"))));
      }).add_to(catalog_, name);
    }
    for (const Value& child : list_in(module, "submodules")) add_module(child, joined(prefix, child) + '.');
  }

 private:
  std::string joined(const std::string& prefix, const Value& named) {
    std::string name = prefix + text_in(named, "name");
    allowance_.spend_text(name.size());
    return name;
  }

  /// A buffer is an attribute, whose value in "attributes.pkl" is a call on the tensor's index.
  std::uint64_t tensor_of_attribute(std::uint64_t id) {
    if (!attributes_) attributes_.emplace(records_.read_pickle("attributes.pkl"));
    return attributes_->root()[id].arguments()[0].natural();
  }

  torch::StoredTensor tensor_at(std::uint64_t id) {
    const Value* data = id < tensors_.size() ? tensors_[id].find("data") : nullptr;
    if (data == nullptr) malformed("model.json has no data for it");
    const Value& tensor = tensors_[id];
    const auto [bytes, is_new] = storages_.try_emplace(text_in(*data, "key"));
    if (is_new) bytes->second = records_.open(bytes->first);
    const torch::StoredTensor storage{.dtype = dtype::u8,
                                      .shape = {bytes->second.size()},
                                      .source = bytes->second,
                                      .location = text_in(tensor, "device")};
    return storage.view(dtype_named(text_in(tensor, "dataType")), number_from(text_in(tensor, "offset")),
                        numbers_in(tensor, "dims"), numbers_in(tensor, "strides"));
  }

  const Records& records_;
  std::span<const Value> tensors_;
  Catalog& catalog_;
  pickle::Allowance allowance_;
  std::map<std::string, Source> storages_;
  std::optional<pickle::Pickle> attributes_;
};

}  // namespace

torch::ScriptState script_state(const Records& records) { return Declarations{records}; }

void load_json_script(const Records& records, Catalog& catalog) {
  const Value model = read_json(records.read("model.json"), catalog.limit(Limit::objects));
  const Value* main = model.find("mainModule");
  if (main == nullptr) malformed("model.json has no 'mainModule'");
  JsonScript{records, list_in(model, "tensors"), catalog}.add_module(*main, "");
  catalog.note("a whole module was saved; it gives its state_dict(), without its code and other attributes");
}

}  // namespace ferry::torch_zip
