merge_method: dare_ties
base_model: base
models:
  - model: tuned
    parameters: {weight: [{filter: mlp, value: 0.25}, {value: 0.5}], density: 0.5}
dtype: bfloat16
