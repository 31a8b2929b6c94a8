# What transformers assumes where a config leaves these keys out. Every map has them.
sizes:
  num_key_value_heads: num_key_value_heads or num_attention_heads
  head_dim: head_dim or hidden_size // num_attention_heads
