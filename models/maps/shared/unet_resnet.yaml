# One residual block of the UNet.
rules:
  - {from: norm1.$kind, to: in_layers.0.$kind}
  - {from: conv1.$kind, to: in_layers.2.$kind}
  - {from: time_emb_proj.$kind, to: emb_layers.1.$kind}
  - {from: norm2.$kind, to: out_layers.0.$kind}
  - {from: conv2.$kind, to: out_layers.3.$kind}
  - {from: conv_shortcut.$kind, to: skip_connection.$kind}
