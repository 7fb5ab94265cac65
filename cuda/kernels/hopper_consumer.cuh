// The eight warps of a Hopper GEMM that multiply. Each has 16 x kWidth of every tile.
#pragma once

#include "hopper_output.cuh"
#include "hopper_split.cuh"

namespace hopper {

template <class S>
class Consumer {
  using Sums = float[S::kSums];

  const Gemm& g_;
  const uint32_t warp_, lane_ = threadIdx.x % 32;
  const bool releases_ = lane_ >> cluster_log2(g_) == 0;  // one lane does for each CTA of the cluster
  Cursor<S> at_;

  // Other CTAs of the cluster write to a stage too, so all must hear that it is free.
  __device__ void release(uint32_t barrier) const {
    if (releases_) barrier_arrive(barrier, lane_);
  }

  // Starts the instructions for the stage at the cursor, from a column of the tile on.
  template <Input kInput, bool kKN, uint32_t kSums>
  __device__ void start_stage(float (&sums)[kSums], uint32_t add, uint32_t column = 0) const {
    constexpr bool kLeftIsKN = kKN && S::kSwapped, kRightIsKN = kKN && !S::kSwapped;
    constexpr Transposed kTransposed =
        kLeftIsKN ? Transposed::kLeft : (kRightIsKN ? Transposed::kRight : Transposed::kNeither);
    const uint32_t left = describe((S::kSwapped ? at_.b() : at_.a()) + warp_ / 4 * 64 * kRowBytes, kLeftIsKN);
    const uint32_t right = describe((S::kSwapped ? at_.a() : at_.b()) + column * kRowBytes, kRightIsKN);
    mma_fence();
#pragma unroll
    for (uint32_t i = 0; i < kRowBytes / 32; ++i) {
      mma<kInput, kTransposed>(sums, left + i * description_step(kLeftIsKN),
                               right + i * description_step(kRightIsKN), i > 0 ? 1 : add);
    }
    mma_commit();
  }

  // Keeps one stage's instructions in flight while it waits for the next.
  template <Input kInput, bool kKN>
  __device__ void multiply_16_bits(Sums& sums, uint32_t steps, Output<S>& output) {
    constexpr uint32_t kDrainSteps = 3;  // after which the tile before has left its strips
    const uint32_t held_step = output.holds() ? min(kDrainSteps, steps - 1) : ~0u;
    uint32_t previous = 0;
    pin(sums);
    uint32_t step = 0;
    // Were the loop allowed to run no step, the compiler would run its instructions one at a time.
#pragma unroll 1
    do {
      barrier_wait(at_.full(), at_.parity);
      start_stage<kInput, kKN>(sums, step);
      mma_wait<1>();
      if (step > 0) release(previous);
      previous = at_.empty();
      at_.next();
      if (step == held_step) output.write_held();
    } while (++step < steps);
    mma_wait<0>();
    pin(sums);
    release(previous);
  }

  // The warpgroups take turns, or both would add at the same time and leave the tensor cores idle.
  __device__ void await_tensor_cores() const {
    asm volatile("bar.sync %0, %1;" ::"r"(3 + warp_ / 4), "n"(kConsumerThreads) : "memory");
  }
  __device__ void pass_tensor_cores() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(4 - warp_ / 4), "n"(kConsumerThreads) : "memory");
  }

  // The tensor cores keep only about 14 bits of a sum of fp8 terms. So each stage starts anew, and
  // is added in float32, while the other warpgroup has the tensor cores.
  __device__ void multiply_fp8(Sums& sums, uint32_t steps) {
    constexpr uint32_t kSums = S::kSums / S::kPieces;
    float piece[kSums] = {};
#pragma unroll
    for (float& sum : sums) sum = 0;
#pragma unroll 1
    for (uint32_t step = 0; step < steps; ++step, at_.next()) {
      barrier_wait(at_.full(), at_.parity);
#pragma unroll
      for (uint32_t first = 0; first < S::kSums; first += kSums) {
        pin(piece);
        await_tensor_cores();
        start_stage<Input::kFp8, false>(piece, 0, 2 * first);
        pass_tensor_cores();
        mma_wait<0>();
        pin(piece);
        if (first + kSums == S::kSums) release(at_.empty());
#pragma unroll
        for (uint32_t i = 0; i < kSums; ++i) sums[first + i] += piece[i] * g_.scale;
      }
    }
  }

  template <bool kBFloat16>
  __device__ void add_pairs(Sums& sums, uint32_t addends) {
    const uint32_t lane = thread_index() % 32;
#pragma unroll 1
    for (uint32_t first = 0; first < addends; first += S::kAddendsInStage) {
#pragma unroll
      for (uint32_t column = 0; column < S::kColumns; column += 64, at_.next()) {
        barrier_wait(at_.full(), at_.parity);
#pragma unroll 1
        for (uint32_t box = 0; box < min(S::kAddendsInStage, addends - first); ++box) {
#pragma unroll
          for (uint32_t i = 0; i < 4; ++i) {
            if (column + 16 * i >= S::kColumns) break;
            uint32_t pairs[4];
            load_matrices(pairs, at_.addend(box) + warp_ * kStripBytes + swizzled(lane, i));
#pragma unroll
            for (uint32_t j = 0; j < 4; ++j) {
              const float2 pair = unpack_pair(kBFloat16, pairs[j]);
              sums[column / 2 + 8 * i + 2 * j] += pair.x;
              sums[column / 2 + 8 * i + 2 * j + 1] += pair.y;
            }
          }
        }
        __syncwarp();
        release(at_.empty());
      }
    }
  }

 public:
  __device__ Consumer(const Gemm& g, Shared& shared, uint32_t warp)
      : g_(g), warp_(warp), at_{uniform(shared_address(&shared))} {
    if (S::kFp8 && warp >= 4) pass_tensor_cores();
  }

  __device__ void multiply(Sums& sums, uint32_t steps, Output<S>& output) {
    steps = uniform(steps), at_.stage = uniform(at_.stage);
    if constexpr (S::kFp8) {
      multiply_fp8(sums, steps);
    } else if (S::kTakesKN && g_.b_is_kn) {
      g_.bfloat16 ? multiply_16_bits<Input::kBFloat16, S::kTakesKN>(sums, steps, output)
                  : multiply_16_bits<Input::kFloat16, S::kTakesKN>(sums, steps, output);
    } else {
      g_.bfloat16 ? multiply_16_bits<Input::kBFloat16, false>(sums, steps, output)
                  : multiply_16_bits<Input::kFloat16, false>(sums, steps, output);
    }
  }

  // Adds other ranks' partial results, which the producer sends through the ring.
  __device__ void add_addends(Sums& sums, uint32_t addends) {
    S::kFp8 || g_.bfloat16 ? add_pairs<true>(sums, addends) : add_pairs<false>(sums, addends);
  }
};

// Signals a row block, once the CTA's part of it has landed.
__device__ inline void leave_block(const Gemm& g, const Header& header, const RowBlock& block) {
  await_turn(false);  // a CTA may have had no tile
  await_stores_landed();
  proxy_fence();
  team_barrier<2, kConsumerThreads>();
  signal_block(g, header, block, consumer_thread());
}

template <class S>
__device__ __forceinline__ void make_tile(const Gemm& g, Shared& shared, const Task& task,
                                          Consumer<S>& consumer, Output<S>& output, float (&sums)[S::kSums]) {
  const Stopwatch watch(g, consumer_thread() == 0);
  const auto kept = [&] { return kept_sums<S>(g, task.block, task.tile) + consumer_thread(); };
  output.locate(task.block, task.corner, shared.header.epoch);
  consumer.multiply(sums, task.end_step - task.first_step, output);
  const uint32_t traits = uniform(task.block.traits);
  if (S::kTakesPanels && traits & kResumes)
    add_saved_sums<kConsumerThreads>(sums, kept(), uniform(g.n - task.corner.column));
  if (S::kTakesPanels && traits & kSuspends) {
    save_sums<kConsumerThreads>(sums, kept());
    output.hold_nothing();
  } else if (uniform(task.kind) == Task::kSplitTile) {
    finish_split_tile<S>(g, shared, task, sums, consumer_thread());
    output.hold_nothing();
  } else {
    if constexpr (!S::kSwapped) consumer.add_addends(sums, uniform(task.block.addends));
    output.write(sums, traits, task.corner, shared.header.epoch);
  }
  watch.end(g, kTileComputes, gemm_cta(g), task.block_index);
}

// Only the producer waits for the kernel before this one: every store follows one of its loads.
template <class S>
__device__ inline void consume(const Gemm& g, Shared& shared) {
  const uint32_t warp = uniform(consumer_thread() / 32);
  Consumer<S> consumer(g, shared, warp);
  Output<S> output(g, shared_address(&shared), warp);
  float sums[S::kSums] = {};
#pragma unroll 1
  for (TaskQueue queue(shared);; queue.finish()) {
    const Task* task;
    output.hold_nothing();
#pragma unroll 1
    for (; uniform((task = &queue.take())->kind) < Task::kEndOfBlock; queue.finish())
      make_tile<S>(g, shared, *task, consumer, output, sums);
    if (output.holds()) output.write_held();
    if (uniform(task->kind) == Task::kEnd) break;
    leave_block(g, shared.header, task->block);
  }
  await_stores_read();
}

}  // namespace hopper
