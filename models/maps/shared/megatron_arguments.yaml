# What Megatron's saved arguments must say for the config to describe the same function. One that is not saved passes.
sizes:
  saved_groups: >-
    saved('args.num_attention_heads') if saved('args.group_query_attention') == false else saved('args.num_query_groups')
  saved_epsilon: saved('args.norm_epsilon') or saved('args.layernorm_epsilon')
  rope_factor: rope_scaling.factor or rope_parameters.factor
requires:
  # No config can express these.
  - that: not saved('args.layernorm_zero_centered_gamma') and not saved('args.apply_layernorm_1p')
    else: the model was trained with layernorm_zero_centered_gamma, so its norms hold their weights less 1; that is not handled
  - that: saved('args.normalization') in [null, 'RMSNorm']
    else: the model's normalization is not RMSNorm, which is the only one that the config's class has
  - that: saved('args.position_embedding_type') in [null, 'rope'] or saved('args.position_embedding_type') == rope_type
    else: the model's position_embedding_type is not the config's, which is rope
  - that: saved('args.rotary_percent') in [null, 1]
    else: the model was trained with a rotary_percent below 1, which is not handled
  - that: not saved('args.rotary_interleaved')
    else: the model was trained with rotary_interleaved, which is not handled
  - that: not saved('args.no_rope_freq')
    else: the model was trained with no_rope_freq, which is not handled
  - that: not saved('args.attention_output_gate')
    else: the model was trained with attention_output_gate, which is not handled
  - that: not saved('args.apply_residual_connection_post_layernorm')
    else: the model was trained with apply_residual_connection_post_layernorm, which is not handled
  - that: not saved('args.qk_l2_norm')
    else: the model was trained with qk_l2_norm, which is not handled
  - that: not saved('args.softmax_scale') and not saved('args.use_mup')
    else: the model was trained with softmax_scale or use_mup, which are not handled
  - that: saved('args.softmax_type') in [null, 'vanilla'] and not saved('args.attn_logit_softcapping')
    else: the model was trained with another softmax_type or with attn_logit_softcapping, which are not handled
  - that: >-
      not saved('args.glu_linear_offset') and not saved('args.activation_func_clamp_value') and
      not saved('args.activation_func_tanh_clamp_scale') and not saved('args.activation_func_tanh_clamp_scale_linear')
    else: the model was trained with glu_linear_offset or a clamp on its activation, which are not handled
  - that: not saved('args.window_attn_skip_freq')
    else: the model was trained with window_attn_skip_freq, which is not handled

  # The config must agree with these.
  - that: saved('args.num_attention_heads') in [null, num_attention_heads]
    else: the saved num_attention_heads is not the config's
  - that: saved_groups in [null, num_key_value_heads]
    else: the saved num_query_groups is not the config's num_key_value_heads
  - that: saved('args.kv_channels') in [null, head_dim]
    else: the saved kv_channels is not the config's head_dim
  - that: not saved('args.vocab_size') > vocab_size
    else: the saved vocab_size is larger than the config's, so trained rows would be cut off; --config vocab_size=N keeps them
  - that: saved('args.swiglu') == null or saved('args.swiglu') and (hidden_act or 'silu') == 'silu'
    else: the model was not trained with swiglu, or the config's hidden_act is not silu
  - that: saved_epsilon in [null, norm_epsilon]
    else: the saved norm_epsilon is not the config's; --config rms_norm_eps=X corrects that
  - that: saved('args.untie_embeddings_and_output_weights') in [null, not tie_word_embeddings]
    else: >-
      the saved untie_embeddings_and_output_weights contradicts the config; --config tie_word_embeddings=true or false
      corrects that
  - that: saved('args.rotary_base') in [null, rope_base]
    else: >-
      the saved rotary_base is not the config's rope_theta; --config rope_theta=X corrects that
  - that: saved('args.use_rope_scaling') in [null, rope_type == 'llama3']
    else: the saved use_rope_scaling contradicts the config, whose rope_type is llama3 if and only if that is set
  - that: not saved('args.use_rope_scaling') or (saved('args.rope_scaling_factor') or 8) == rope_factor
    else: the saved rope_scaling_factor is not the factor of the config's rope scaling
  - that: saved('args.rotary_seq_len_interpolation_factor') in [null, rope_factor if rope_type == 'linear' else 1]
    else: the saved rotary_seq_len_interpolation_factor needs the rope_type linear, with that factor, in the config
  - that: >-
      not saved('args.window_size') or sliding_window and
      (sliding_window - 1 in saved('args.window_size') or sliding_window in saved('args.window_size'))
    else: the saved window_size is not the config's sliding_window

  # Every run saves the router's arguments, so they count only with experts.
  - that: not experts or saved('args.moe_router_topk') in [null, num_experts_per_tok]
    else: the saved moe_router_topk is not the config's; --config num_experts_per_tok=N corrects that
  - that: not experts or saved('args.moe_router_score_function') in [null, 'softmax']
    else: the model's moe_router_score_function is not softmax, which is the only one that the config's class has
  - that: not experts or saved('args.moe_router_pre_softmax') in [null, model_type != 'mixtral' and not norm_topk_prob]
    else: the saved moe_router_pre_softmax contradicts the config; it goes with a Qwen3-MoE whose norm_topk_prob is false
  - that: not experts or saved('args.moe_router_topk_scaling_factor') in [null, 1]
    else: the model was trained with moe_router_topk_scaling_factor, which is not handled
  - that: not experts or not saved('args.moe_router_group_topk') and not saved('args.moe_router_topk_limited_devices')
    else: the model was trained with moe_router_group_topk, which is not handled
  - that: not experts or not saved('args.moe_apply_probs_on_input')
    else: the model was trained with moe_apply_probs_on_input, which is not handled
  - that: not experts or not saved('args.moe_mlp_glu_interleave_size')
    else: the model was trained with moe_mlp_glu_interleave_size, which is not handled
rules: []
