# One expert of megatron-core.
rules:
  - {from: [$(gate).weight, $(up).weight], to: linear_fc1.weight, shape: [expert_size, hidden_size], do: join}
  - {from: $(down).weight, to: linear_fc2.weight, shape: [hidden_size, expert_size]}
