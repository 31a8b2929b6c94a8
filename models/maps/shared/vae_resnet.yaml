# One residual block of the autoencoder.
rules:
  - keep: [norm1.$kind, conv1.$kind, norm2.$kind, conv2.$kind]
  - {from: conv_shortcut.$kind, to: nin_shortcut.$kind}
