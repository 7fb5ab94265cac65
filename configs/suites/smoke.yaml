description: Every operation, small and checked, to show that a machine works

defaults:
  iters: 5
  warmup: 1

cases:
  # One size for the packet algorithms, and one that takes the bulk ones.
  - op: &collectives [allgather, reducescatter, allreduce, alltoall, alltoallv, broadcast, reduce, gather, scatter, sendrecv]
    b: 16K
  # Each rank checks a sum by working out every rank's part. At this size, that takes a CPU
  # minutes with many ranks.
  - op: *collectives
    b: 1M
    when: gpus=1

  - op: [allgather, allreduce]
    b: 16K
    dtype: bfloat16
    in-place: true
    algo: ring
    when: one-node

  - {op: [gemm, ag-gemm, gemm-rs, gemm-ar], M: 64, N: 128, K: 128, fit: true}

  # Across nodes these have only NCCL, which a CPU lacks.
  - {op: [cannon, summa], M: 64, N: 128, K: 128, fit: true, when: one-node}
  - {op: moe, tokens: 8, hidden: 128, fit: true, when: one-node}
  - {op: attn-a2a, seq: 64, head-dim: 16, fit: true, when: one-node}
  - {op: mixed, M: 1, rounds: 2, part-size: 256, phase: round, fit: true, when: one-node}

  # p2p is put and signal again, for every pair. Each call of these is many operations.
  - {op: [put, get, put-signal], b: 16K, iters: 1, check: 1, inner: 1, fit: true, when: one-node}
  - {op: [signal, barrier], iters: 1, check: 1, inner: 1, fit: true, when: one-node}
