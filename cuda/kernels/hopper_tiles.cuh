// The shape of a Hopper GEMM kernel, and the shared memory through which its warps work together.
#pragma once

#include "hopper.cuh"
#include "wgmma.cuh"

namespace hopper {

constexpr uint32_t kThreads = 384, kSpareThreads = 96, kConsumerWarps = 8;
constexpr uint32_t kConsumerThreads = 32 * kConsumerWarps;
constexpr uint32_t kRowBytes = 128;               // of an operand in one stage, which is one step of K
constexpr uint32_t kRingBytes = 192 << 10;        // for all the stages
constexpr uint32_t kStripBytes = 16 * kRowBytes;  // a warp's 16 rows of 64 results
constexpr uint32_t kAddendBytes = kConsumerWarps * kStripBytes;
constexpr uint32_t kMaxStages = 10, kQueuedTasks = 4, kCodeVectors = 152;

// A CTA's tile is 128 x kWidth, and each of its two warpgroups makes 64 x kWidth. An instruction
// always has 64 rows, so for a small M the operands are swapped: the tile then has kWidth rows of a,
// and 128 of b. plan.GemmKernel is the host's twin.
template <uint32_t kWidth, bool kSwap, bool kInFp8>
struct Shape {
  static constexpr bool kSwapped = kSwap, kFp8 = kInFp8;
  static constexpr uint32_t kRows = kSwapped ? kWidth : 128, kColumns = kSwapped ? 128 : kWidth;
  static constexpr uint32_t kDepth = kFp8 ? kRowBytes : kRowBytes / 2;  // of one step, in elements
  static constexpr uint32_t kABytes = kRows * kRowBytes, kBBytes = kColumns * kRowBytes;
  static constexpr uint32_t kStageBytes = kABytes + kBBytes, kStages = kRingBytes / kStageBytes;
  static constexpr uint32_t kSums = kWidth / 2;  // in each thread
  static constexpr uint32_t kStrips = (kColumns + 63) / 64;
  static constexpr uint32_t kTileVectors = kSums / 4 * kConsumerThreads;
  static constexpr uint32_t kAddendsInStage = kStageBytes / kAddendBytes;
  static constexpr bool kTakesKN = !kFp8 && kColumns % 64 == 0, kTakesPanels = kColumns == 256;
  // A wide fp8 tile is multiplied in two halves, since a half's sums need registers of their own.
  static constexpr uint32_t kPieces = kFp8 && kWidth > 160 ? 2 : 1;
  static_assert(kStages <= kMaxStages);
};

// A CTA's work on one tile, or the end of its work on a row block or on the whole GEMM. The producer
// works it out, since that takes half a microsecond in which the tensor cores would be idle.
struct Task {
  enum Kind : uint32_t { kWholeTile, kSplitTile, kEndOfBlock, kEnd };

  RowBlock block;
  Kind kind;             // neighbouring clusters have the other parts of a split tile's K
  uint32_t block_index;  // in the GEMM
  uint32_t tile;         // the cluster's, counted in its row block
  uint32_t first_step, end_step;
  Corner corner;
};

struct Shared {
  uint8_t ring[kRingBytes];
  uint8_t strips[kConsumerWarps][2][kStripBytes];  // on their way out
  uint64_t full[kMaxStages], empty[kMaxStages];
  uint64_t posted[kQueuedTasks], finished[kQueuedTasks];
  uint64_t begun;  // a barrier: the header and the code are in place
  alignas(16) Header header;
  Task tasks[kQueuedTasks];
  uint4 code[kCodeVectors];  // of the fused communication, if it fits
};

// A place in the ring of stages.
template <class S>
struct Cursor {
  uint32_t shared, stage = 0, parity = 0;

  __device__ uint32_t a() const { return shared + stage * S::kStageBytes; }
  __device__ uint32_t b() const { return a() + S::kABytes; }
  __device__ uint32_t addend(uint32_t i) const { return a() + i * kAddendBytes; }
  __device__ uint32_t full() const { return shared + offsetof(Shared, full) + 8 * stage; }
  __device__ uint32_t empty() const { return shared + offsetof(Shared, empty) + 8 * stage; }
  __device__ void next() {
    if (++stage == S::kStages) stage = 0, parity ^= 1;
  }
  __device__ void skip(uint32_t stages) {
    parity ^= (stage + stages) / S::kStages % 2;
    stage = (stage + stages) % S::kStages;
  }
};

// A warp's place in the queue of tasks, which runs from the producer to the warps that multiply.
class TaskQueue {
  Shared& shared_;
  uint32_t count_ = 0;

  __device__ uint32_t slot() const { return count_ % kQueuedTasks; }
  __device__ uint32_t parity() const { return count_ / kQueuedTasks % 2; }

 public:
  __device__ explicit TaskQueue(Shared& shared) : shared_(shared) {}

  __device__ void post(const Task& task) {
    barrier_wait(shared_address(shared_.finished + slot()), parity() ^ 1);
    if (elect_one()) {
      shared_.tasks[slot()] = task;
      barrier_arrive(shared_address(shared_.posted + slot()));
    }
    __syncwarp();
    ++count_;
  }

  // The task stays in place until every warp has finished it.
  __device__ const Task& take() const {
    barrier_wait(shared_address(shared_.posted + slot()), parity());
    return shared_.tasks[slot()];
  }

  __device__ void finish() {
    __syncwarp();
    if (threadIdx.x % 32 == 0) barrier_arrive(shared_address(shared_.finished + slot()));
    ++count_;
  }
};

// A cluster's CTAs are numbered down its first column of tiles, and then down the next.
__device__ inline uint32_t cluster_log2(const Gemm& g) { return g.down_log2 + g.across_log2; }
__device__ inline uint32_t cluster_size(const Gemm& g) { return 1 << cluster_log2(g); }
__device__ inline uint32_t cluster_count(const Gemm& g) {
  return (gridDim.x - g.reserved) >> cluster_log2(g);
}
__device__ inline uint32_t cluster_index(const Gemm& g) { return gemm_cta(g) >> cluster_log2(g); }
__device__ inline uint32_t place_in_cluster(const Gemm& g) { return blockIdx.x & cluster_size(g) - 1; }
__device__ inline Corner corner_in_cluster(const Gemm& g) {
  return {place_in_cluster(g) & (1 << g.down_log2) - 1, place_in_cluster(g) >> g.down_log2};
}

// Counted among the threads that multiply.
__device__ inline uint32_t consumer_thread() { return thread_index() - (kThreads - kConsumerThreads); }

__device__ inline void await_begun(const Shared& shared) { barrier_wait(shared_address(&shared.begun), 0); }

// Where this CTA keeps its sums of a tile between panels.
template <class S>
__device__ inline float4* kept_sums(const Gemm& g, const RowBlock& block, uint32_t tile) {
  return block.sums + (uint64_t(tile) * cluster_size(g) + place_in_cluster(g)) * S::kTileVectors;
}

}  // namespace hopper
