# What the way back from GGUF is the same in for every model.
settings:
  to_config:
    vocab_size: shape('token_embd.weight', 0)
    bos_token_id??: tokenizer.ggml.bos_token_id
    eos_token_id??: tokenizer.ggml.eos_token_id
    pad_token_id??: tokenizer.ggml.padding_token_id
    dtype: "'float32' if general.file_type == 0 else 'float16' if general.file_type == 1 else 'bfloat16'"
