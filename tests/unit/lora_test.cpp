// Which of a base's tensors an adapter changes, by its names and its config.
#include "lora_rig.hpp"

namespace ferry::test::lora {
namespace {

TEST_CASE("lora: every dialect finds its module") {
  const std::vector<std::pair<std::string, Tensors>> cases{
      {"blocks.0.q", pair_for("base_model.model.blocks.0.q", ".lora_A.default.weight", ".lora_B.default.weight") +
                         Tensors{{"base_model.model.blocks.0.q.alpha", {1}, {1}}}},
      {"model.diffusion_model.blocks.0.q", pair_for("diffusion_model.blocks.0.q")},
      {"video_model.blocks.0.q", pair_for("pipe.dit.blocks.0.q")},
      {"blocks.0.q", pair_for("transformer.blocks.0.q", ".lora.down.weight", ".lora.up.weight")},
      {"blocks.0.q", pair_for("module._orig_mod.blocks.0._checkpoint_wrapped_module.q")},
      {"a.to_out.0", pair_for("unet.a.processor.to_out", "_lora.down.weight", "_lora.up.weight")},
      {"text_model.a.q",
       pair_for("text_encoder.text_model.a.q", ".lora_linear_layer.down.weight", ".lora_linear_layer.up.weight")},
      {"transformer_blocks.0.to_q", pair_for("lora_unet_transformer_blocks_0_to_q")},
      {"blocks.0.self_attn.q", pair_for("lora_unet__blocks_0_self_attn_q")},
      {"blocks.0.self_attn.q", pair_for("lycoris_blocks_0_self_attn_q")},
      {"cond_stage_model.transformer.text_model.a.fc1", pair_for("lora_te_text_model_a_fc1")},
      {"language_model.model.layers.0.q", pair_for("model.language_model.layers.0.q")},
  };
  for (const auto& one : cases) {
    CAPTURE(one.second.front().name);
    Rig rig;
    const std::string name = one.first + ".weight";
    CHECK(read_as<float>(rig.fold(ones({"other.weight", name}), one.second), name) == Floats{3});
    for (const char* doubt : {"warning", "another prefix"}) CHECK(rig.ferry.notices().find(doubt) == std::string::npos);
  }
}

TEST_CASE("lora: a prefix picks its part of a pipeline") {
  Rig rig;
  const Tensors base = ones({"text_encoder.text_model.a.q.weight", "text_encoder_2.text_model.a.q.weight"});
  const Checkpoint result = rig.fold(base, pair_for("lora_te2_text_model_a_q"));
  CHECK(read_as<float>(result, base[0].name) == Floats{1});
  CHECK(read_as<float>(result, base[1].name) == Floats{3});
  CHECK_CONTAINS(rig.refusal(base, pair_for("unet.a.q")), "no match");
}

TEST_CASE("lora: the two transformers of a pipeline are told apart") {
  Rig rig;
  const Tensors first = pair_for("transformer.a.q");
  const Tensors second = pair_for("transformer_2.a.q");
  CHECK_CONTAINS(rig.refusal(ones({"transformer.a.q.weight"}), second), "no match");
  CHECK_CONTAINS(rig.refusal(ones({"transformer_2.a.q.weight"}), first), "no match");
  CHECK_CONTAINS(rig.refusal(ones({"text_encoder.a.q.weight"}), first), "no match");
  CHECK(read_as<float>(rig.fold(ones({"a.q.weight"}), second), "a.q.weight") == Floats{3});
  const Checkpoint folder = rig.ferry.open(rig.save(ones({"a.q.weight"}), "transformer/"));
  CHECK(read_as<float>(edit(folder, {.adapters = {{rig.save(first)}}}), "a.q.weight") == Floats{3});
  CHECK_CONTAINS(failure_of([&] { edit(folder, {.adapters = {{rig.save(second)}}}); }).message(), "no match");
}

TEST_CASE("lora: one part of a model never folds into another") {
  Rig rig;
  const auto refusal = [&](const std::string& base, const std::string& adapter) {
    return rig.refusal(ones({base + "encoder.q.weight"}), pair_for(adapter + "encoder.q"));
  };
  CHECK_CONTAINS(refusal("text_model.", "vision_model."), "no match");
  CHECK_CONTAINS(refusal("vision_model.", "text_model."), "no match");
  CHECK_CONTAINS(refusal("vision_model.", "text_encoder."), "no match");
  CHECK_CONTAINS(refusal("model.", "acoustic."), "no match");
  CHECK_CONTAINS(refusal("acoustic.", "model."), "no match");
  for (const char* prefix : {"bert.", "text_model.", "vision_model."}) {
    const std::string path = concat(prefix, "encoder.q");
    CHECK(value_of(rig.fold(ones({path + ".weight"}), pair_for("encoder.q")), path + ".weight") == 3);
    CHECK(value_of(rig.fold(ones({"encoder.q.weight"}), pair_for(path)), "encoder.q.weight") == 3);
  }
}

TEST_CASE("lora: a class tells the tower where the names do not") {
  Rig rig;
  const Tensors both = ones({"text_model.encoder.q.weight", "vision_model.encoder.q.weight"});
  CHECK_CONTAINS(rig.refusal(both, pair_for("encoder.q")), "ambiguous");
  const std::string for_vision = rig.save_peft(
      pair_for("encoder.q"), R"({"r": 1, "lora_alpha": 1, "auto_mapping": {"base_model_class": "CLIPVisionModel"}})");
  const Checkpoint result = rig.fold(both, for_vision);
  CHECK(value_of(result, both[0].name) == 1);
  CHECK(value_of(result, both[1].name) == 3);

  const Checkpoint bare = rig.open_folder(ones({"encoder.q.weight"}), R"({"architectures": ["CLIPVisionModel"]})");
  CHECK(value_of(edit(bare, {.adapters = {{for_vision}}}), "encoder.q.weight") == 3);
  const Edits for_text{.adapters = {{rig.save(pair_for("text_model.encoder.q"))}}};
  CHECK_CONTAINS(failure_of([&] { edit(bare, for_text); }).message(), "no match");
}

TEST_CASE("lora: skipping is suggested only for a part that the base lacks") {
  Rig rig;
  const Tensors base = ones({"a.q.weight"});
  const Tensors fitting = pair_for("unet.a.q");
  CHECK_CONTAINS(rig.failure(base, fitting + pair_for("text_encoder.b.q")).hint(), "--skip-unmatched");
  for (const Tensors& adapter : {fitting + pair_for("unet.b.q"), fitting + ones({"unet.b.hada_w1_a"}),
                                 pair_for("text_encoder.b.q"), fitting + ones({"v_head.weight"})})
    CHECK(rig.failure(base, adapter).hint().find("--skip-unmatched") == std::string::npos);
}

TEST_CASE("lora: a base of codes that cannot be dequantised is refused") {
  Rig rig;
  const std::string adapter = rig.save(pair_for("m"));
  for (const Dtype& stored : {dtype::f8_e4m3, dtype::u8}) {
    Checkpoint base = rig.ferry.create();
    const std::uint8_t code = 0x38;
    base.add_tensor({"m.weight", stored, Shape{1, 1}}, &code);
    CHECK_CONTAINS(failure_of([&] { edit(base, {.adapters = {{adapter}}}); }).message(),
                   concat("'m.weight' is ", stored.name));
  }
}

TEST_CASE("lora: alpha comes from the header, a config beside a renamed file, or the option") {
  Rig rig;
  const Tensors base = ones({"m.weight"});
  const Tensors pair = pair_for("base_model.model.m");
  const std::string bare = rig.save(pair);
  CHECK_CONTAINS(rig.failure(base, bare).hint(), "-o lora-alpha=");
  CHECK(value_of(rig.fold(base, bare, {{"lora-alpha", "2.5"}}), "m.weight") == 6);
  CHECK_CONTAINS(failure_of([&] { rig.fold(base, bare, {{"lora-alpha", "nan"}}); }).message(), "not a number");

  const auto with_header = [&](const std::string& key, const std::string& value) {
    const std::string path = rig.dir / concat(key, value, ".safetensors");
    edit(rig.ferry.open(bare), {.metadata = {{key, value}}}).save(path);
    return path;
  };
  for (const char* key : {"lora_alpha", "network_alpha", "alpha"})
    CHECK(value_of(rig.fold(base, with_header(key, "3.0")), "m.weight") == 7);
  CHECK_CONTAINS(rig.refusal(base, with_header("lora_alpha", "three")), "not a finite number");
  CHECK(value_of(rig.fold(base, with_header("lora_alpha", "5"), {{"lora-alpha", "9"}}), "m.weight") == 11);
  CHECK_CONTAINS(rig.ferry.notices(), "'lora-alpha' was not used");

  const std::string renamed = rig.save(pair, "run/renamed.safetensors");
  const std::string kohya = rig.save(pair_for("m", ".lora_down.weight", ".lora_up.weight"), "run/kohya.safetensors");
  rig.dir.write("run/adapter_config.json", R"({"r": 1, "lora_alpha": 4, "target_modules": ["m"]})");
  CHECK(value_of(rig.fold(base, renamed), "m.weight") == 9);
  CHECK(value_of(rig.fold(base, kohya), "m.weight") == 3);
  for (const char* of_another : {R"({"r": 2, "lora_alpha": 4})", R"({"r": 1, "target_modules": ["other"]})"}) {
    rig.dir.write("run/adapter_config.json", of_another);
    CHECK_CONTAINS(rig.refusal(base, renamed), "alpha is unknown");
  }
}

TEST_CASE("lora: a strength scales what a whole tensor differs by") {
  Rig rig;
  const Checkpoint base = rig.ferry.open(rig.save({{"m.weight", {2, 1}, {1, 2}}}));
  const auto whole = [&](const Floats& values) {
    return rig.save_peft({{"base_model.model.m.weight", {values.size(), 1}, values}}, "{}");
  };
  const auto fold = [&](const Edits& edits) { return read_as<float>(edit(base, edits), "m.weight"); };
  CHECK(fold({.adapters = {{whole({5, 10}), 0.25}}}) == Floats{2, 4});
  CHECK(fold({.adapters = {{whole({5, 10}), 0.5}, {whole({3, 0}), 0.5}}}) == Floats{4, 5});
  CHECK(fold({.adapters = {{whole({5, 10}), -1}, {whole({3, 0})}}}) == Floats{-1, -8});
  // A row that the base lacks has nothing to differ from, and an untrained tensor undoes nothing.
  CHECK(fold({.adapters = {{whole({5, 10, 7}), 0.5}}}) == Floats{3, 6, 7});
  CHECK(fold({.adapters = {{whole({5, 10})}, {whole({1, 2})}}}) == Floats{5, 10});
}

TEST_CASE("lora: each square weight is transposed or not as its own layer is") {
  Rig rig;
  const Tensors base{{"encoder.0.query.weight", {2, 2}, Floats(4)}, {"decoder.0.c_proj.weight", {2, 2}, Floats(4)},
                     noise("encoder.0.dense.weight", {3, 2}),       noise("encoder.0.dense.bias", {3}),
                     noise("decoder.0.c_attn.weight", {2, 6}),      noise("decoder.0.c_attn.bias", {6})};
  Tensors adapter;
  for (const std::string module : {"encoder.0.query", "decoder.0.c_proj"})
    adapter =
        adapter + Tensors{{module + ".lora_A.weight", {1, 2}, {0, 1}}, {module + ".lora_B.weight", {2, 1}, {1, 0}}};
  for (const char* flag : {"true", "false"}) {
    const Checkpoint result =
        rig.fold(base, rig.save_peft(adapter, concat(R"({"r": 1, "lora_alpha": 1, "fan_in_fan_out": )", flag, '}')));
    CHECK(read_as<float>(result, base[0].name) == Floats{0, 1, 0, 0});
    CHECK(read_as<float>(result, base[1].name) == Floats{0, 0, 1, 0});
  }
}

TEST_CASE("lora: mlx-lm's pairs are transposed and its config gives the scale") {
  Rig rig;
  const auto mlx = [&](const Tensors& tensors, const std::string& type) {
    rig.save(tensors, type + "/adapters.safetensors");
    rig.save(tensors, type + "/0000100_adapters.safetensors");
    rig.dir.write(type + "/adapter_config.json",
                  concat(R"({"fine_tune_type": ")", type, R"(", "lora_parameters": {"rank": 2, "scale": 10.0}})"));
    return std::string{rig.dir / type};
  };
  const Tensors pair{{"m.lora_a", {3, 2}, {1, 0, 0, 1, 1, 1}}, {"m.lora_b", {2, 2}, {1, 2, 3, 4}}};
  const Tensors base{{"m.weight", {2, 3}, Floats(6)}};
  const std::string adapter = mlx(pair, "lora");
  CHECK(read_as<float>(rig.fold(base, adapter), "m.weight") == Floats{10, 30, 40, 20, 40, 60});
  CHECK(value_of(rig.fold(base, adapter + "/0000100_adapters.safetensors"), "m.weight") == 10);
  CHECK_CONTAINS(rig.refusal(base, pair), "alpha is unknown");
  CHECK_CONTAINS(rig.refusal(base, mlx(pair, "full")), "'full'");

  const Checkpoint listed = edit(rig.ferry.create(), {.steps = {{"lora-entries", {{adapter}}}}});
  const Value entry = listed.tree().items.at(0);
  CHECK(entry.find("scale")->as_real() == 10);
  CHECK(read_as<float>(listed, entry.find("A")->text) == Floats{1, 0, 1, 0, 1, 1});

  // Its tied head is the embedding, and its DoRA gives each token a length.
  const std::string table = "model.embed_tokens";
  const Tensors dora{{table + ".lora_a", {2, 2}, {1, 0, 0, 1}},
                     {table + ".lora_b", {2, 2}, {3, 4, 0, 2}},
                     {table + ".m", {2}, {5, 7}}};
  const Checkpoint tied = rig.open_folder({{table + ".weight", {2, 2}, Floats(4)}}, tied_llama);
  const Checkpoint result = edit(tied, {.adapters = {{mlx(dora, "dora")}}});
  check_close(read_as<float>(result, table + ".weight"), {3, 4, 0, 7});
  CHECK(result.size() == 1);
}

TEST_CASE("lora: a PeftModel's state loses its wrappers, but never an adapter that is not folded") {
  Rig rig;
  const Tensors state = pair_for("base_model.model.m", ".lora_A.default.weight", ".lora_B.default.weight") +
                        ones({"base_model.model.m.base_layer.weight", "base_model.model.norm.original_module.weight"}) +
                        Tensors{{"base_model.model.norm.modules_to_save.default.weight", {1, 1}, {8}}};
  const Tensors own = pair_for("base_model.model.m") + Tensors{{"base_model.model.norm.weight", {1, 1}, {8}}};
  const std::string config = R"({"r": 1, "lora_alpha": 2})";
  for (const Checkpoint& result :
       {rig.fold(state, rig.save_peft(own, config)), rig.fold(state, state, {{"lora-alpha", "2"}}),
        rig.fold(ones({"m.weight", "norm.weight"}), state, {{"lora-alpha", "2"}})}) {
    CHECK(result.size() == 2);
    CHECK(value_of(result, "m.weight") == 5);
    CHECK(value_of(result, "norm.weight") == 8);
  }
  CHECK_CONTAINS(rig.refusal(state, rig.save_peft(pair_for("base_model.model.m"), config)), "norm.modules_to_save");
  Tensors other = own;
  other[1].values = {3};
  CHECK_CONTAINS(rig.refusal(state, rig.save_peft(other, config)), "m.lora_B.default.weight");
}

TEST_CASE("lora: a new classifier takes the old head's place, and the config follows") {
  Rig rig;
  const Tensors body = ones({"model.embed_tokens.weight", "model.layers.0.self_attn.q_proj.weight", "lm_head.weight"});
  const Tensors tensors = pair_for("base_model.model.model.layers.0.self_attn.q_proj") +
                          Tensors{{"base_model.model.score.weight", {3, 1}, {4, 5, 6}}};
  const std::string adapter = rig.save_peft(tensors, R"({"r": 1, "lora_alpha": 1, "task_type": "SEQ_CLS"})");
  const Checkpoint base = rig.open_folder(body, R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"]})");
  const Checkpoint result = edit(base, {.adapters = {{adapter, 0.5}}});
  CHECK(read_as<float>(result, "score.weight") == Floats{4, 5, 6});
  CHECK_FALSE(result.find("lm_head.weight"));
  for (const char* part : {"LlamaForSequenceClassification", "LABEL_2"}) CHECK_CONTAINS(config_of(result), part);

  const Checkpoint listed = edit(base, {.steps = {{"lora-entries", {{adapter}}}}});
  CHECK(listed.tree().items.at(1).find("parameter")->text == "score.weight");
  const std::string deeper =
      rig.save_peft(ones({"base_model.model.model.layers.7.input_layernorm.weight"}) + tensors,
                    R"({"r": 1, "task_type": "SEQ_CLS", "modules_to_save": ["input_layernorm"]})");
  CHECK_CONTAINS(failure_of([&] { edit(base, {.adapters = {{deeper}}}); }).message(), "no match");
}

TEST_CASE("lora: a folder gives its adapter and not the model beside it") {
  Rig rig;
  const Tensors base = ones({"m.weight"});
  const std::string folder = rig.save_peft(pair_for("base_model.model.m"), R"({"r": 1, "lora_alpha": 2})");
  rig.save(base, folder.substr(folder.rfind('/') + 1) + "/model.safetensors");
  CHECK(read_as<float>(edit(rig.ferry.open(folder), {.adapters = {{folder}}}), "m.weight") == Floats{5});
  CHECK(rig.ferry.notices().find("only replaces") == std::string::npos);
  rig.fold(base, rig.save_peft(base, "{}"));
  CHECK_CONTAINS(rig.ferry.notices(), "only replaces weights");
}

TEST_CASE("lora: an ambiguous name is refused") {
  Rig rig;
  CHECK_CONTAINS(rig.refusal(ones({"a.b_c.weight", "a_b.c.weight"}), pair_for("lora_unet_a_b_c")),
                 "'lora_unet_a_b_c' is ambiguous: it matches 'a.b_c', 'a_b.c'");
  CHECK_CONTAINS(rig.refusal(ones({"a.weight"}), pair_for("lora_te1_a") + pair_for("lora_te2_a")), "both match 'a'");
}

TEST_CASE("lora: what is left over is listed and can be skipped") {
  Rig rig;
  const Tensors base = ones({"good.weight", "loha.weight", "tucker.weight", "half.weight", "whole.weight"});
  const Tensors adapter = pair_for("good") + pair_for("absent") + pair_for("tucker") +
                          ones({"loha.hada_w1_a", "tucker.lora_mid.weight", "half.lora_A.weight", "good.diff_b"}) +
                          Tensors{{"whole.weight", {1, 1}, {9}}};
  const std::string message = rig.refusal(base, adapter);
  for (const char* part : {"'absent.lora_B.weight'", "'good.diff_b'", "LoHa", "'tucker.lora_A.weight'",
                           "without both of A and B: 'half.lora_A.weight'", "dialect: 'whole.weight'"})
    CHECK_CONTAINS(message, part);

  const Checkpoint result = rig.fold(base, adapter, {{"lora-unmatched", "skip"}});
  for (const Named& one : base)
    CHECK(read_as<float>(result, one.name) == Floats{one.name == "good.weight" ? 3.F : 1.F});
  CHECK_CONTAINS(rig.ferry.notices(), "skipped");
}

TEST_CASE("lora: diff reaches a tensor that is no weight and diff_b a bias") {
  Rig rig;
  const std::string base = rig.save(ones({"blocks.0.modulation", "head.bias"}));
  const std::string adapter = rig.save(ones({"blocks.0.modulation.diff", "head.diff_b"}));
  const Checkpoint result = edit(rig.ferry.open(base), {.adapters = {{adapter, 0.25}}});
  CHECK(read_as<float>(result, "blocks.0.modulation") == Floats{1.25});
  CHECK(read_as<float>(result, "head.bias") == Floats{1.25});
}

TEST_CASE("lora: wrong shapes and values are refused") {
  Rig rig;
  const Tensors base{noise("m.weight", {2, 3})};
  const auto pair = [](const Shape& a, const Shape& b) {
    return Tensors{noise("m.lora_A.weight", a), noise("m.lora_B.weight", b)};
  };
  CHECK_CONTAINS(rig.refusal(base, pair({1, 2}, {3, 1})), "'m.lora_A.weight' [1, 2] does not fit 'm.weight' [2, 3]");
  CHECK_CONTAINS(rig.refusal(base, pair({1, 3}, {4, 1})), "'m.lora_B.weight' [4, 1] does not fit");
  CHECK_CONTAINS(rig.refusal(base, pair({1, 3}, {2, 2})), "[rank, in] and [out, rank]");
  CHECK_CONTAINS(rig.refusal(base, pair({0, 3}, {2, 0})), "[rank, in] and [out, rank]");
  CHECK_CONTAINS(rig.refusal(base, {noise("m.diff", {3, 2})}), "does not fit");
  const Tensors good = pair({1, 3}, {2, 1});
  CHECK_CONTAINS(rig.refusal(base, good + Tensors{noise("m.lora_magnitude_vector", {3})}), "does not fit");
  CHECK_CONTAINS(rig.refusal(base, good + Tensors{noise("m.alpha", {2})}), "one number");
  CHECK_CONTAINS(rig.refusal(base, {good[0], {"m.lora_B.weight", {2, 1}, {1, NAN}}}), "'m.lora_B.weight' holds a NaN");
}

TEST_CASE("lora: a quantised base is dequantised first") {
  Rig rig;
  Checkpoint base = rig.ferry.create();
  const std::uint8_t code = 0x38;
  base.add_tensor({"m.weight", dtype::f8_e4m3, Shape{1, 1}}, &code);
  const float scale = 5;
  base.add_tensor({"m.weight_scale", dtype::f32, {}}, &scale);
  const Checkpoint wide = edit(base, {.adapters = {{rig.save(pair_for("m"))}}, .dtype = "f32"});
  CHECK(read_as<float>(wide, "m.weight") == Floats{7});
  CHECK(read_as<float>(edit(base, {.adapters = {{rig.save(pair_for("m"))}}}), "m.weight") == Floats{7});
  CHECK_CONTAINS(rig.refusal(ones({"m.qweight"}), pair_for("m")), "GPTQ");
}

TEST_CASE("lora: a config that cannot be trusted is refused") {
  Rig rig;
  const Tensors base = ones({"m.weight"});
  const auto peft = [&](std::string_view config) { return rig.save_peft(pair_for("base_model.model.m"), config); };
  CHECK_CONTAINS(rig.refusal(base, peft(R"({"lora_alpha": "8"})")), "'lora_alpha' is not a finite number");
  CHECK_CONTAINS(rig.refusal(base, peft(R"({"alpha_pattern": {"(?!x)m": 2}})")), "cannot use '(?!x)m'");
  CHECK_CONTAINS(rig.refusal(base, peft(R"({"use_dora": true})")), "no 'lora_magnitude_vector'");
  const std::string of_other_rank = peft(R"({"r": 4, "lora_alpha": 3})");
  CHECK_CONTAINS(rig.refusal(base, of_other_rank), "another rank");
  CHECK(value_of(rig.fold(base, of_other_rank, {{"lora-alpha", "3"}}), "m.weight") == 7);
}

TEST_CASE("lora: an update to one tied name unties it unless the user shares it") {
  Rig rig;
  Checkpoint base = rig.ferry.create();
  const float one = 1;
  for (const char* name : {"first.weight", "second.weight"}) base.add_tensor({name, dtype::f32, Shape{1, 1}}, &one);
  base.save(rig.dir / "tied.pt");
  const Checkpoint tied = rig.ferry.open(rig.dir / "tied.pt");
  const std::string adapter = rig.save(pair_for("second"));

  const Checkpoint shared = edit(tied, {.adapters = {{adapter}}, .settings = {{"lora-tied", "share"}}});
  CHECK(read_as<float>(shared, "first.weight") == Floats{3});
  CHECK(tensor_named(shared, "second.weight").tied_to == 0);
  const Checkpoint apart = edit(tied, {.adapters = {{adapter}}});
  CHECK(read_as<float>(apart, "first.weight") == Floats{1});
  CHECK(read_as<float>(apart, "second.weight") == Floats{3});
}

TEST_CASE("lora: a head that the base leaves out is stored once it differs") {
  Rig rig;
  const Checkpoint base = rig.open_folder(ones({"model.embed_tokens.weight"}), tied_llama);
  for (const bool is_on_head : {true, false}) {
    const std::string adapter = rig.save(pair_for(is_on_head ? "lm_head" : "model.embed_tokens"));
    const Checkpoint result = edit(base, {.adapters = {{adapter}}});
    CHECK(value_of(result, "lm_head.weight") == (is_on_head ? 3.F : 1.F));
    CHECK(value_of(result, "model.embed_tokens.weight") == (is_on_head ? 1.F : 3.F));
    CHECK_CONTAINS(config_of(result), R"("tie_word_embeddings": false)");
  }
}

TEST_CASE("lora: a vocabulary that grows at one end only is refused") {
  Rig rig;
  const std::string adapter = rig.save_peft({noise("base_model.model.model.embed_tokens.weight", {3, 2})}, "{}");
  CHECK_CONTAINS(rig.refusal({noise("model.embed_tokens.weight", {2, 2}), noise("lm_head.weight", {2, 2})}, adapter),
                 "3 tokens in 'model.embed_tokens.weight' but 2 in 'lm_head.weight'");
}

TEST_CASE("lora: a head that a flat file holds as a second copy is tied only if the config says so") {
  for (const bool is_tied : {true, false}) {
    Rig rig;
    rig.dir.write("base/config.json", concat(R"({"tie_word_embeddings": )", is_tied ? "true}" : "false}"));
    rig.dir.write("base/adapter_config.json", "{}");
    rig.save(ones({"model.embed_tokens.weight", "lm_head.weight"}), "base/model.safetensors");
    const Checkpoint result =
        edit(rig.ferry.open(rig.dir / "base/model.safetensors", {.companions = rig.dir / "base"}),
             {.adapters = {{rig.save(pair_for("lm_head"))}}, .settings = {{"lora-tied", "share"}}});
    CHECK(read_as<float>(result, "model.embed_tokens.weight") == Floats{is_tied ? 3.F : 1.F});
    CHECK(result.companion("config.json"));
    CHECK_FALSE(result.companion("adapter_config.json"));
  }
}

TEST_CASE("lora: a change to an embedding whose head is unknown is reported") {
  Rig rig;
  CHECK(rig.fold(ones({"model.embed_tokens.weight"}), pair_for("model.embed_tokens")).size() == 1);
  CHECK_CONTAINS(rig.ferry.notices(), "any head that is tied");

  const Tensors base = ones({"model.embed_tokens.weight"});
  const std::string with_head =
      rig.save_peft(pair_for("model.embed_tokens"), R"({"r": 1, "lora_alpha": 1, "task_type": "CAUSAL_LM"})");
  CHECK_CONTAINS(rig.failure(base, with_head).hint(), "lora-tied=share");
  CHECK(value_of(rig.fold(base, with_head, {{"lora-tied", "share"}}), base[0].name) == 3);
}

TEST_CASE("lora: the entries name each parameter with or without a base") {
  Rig rig;
  const std::string adapter =
      rig.save(pair_for("lora_unet_blocks_0_self_attn_q") + Tensors{{"lora_unet_blocks_0_self_attn_q.alpha", {}, {4}}});
  const Edits edits{.steps = {{"lora-entries", {{adapter, 0.5}}}}};
  const Checkpoint listed = edit(rig.ferry.open(rig.save(ones({"model.blocks.0.self_attn.q.weight"}))), edits);
  const Value entry = listed.tree().items.at(0);
  CHECK(entry.find("parameter")->text == "model.blocks.0.self_attn.q.weight");
  CHECK(entry.find("scale")->as_real() == 4);
  CHECK(entry.find("strength")->as_real() == 0.5);
  CHECK(read_as<float>(listed, entry.find("B")->text) == Floats{2});
  CHECK(edit(rig.ferry.create(), edits).tree().items.at(0).find("parameter")->text == "blocks.0.self_attn_q.weight");
}

}  // namespace
}  // namespace ferry::test::lora
