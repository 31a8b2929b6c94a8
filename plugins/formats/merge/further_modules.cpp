// sentence-transformers keeps the layers after its transformer in folders of their own, which are companions here.
#include "assembly.hpp"
#include "model_files.hpp"
#include "models/files.hpp"
#include "models/python_json.hpp"

namespace ferry::merge {
namespace {

constexpr auto module_weight_files = std::to_array<std::string_view>({"model.safetensors", "pytorch_model.bin"});

std::optional<Source> weights_in(const InputModel& model, const std::string& folder) {
  for (const std::string_view file : module_weight_files) {
    if (auto found = model.checkpoint().companion(concat(folder, '/', file))) return found;
  }
  return std::nullopt;
}

/// Such as "2_Dense".
std::set<std::string> folders_with_weights(const InputModel& model) {
  std::set<std::string> folders;
  for (const std::string& name : model.checkpoint().companions()) {
    const std::string folder = name.substr(0, name.find('/'));
    if (parse_number<unsigned>(folder.substr(0, folder.find('_'))) && weights_in(model, folder)) folders.insert(folder);
  }
  return folders;
}

/// Such a module is merged as a head is: by the last slice.
Recipe recipe_for_folder(const Recipe& recipe, const std::string& folder) {
  const Module& last = recipe.modules.back();
  Recipe own = recipe;
  own.modules = {{"", {last.slices.back()}, false, last.parameters}};
  own.models.clear();
  Slice& slice = own.modules.front().slices.front();
  const std::optional<std::size_t> base = slice.base;
  for (SliceSource& source : slice.sources) {
    const Reference& model = recipe.models[source.model];
    if (source.model == base) slice.base = own.models.size();
    source.model = own.models.size();
    own.models.push_back({concat(model.path, '/', folder), "", concat(model.text, '/', folder)});
  }
  return own;
}

/// The merge, as the bytes of a safetensors file.
std::string merged_file(const Recipe& recipe, Catalog& catalog) {
  InputModels inputs;
  for (const Reference& model : recipe.models)
    inputs.emplace_back(model, inputs.empty() ? nullptr : &inputs.front(), catalog);
  Mismatches mismatches;
  const Outline outline = outline_merge(recipe, inputs, mismatches, catalog);
  const Assembly assembly{recipe, inputs, outline, nullptr, catalog};
  for (const OutputTensor& tensor : outline.tensors) assembly.check(tensor, mismatches);
  mismatches.fail_if_any();

  Value header = Value::dict();
  std::string data;
  for (const OutputTensor& tensor : outline.tensors) {
    const View values = assembly.result_of(tensor);
    const Source bytes = values.bytes();
    catalog.check_limit(Limit::header_bytes, checked_add(data.size(), bytes.size()), "the size of a module's weights");
    Value shape = Value::list();
    for (const std::uint64_t extent : values.shape()) shape.items.push_back(Value::integer(std::int64_t(extent)));
    const Value begin = Value::integer(std::ssize(data));
    data += bytes.read_all();
    Value entry = Value::dict();
    entry.append("dtype", Value::string(values.dtype().name));
    entry.append("shape", shape);
    entry.append("data_offsets", Value::list({begin, Value::integer(std::ssize(data))}));
    header.append(tensor.name, entry);
  }
  std::string text = config::python_json(header);
  text.append(padding_to(text.size(), sizeof(std::uint64_t)), ' ');
  std::string size;
  for (std::size_t byte = 0; byte < sizeof(std::uint64_t); ++byte) size += char(text.size() >> (8 * byte));
  return size + text + data;
}

/// Named companions give a module's settings, but its weights are the models'.
void copy_module(const InputModel& model, const std::string& folder, Catalog& catalog) {
  for (const std::string_view file : module_weight_files) {
    const std::string path = concat(folder, '/', file);
    if (const auto weights = model.checkpoint().companion(path)) {
      catalog.check_limit(Limit::header_bytes, weights->size(), "the size of a module's weights");
      catalog.set_companion(path, weights->read_all());
    } else {
      catalog.remove_companion(path);
    }
  }
}

}  // namespace

void write_further_modules(const Recipe& recipe, const InputModels& inputs, const ModelFiles& files, Catalog& catalog) {
  for (const std::string& folder : folders_with_weights(inputs.front())) {
    const auto differs = [&](const InputModel& other) {
      const auto weights = weights_in(other, folder);
      return weights && !has_same_bytes(*weights, *weights_in(inputs.front(), folder));
    };
    if (std::none_of(inputs.begin(), inputs.end(), differs)) {
      if (files.are_named) copy_module(inputs.front(), folder, catalog);
      continue;
    }
    for (const SliceSource& source : recipe.modules.back().slices.back().sources) {
      if (weights_in(inputs[source.model], folder)) continue;
      throw Error(Errc::invalid_argument,
                  concat(quote(inputs[source.model].label()), " lacks the module ", quote(folder),
                         ", whose weights differ among the other models"),
                  "copy that folder into it from the model that should stand in for it");
    }
    const std::string bytes = merged_file(recipe_for_folder(recipe, folder), catalog);
    for (const std::string_view file : module_weight_files) catalog.remove_companion(concat(folder, '/', file));
    catalog.set_companion(concat(folder, '/', module_weight_files.front()), bytes);
  }
}

}  // namespace ferry::merge
