# megatron-core's torch_dist, in which each tensor holds that weight of every layer.
model_types: [llama, mistral, qwen2, qwen3, mixtral, qwen3_moe]
ties: omitted
requires:
  - that: not has('model.layers.$layer.mlp.gate.weight') or not has('model.layers.$layer.mlp.gate_proj.weight')
    else: only some layers have experts, so the layers cannot be stacked; use --layout megatron-layers
rules:
  - include: megatron_model
  # A torch_dist may have this norm under both of its names.
  - if: same('decoder.layers.pre_mlp_layernorm.weight', 'decoder.layers.mlp.linear_fc1.layer_norm_weight')
    drop: decoder.layers.pre_mlp_layernorm.weight
  - under: {from: model.layers.$layer., to: decoder.layers.}
    do: {stack: {over: layer, count: num_hidden_layers}}
    rules:
      - include: megatron_layer
      - under: {from: $(moe_module).experts.$expert., to: mlp.experts.experts.}
        do: {stack: {over: expert, count: experts}}
        include: megatron_expert
