# Separate q, k and v. Meta's code rotates neighbouring rows of a head together, whereas transformers pairs each row with
# the one half a head further on. Qwen3 has transformers' order everywhere.
sizes:
  interleaves: not model_type in ['qwen3', 'qwen3_moe']
rules:
  - if: interleaves
    rules:
      - {from: q_proj.weight, to: wq.weight, shape: [query_rows, hidden_size], do: {interleave: num_attention_heads}}
      - {from: k_proj.weight, to: wk.weight, shape: [key_rows, hidden_size], do: {interleave: num_key_value_heads}}
  - {from: q_proj.weight, to: wq.weight, shape: [query_rows, hidden_size]}
  - {from: k_proj.weight, to: wk.weight, shape: [key_rows, hidden_size]}
  - {from: v_proj.weight, to: wv.weight, shape: [key_rows, hidden_size]}
