#include "pooling.hpp"

#include "common/json_writer.hpp"
#include "expression.hpp"
#include "gguf_vocab/vocabulary.hpp"
#include "models/config.hpp"
#include "models/names.hpp"

namespace ferry::layout {
namespace {

constexpr std::string_view modules_file = "modules.json";

struct PoolingMode {
  std::uint32_t number;
  std::string_view name;
  std::string_view older_key;
};
constexpr auto pooling_modes = std::to_array<PoolingMode>({{1, "mean", "pooling_mode_mean_tokens"},
                                                           {2, "cls", "pooling_mode_cls_token"},
                                                           {3, "lasttoken", "pooling_mode_lasttoken"}});

Value companion_json(const CheckpointView& model, std::string_view name, const Session& session) {
  const auto file = model.companion(name);
  return file ? within([name] { return "in " + quote(name); }, [&] { return config::read_json(*file, session); })
              : Value{};
}

[[noreturn]] void no_such_step(std::string_view step) {
  throw Error(Errc::unsupported, concat("llama.cpp does not have ", step, ", so its embeddings would differ"),
              "for the encoder alone, name a folder without modules.json with --companions");
}

std::uint32_t pooling_type_in(const Value& settings, std::string_view file_name) {
  std::vector<std::string_view> chosen;
  for (std::size_t at = 0; settings.is(Value::Kind::dict) && at < settings.entry_count(); ++at) {
    const std::string& key = settings.key_at(at).text;
    const Value& value = settings.value_at(at);
    if (key.starts_with("pooling_mode") && is_true(value))
      chosen.emplace_back(key == "pooling_mode" ? value.text : key);
  }
  for (const PoolingMode& mode : pooling_modes) {
    if (chosen.size() == 1 && (chosen.front() == mode.name || chosen.front() == mode.older_key)) return mode.number;
  }
  no_such_step("the pooling of " + quote(file_name));
}

}  // namespace

std::optional<std::uint32_t> read_pooling_type(const CheckpointView& model, const Session& session) {
  std::optional<std::uint32_t> type;
  const Value modules = companion_json(model, modules_file, session);
  for (const Value& module : modules.items) {
    const std::string_view kind = models::leaf_of(vocab::member(module, "type").text);
    if (kind == "Pooling") {
      const std::string name = concat(vocab::member(module, "path").text, "/config.json");
      type = pooling_type_in(companion_json(model, name, session), name);
    } else if (kind != "Transformer" && kind != "Normalize") {
      no_such_step(concat("the module ", quote(kind), " of ", modules_file));
    }
  }
  return type;
}

void write_pooling_files(std::uint64_t pooling_type, std::uint64_t width, const CheckpointView& model,
                         Catalog& catalog) {
  const auto is_chosen = [pooling_type](const PoolingMode& mode) { return mode.number == pooling_type; };
  if (std::none_of(pooling_modes.begin(), pooling_modes.end(), is_chosen) || model.companion(modules_file)) return;
  JsonWriter modules{2};
  const auto add_module = [&modules](int index, std::string_view path, std::string_view kind) {
    modules.begin_object().member("idx", index).member("name", concat(index)).member("path", path);
    modules.member("type", concat("sentence_transformers.models.", kind)).end();
  };
  modules.begin_array();
  add_module(0, "", "Transformer");
  add_module(1, "1_Pooling", "Pooling");
  catalog.set_companion(modules_file, modules.end().take() + '\n');

  JsonWriter settings{2};
  settings.begin_object().member("word_embedding_dimension", width);
  for (const PoolingMode& mode : pooling_modes) settings.member(mode.older_key, is_chosen(mode));
  catalog.set_companion("1_Pooling/config.json", settings.end().take() + '\n');
}

}  // namespace ferry::layout
