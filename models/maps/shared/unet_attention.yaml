# One transformer of the UNet. Its names are the same on both sides, and are listed so that no other gets through.
rules:
  - keep: [norm.$kind, proj_in.$kind, proj_out.$kind]
  - under: transformer_blocks.$inner.
    keep: [norm$n.$kind, attn$n.to_$matrix.$kind, attn$n.to_out.0.$kind, ff.net.0.proj.$kind, ff.net.2.$kind]
