#include "pipeline.hpp"

namespace ferry::index {

bool is_component_folder(std::string_view folder) {
  return !folder.empty() && folder.find_first_of(concat("./", variant_mark)) + 1 == folder.size() &&
         !is_trainer_state(folder);
}

std::vector<Component> find_components(const std::vector<WeightName>& names) {
  std::vector<Component> components;
  for (std::size_t at = 0; at < names.size(); ++at) {
    const WeightName& name = names[at];
    const bool is_first = at == 0 || names[at - 1].folder != name.folder;
    if (!is_component_folder(name.folder) || (!is_first && names[at - 1].variant == name.variant)) continue;
    const std::string root = name.folder.substr(0, name.folder.size() - 1);
    components.push_back({is_first ? root : concat(root, variant_mark, name.variant), at});
  }
  return components;
}

Value metadata_of_component(const Value& metadata, std::string_view root, const std::vector<std::string>& roots) {
  Value own = Value::dict();
  for (std::size_t at = 0; at < metadata.entry_count(); ++at) {
    const std::string_view key = metadata.key_at(at).text;
    const std::string_view head = key.substr(0, key.find('.'));
    if (head == key || std::find(roots.begin(), roots.end(), head) == roots.end()) {
      own.append(key, metadata.value_at(at));
    } else if (head == root) {
      own.append(key.substr(head.size() + 1), metadata.value_at(at));
    }
  }
  return own;
}

}  // namespace ferry::index
