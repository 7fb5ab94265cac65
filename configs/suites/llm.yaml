# A dense model with a hidden size of 8192, in bfloat16: a token is 16 KiB.
description: The communication of serving and training a large language model

defaults:
  dtype: bfloat16

cases:
  # Tensor parallelism: M tokens in a decoding step, and then in a prefill.
  - op: allreduce
    M: [1, 8, 32, 128, 2048, 8192]
    N: 8192
    in-place: true

  # Sequence parallelism: the activations of 2,048 and 8,192 tokens.
  - op: [allgather, reducescatter]
    b: [32M, 128M]

  # Sharded data parallelism: gather a 8192 x 28672 weight, and reduce its gradient.
  - op: allgather
    b: 448M
    in-place: true
  - op: reducescatter
    b: 896M
    dtype: float32
    redop: avg

  # Plain data parallelism: a bucket of gradients.
  - op: allreduce
    b: 25M
    dtype: float32
    in-place: true

  # Expert parallelism: 128 and 8,192 routed tokens a rank, evenly spread.
  - op: alltoall
    b: [2M, 128M]

  # The same with real routing, in a decoding step and a prefill.
  - {op: moe, tokens: [128, 4096], hidden: 8192, fit: true, when: gpus=1}

  # Sequence parallelism round attention, for 32,768 tokens in 64 heads.
  - {op: attn-a2a, batch: 1, seq: 32768, heads: 64, fit: true, when: gpus=1}

  # Pipeline parallelism: a micro-batch of 4,096 tokens.
  - op: sendrecv
    M: 4096
    N: 8192

  # The two halves of a tensor-parallel MLP in a prefill, with their communication.
  # One call would take a CPU minutes.
  - op: [ag-gemm, gemm-rs, gemm-ar]
    model: llama3-70b
    M: [2048, 8192]
    fit: true
    when: gpus=1

  # The same layer on a two-dimensional mesh.
  - {op: [cannon, summa], model: llama3-70b, M: 8192, fit: true, when: gpus=1}

  # A training step's tensor, pipeline and small traffic at once.
  - {op: mixed, M: 2048, N: 8192, fit: true, when: gpus=1}
