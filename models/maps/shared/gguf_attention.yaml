# Separate q, k and v under GGUF's names, within a layer, with their rows in transformers' order.
rules:
  - {from: self_attn.q_proj.weight, to: attn_q.weight, shape: [query_rows, hidden_size]}
  - {from: self_attn.k_proj.weight, to: attn_k.weight, shape: [key_rows, hidden_size]}
  - {from: self_attn.v_proj.weight, to: attn_v.weight, shape: [key_rows, hidden_size]}
  - {from: self_attn.o_proj.weight, to: attn_output.weight, shape: [hidden_size, query_rows]}
