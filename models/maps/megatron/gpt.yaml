# megatron-core's torch_dist, in which each tensor holds that weight of every layer.
model_types: [llama, mistral, qwen2, qwen3, mixtral, qwen3_moe]
ties: omitted
rules:
  - include: megatron_model
  - under: {from: model.layers.$layer., to: decoder.layers.}
    do: {stack: {over: layer, count: num_hidden_layers}}
    rules:
      - include: megatron_layer
      - under: {from: $(moe_module).experts.$expert., to: mlp.experts.experts.}
        do: {stack: {over: expert, count: experts}}
        include: megatron_expert
