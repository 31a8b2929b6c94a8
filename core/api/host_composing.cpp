#include "api/host_composing.hpp"

#include "api/handles.hpp"
#include "edit/models.hpp"
#include "ferry/merge_method.h"
#include "ferry/spelling.hpp"

namespace ferry::core {

ferry_error* host_explain(ferry_catalog* catalog, std::size_t tensor, ferry_str made_from) {
  return guard([&] {
    Checkpoint& checkpoint = behind<Catalog>(catalog).checkpoint();
    checkpoint.tensor(tensor).made_from = checkpoint.arena().intern(view(made_from));
  });
}

ferry_error* host_open_model(ferry_catalog* catalog, const ferry_model_request* request,
                             const ferry_checkpoint** model) {
  return guard([&] {
    const ferry_checkpoint*& out = required(model, "model");
    out = open_model(read_sized(request, "request"), behind<Catalog>(catalog)).release();
  });
}

ferry_error* host_take_companions(ferry_catalog* catalog, const ferry_checkpoint* model,
                                  const ferry_checkpoint** named) {
  return guard([&] {
    required(named, "named") = take_companions(behind<const Checkpoint>(model), behind<Catalog>(catalog)).release();
  });
}

ferry_error* host_find_merge_method(ferry_session* session, ferry_str name, ferry_merge_method* method, void** self) {
  return guard([&] {
    const Registry& registry = behind<Session>(session).context().registry;
    const Extension* found = registry.find(ExtensionKind::merge_method, view(name));
    if (found == nullptr) {
      std::vector<std::string> names;
      for (const Extension* known : registry.of_kind(ExtensionKind::merge_method)) names.push_back(known->name);
      throw Error(Errc::invalid_argument, "there is no merge method " + quote(view(name)),
                  choice_hint(view(name), names));
    }
    const Bound<ferry_merge_method> bound = found->bind<ferry_merge_method>();
    write_sized<ferry_merge_method>(method, bound, "method");
    required(self, "self") = bound.self;
  });
}

ferry_error* host_mount_files(ferry_catalog* catalog, const ferry_member* members, std::size_t count) {
  return guard([&] {
    std::vector<MountedFile> files;
    for (const ferry_member& member : items_of(members, count, "members"))
      files.push_back({std::string{view(member.name)}, &behind<const Source>(member.source)});
    behind<Catalog>(catalog).mount_files(files);
  });
}

ferry_error* host_load_instead(ferry_catalog* catalog, ferry_str name, const char* format) {
  return guard([&] { behind<Catalog>(catalog).load_instead(view(name), view(format)); });
}

}  // namespace ferry::core
