description: A suite whose ranks are processes
defaults: {algo: auto, fit: true}
cases:
  - {op: alltoall, b: 1M}
  - {op: attn-a2a, seq: 256, layout: pre-transpose}
  - {op: summa, M: 512, N: 512, K: 512, algo: fused}
