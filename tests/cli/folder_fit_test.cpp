// A model folder fits its config, or is not written.
#include <map>
#include <utility>

#include "ferry/dtype.hpp"
#include "support/command.hpp"

namespace ferry::test {
namespace {

using Shapes = std::map<std::string, Shape>;

std::string zeros(const Shapes& tensors) {
  std::string header;
  std::uint64_t end = 0;
  for (const auto& [name, shape] : tensors) {
    const std::uint64_t begin = std::exchange(end, end + 4 * element_count(shape));
    header += concat(header.empty() ? "{\"" : ",\"", name, R"(":{"dtype":"F32","shape":)", shape_text(shape),
                     R"(,"data_offsets":[)", begin, ',', end, "]}");
  }
  return safetensors_bytes(header + '}', std::string(end, '\0'));
}

Shapes llama(const std::string& prefix = "", std::uint64_t tokens = 8) {
  Shapes shapes{{prefix + "model.embed_tokens.weight", {tokens, 2}},
                {prefix + "model.norm.weight", {2}},
                {prefix + "lm_head.weight", {tokens, 2}}};
  for (const char* layer : {"model.layers.0.", "model.layers.1."}) {
    for (const char* norm : {"input_layernorm", "post_attention_layernorm"})
      shapes[concat(prefix, layer, norm, ".weight")] = {2};
    for (const char* linear :
         {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
      shapes[concat(prefix, layer, linear, "_proj.weight")] = {2, 2};
  }
  return shapes;
}

/// Commands run in it. Its folder "m" has a Llama of two layers, under the given class.
struct Folder : TempDir {
  explicit Folder(std::string_view name = "LlamaForCausalLM") {
    write("m/config.json",
          concat(R"({"architectures": [")", name, R"("], "vocab_size": 8, "hidden_size": 2, )",
                 R"("num_hidden_layers": 2, "layer_types": ["a", "b"], "tie_word_embeddings": false})"));
    write("m/model.safetensors", zeros(llama()));
  }

  std::string convert(Names arguments) const {
    arguments.insert(arguments.begin(), "convert");
    return ferry_ok(arguments, {path()}).err;
  }
  std::string refusal(Names arguments) const {
    arguments.insert(arguments.begin(), "convert");
    const Names before = names();
    std::string said = ferry_fails(arguments, {path()});
    CHECK(names() == before);
    return said;
  }
  int verify(const std::string& folder) const { return run_ferry({"verify", folder}, {path()}).status; }
};

TEST_CASE("folder fit: dropped layers need the config to follow, whether or not the class is known") {
  for (const char* name : {"LlamaForCausalLM", "NovelForCausalLM"}) {
    const Folder work{name};
    CHECK_CONTAINS(work.refusal({"m", "out", "--exclude", "*.layers.1.*"}), "try --config num_hidden_layers=1;");
    CHECK(work.convert({"m", "out", "--exclude", "*.layers.1.*", "--config", "num_hidden_layers=1"}).empty());
    CHECK_CONTAINS(read_file(work / "out/config.json"), R"("num_hidden_layers": 1, "layer_types": ["a"], "tie_)");
    CHECK(work.verify("out") == 0);
  }
}

TEST_CASE("folder fit: one matching name does not silence the check, in writing or in verifying") {
  const Folder work;
  Shapes wrapped = llama("net.");
  wrapped["lm_head.weight"] = {8, 2};
  wrapped.erase("net.lm_head.weight");
  work.write("m/model.safetensors", zeros(wrapped));
  CHECK(work.verify("m") == 1);
  CHECK_CONTAINS(work.refusal({"m", "out"}), "try --strip-prefix net.;");
  CHECK_CONTAINS(work.convert({"m", "partial", "--partial"}), "warning: the model is partial");
  work.convert({"m", "out", "--strip-prefix", "net."});
  CHECK(work.verify("out") == 0);
}

TEST_CASE("folder fit: all mismatches are listed at once") {
  const Folder work;
  Shapes other = llama("", 9);
  other.erase("model.norm.weight");
  work.write("other.safetensors", zeros(other));
  const std::string said = work.refusal({"other.safetensors", "out", "--companions", "m"});
  for (const char* part : {"'model.norm.weight'", "'lm_head.weight' is [9, 2], not [8, 2]", "--config vocab_size=9"})
    CHECK_CONTAINS(said, part);
  work.write("other.safetensors", zeros(llama("", 9)));
  CHECK(work.convert({"other.safetensors", "out", "--companions", "m", "--config", "vocab_size=9"}).find("warning") ==
        std::string::npos);
}

TEST_CASE("folder fit: a head may be left out only if it is tied or the weights are a bare model's") {
  const Folder work;
  CHECK_CONTAINS(work.refusal({"m", "out", "--exclude", "lm_head.*"}), "--config tie_word_embeddings=true");
  work.convert({"m", "out", "--exclude", "lm_head.*", "--config", "tie_word_embeddings=true"});
  work.convert({"m", "bare", "--root", "model", "--config", "architectures=[\"LlamaModel\"]"});
  work.write("bare/config.json", read_file(work / "m/config.json"));
  CHECK(work.verify("bare") == 0);
  CHECK_CONTAINS(work.convert({"bare", "again"}), "warning: the weights are those of the base model alone");
}

TEST_CASE("folder fit: old buffers may go, and further tensors get a warning") {
  const Folder work;
  Shapes old = llama();
  old["model.layers.0.self_attn.rotary_emb.inv_freq"] = {1};
  work.write("m/model.safetensors", zeros(old));
  CHECK(work.convert({"m", "a", "--exclude", "*.inv_freq"}).find("warning") == std::string::npos);
  old["value_probe.weight"] = {1, 2};
  work.write("more.safetensors", zeros(old));
  CHECK_CONTAINS(work.convert({"more.safetensors", "b", "--companions", "m"}), "pass by: 'value_probe.weight'");
}

TEST_CASE("folder fit: one shard of several is no model") {
  const Folder work{"NovelForCausalLM"};
  work.convert({"m", "s", "--max-shard-size", "250"});
  const std::string shard = "s/model-00001-of-00002.safetensors";
  CHECK_CONTAINS(work.refusal({shard, "out", "--companions", "s"}), "it lacks");
  CHECK_CONTAINS(work.refusal({shard, "out"}), "is only one shard of several");
  work.convert({shard, "shard.pt"});
  work.convert({"s/model.safetensors.index.json", "whole"});
}

TEST_CASE("folder fit: a model beside an adapter converts only once it is clear which is meant") {
  const Folder work;
  const std::string module = "base_model.model.model.layers.0.mlp.up_proj";
  work.write("m/adapter_config.json", R"({"peft_type": "LORA", "r": 1, "lora_alpha": 1})");
  work.write("m/adapter_model.safetensors",
             zeros({{module + ".lora_A.weight", {1, 2}}, {module + ".lora_B.weight", {2, 1}}}));
  for (const char* destination : {"out", "out.safetensors"})
    CHECK_CONTAINS(work.refusal({"m", destination}), "holds a model and an adapter");
  work.convert({"m", "tuned", "--lora", "m"});
  work.convert({"m", "untuned", "-i", "adapter=ignore"});
  for (const char* folder : {"tuned", "untuned"})
    CHECK(work.names(folder) == Names{"config.json", "model.safetensors"});
  work.convert({"m/adapter_model.safetensors", "adapter", "--companions", "m"});
  CHECK_CONTAINS(work.refusal({"untuned", "adapter", "--lora", "m", "--force"}), "on top of the new weights");
}

TEST_CASE("folder fit: another framework's suffix does not become a folder") {
  const Folder work;
  for (const char* name : {"a.onnx", "a.h5", "a.keras", "a.TFLite", "a.engine"})
    CHECK_CONTAINS(work.refusal({"m", name}), "which no plugin writes");
  work.convert({"m", "a.onnx/"});
}

TEST_CASE("folder fit: an unknown object is not converted to an empty file") {
  using namespace std::string_literals;
  const Folder work;
  work.write("forest.pkl",
             "\x80\x02"
             "cwoods\nForest\n)\x81."s);
  CHECK_CONTAINS(work.refusal({"forest.pkl", "out.safetensors"}), "the result would have no tensors");
  work.write("empty.pkl", "\x80\x02}."s);
  work.convert({"empty.pkl", "out.safetensors"});
}

TEST_CASE("folder fit: weights in a torch file are a reference too, for a class that nothing else describes") {
  const Folder dir{"UnknownForCausalLM"};
  dir.convert({"m", "old/", "--to", "pt"});
  CHECK_CONTAINS(dir.refusal({"old", "out/", "--include", "model.norm.weight"}), "it lacks 20 tensors");
  CHECK_CONTAINS(dir.refusal({"m/model.safetensors", "out/", "--companions", "old", "--add-prefix", "x."}),
                 "--strip-prefix x.");
  CHECK(dir.convert({"old", "out/"}).find("warning") == std::string::npos);
}

TEST_CASE("folder fit: a model lands beside an adapter only in the place of one that is there") {
  const Folder dir;
  dir.write("tuned/adapter_config.json", "{}");
  dir.write("tuned/adapter_model.safetensors", zeros({{"model.norm.diff", {2}}}));
  CHECK_CONTAINS(dir.refusal({"m", "tuned/", "--force"}), "would put that adapter on top");
  dir.write("diff.safetensors", zeros({{"model.norm.diff", {2}}}));
  CHECK_CONTAINS(dir.refusal({"m", "tuned/model.safetensors", "--lora", "diff.safetensors"}),
                 "would put that adapter on top");
  dir.convert({"m", "tuned/merged.safetensors", "--lora", "diff.safetensors"});
  dir.convert({"m", "tuned/model.safetensors"});
  dir.convert({"m", "tuned/", "--force", "--dtype", "bf16"});
}

TEST_CASE("folder fit: a number in the config cannot become text") {
  const Folder dir;
  CHECK_CONTAINS(dir.refusal({"m", "out/", "--config", "num_hidden_layers=two"}), "cannot be the text 'two'");
}

}  // namespace
}  // namespace ferry::test
