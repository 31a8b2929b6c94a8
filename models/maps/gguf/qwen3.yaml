# Qwen3 without experts.
model_types: [qwen3]
ties: omitted
complete: true
sizes:
  head_dim: head_dim or 128
settings:
  architecture: qwen3
  to_config:
    architectures: "['Qwen3ForCausalLM']"
    model_type: "'qwen3'"
rules:
  - include: gguf_qwen3
