description: The operations of TileScale's distributed benchmarks, at tsbench's default shapes

defaults:
  dtype: float16
  fit: true # with 6 ranks, say, a split M becomes 8190

cases:
  - op: [allgather, reducescatter, allreduce, alltoall]
  - op: [gemm, ag-gemm, gemm-rs, gemm-ar]
  - op: [cannon, summa] # Cannon is left out unless the ranks form a square
  - op: [attn-a2a, mixed]
  - {op: moe, dtype: bfloat16}
