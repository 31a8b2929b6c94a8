# megatron-core with numbered layers: its rank files once they are joined, and a torch_dist whose layers differ.
model_types: [llama, mistral, qwen2, qwen3, mixtral, qwen3_moe]
ties: omitted
rules:
  - include: megatron_model
  - under: {from: model.layers.$layer., to: decoder.layers.$layer.}
    rules:
      - include: megatron_layer
      - {under: {from: $(moe_module).experts.$expert., to: mlp.experts.local_experts.$expert.}, include: megatron_expert}
      - under: {from: $(moe_module).experts.$expert., to: mlp.experts.experts.}
        do: {stack: {over: expert, count: experts}}
        include: megatron_expert
      # Transformer Engine's grouped experts.
      - under: {from: $(moe_module).experts.$expert., to: mlp.experts.}
        rules:
          - from: [$(gate).weight, $(up).weight]
            to: linear_fc1.weight$expert
            shape: [expert_size, hidden_size]
            do: join
          - {from: $(down).weight, to: linear_fc2.weight$expert, shape: [hidden_size, expert_size]}
