// The persistent product for sm_90a. A cluster of two blocks takes 256 x 256 of the
// output at a time: each block has 128 of the rows, and loads half of b for both.
//
// Warps 0 to 2 run the lane, warp 3 feeds a ring of stages, and two warpgroups
// multiply 64 rows each.
#pragma once

#include "hopper.cuh"

namespace hopper {

constexpr uint32_t kThreads = 384, kSpareThreads = 96, kConsumerWarps = 8;
constexpr uint32_t kTile = 256, kBlockRows = 128, kDepth = 64;
constexpr uint32_t kStages = 4, kBoxes = 3;       // of a stage: a and two of b, or three addends
constexpr uint32_t kBoxBytes = kBlockRows * 128;  // 128 rows of kDepth elements
constexpr uint32_t kStripBytes = 16 * 128;        // a warp's rows of a box
constexpr uint32_t kSumsBytes = kBlockRows * kTile * sizeof(float);

struct Shared {
  uint8_t stages[kStages][kBoxes][kBoxBytes];
  uint8_t strips[kConsumerWarps][2][kStripBytes];  // on their way out
  uint64_t full[kStages], empty[kStages];
  Header header;
};

// A place in the ring of stages.
struct Cursor {
  uint32_t shared, stage = 0, parity = 0;

  __device__ uint32_t box(uint32_t i) const { return shared + (stage * kBoxes + i) * kBoxBytes; }
  __device__ uint32_t full() const { return shared + offsetof(Shared, full) + 8 * stage; }
  __device__ uint32_t empty() const { return shared + offsetof(Shared, empty) + 8 * stage; }
  __device__ void next() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
};

// Calls tile(block, index, t, corner) for the cluster's tiles, before them arrive(block,
// index) if it has any in the block, and leave(block) after every block.
template <class Arrive, class Tile, class Leave>
__device__ inline void walk(const Product& p, Arrive arrive, Tile tile, Leave leave) {
  uint32_t t = 0;
#pragma unroll 1
  for (uint32_t b = 0; b < p.block_count; ++b) {
    const RowBlock block = p.blocks[b];
    if (block.turn & kOpens) t = product_slice(p) / 2;
    if (t < block.tiles) arrive(block, b);
#pragma unroll 1
    for (; t < block.tiles; t += (gridDim.x - p.lane_blocks) / 2) {
      Corner corner = tile_corner<kTile, kTile>(p, block, t);
      corner.row += blockIdx.x % 2 * kBlockRows;
      tile(block, b, t, corner);
    }
    t -= block.tiles;
    leave(p.blocks[b]);
  }
}

// Where this block keeps its sums of tile t between panels.
__device__ inline float4* kept_sums(const RowBlock& block, uint32_t t) {
  return block.sums + (2 * uint64_t(t) + blockIdx.x % 2) * (kSumsBytes / sizeof(float4));
}

__device__ inline void feed_tile(const Product& p, const RowBlock& block, uint32_t t, Corner corner,
                                 Cursor& at) {
  const Operand* a = p.operands + block.operand;
  const uint32_t half = blockIdx.x % 2;
  for (uint32_t k = 0; k < p.k; k += kDepth, at.next()) {
    barrier_wait(at.empty(), at.parity ^ 1);
    barrier_expect(at.full(), kBoxes * kBoxBytes);
    // So long before they are needed, the kept sums reach the cache and are not yet evicted.
    if (block.turn & kResumes && (p.k - k - 1) / kDepth == 8) prefetch(kept_sums(block, t), kSumsBytes);
    load_box(at.box(0), a, corner.row, k, at.full());
    load_box_for_pair(at.box(1 + half), p.operands + block.b, corner.column + half * kBlockRows, k,
                      at.full());
  }
  // The addends come through the same ring, so they too are loaded ahead.
  for (uint32_t first = 0; first < block.addends; first += kBoxes) {
    const uint32_t count = min(kBoxes, block.addends - first);
    for (uint32_t column = 0; column < kTile; column += kDepth, at.next()) {
      barrier_wait(at.empty(), at.parity ^ 1);
      barrier_expect(at.full(), count * kBoxBytes);
      for (uint32_t i = 0; i < count; ++i) {
        load_box(at.box(i), a + 1 + first + i, corner.row, corner.column + column, at.full());
      }
    }
  }
}

// Clusters share rows of a and b through the cache only while they are at about the
// same point of K, and over many tiles they drift apart. So they start each wave of
// tiles together. The wait is short, since nothing depends on it but speed.
__device__ inline void keep_pace(const Product& p, uint32_t epoch, uint32_t wave) {
  constexpr int64_t kMostCycles = 20000;
  if (wave >= p.paced_waves || blockIdx.x % 2 != 0) return;
  const uint32_t all = (epoch * p.paced_waves + wave + 1) * ((gridDim.x - p.lane_blocks) / 2);
  atomicAdd(p.lane.claimed, 1);
  const volatile uint32_t* started = p.lane.claimed;
  for (const int64_t begin = clock64(); int32_t(*started - all) < 0 && clock64() - begin < kMostCycles;) {
  }
}

__device__ inline void produce(const Product& p, Shared& shared) {
  Cursor at{shared_address(&shared)};
  uint32_t wave = 0;
  walk(
      p,
      [&](const RowBlock& block, uint32_t index) {
        await_block(p, shared.header, block, index);
        if (block.waits > 0) proxy_fence();
      },
      [&](const RowBlock& block, uint32_t, uint32_t t, Corner corner) {
        if (threadIdx.x % 32 == 0) {
          keep_pace(p, shared.header.epoch, wave++);
          feed_tile(p, block, t, corner, at);
        }
        __syncwarp();
      },
      [](const RowBlock&) {});
}

// One warp's 16 rows of each tile.
template <class T>
class Consumer {
  const Product& p_;
  const uint32_t warp_ = __shfl_sync(~0u, threadIdx.x / 32 - 4, 0), lane_ = threadIdx.x % 32;
  Cursor at_;

  // Both blocks write to a stage, so both must hear that it is free.
  __device__ void release(uint32_t barrier) const {
    if (lane_ < 2) barrier_arrive(barrier, lane_);
  }

  // Where this lane's row of the i-th 16 columns lies in a swizzled strip.
  __device__ uint32_t swizzled(uint32_t i) const {
    return lane_ % 16 * 128 + ((2 * i + lane_ / 16) ^ lane_ % 8) * 16;
  }

 public:
  __device__ Consumer(const Product& p, Shared& shared) : p_(p), at_{shared_address(&shared)} {}

  // Keeps one stage's instructions in flight while it waits for the next.
  __device__ void multiply(Sums& sums) {
    uint32_t previous = 0;
    pin(sums);
#pragma unroll 1
    for (uint32_t k = 0; k < p_.k; k += kDepth, at_.next()) {
      barrier_wait(at_.full(), at_.parity);
      const uint64_t a = describe(at_.box(0) + warp_ / 4 * (kBoxBytes / 2)), b = describe(at_.box(1));
      mma_fence();
#pragma unroll
      for (uint32_t i = 0; i < kDepth / 16; ++i) mma<T>(sums, a + 2 * i, b + 2 * i, k + i);
      mma_commit();
      mma_wait<1>();
      if (k > 0) release(previous);
      previous = at_.empty();
    }
    mma_wait<0>();
    pin(sums);
    release(previous);
  }

  __device__ void add(Sums& sums, uint32_t addends) {
#pragma unroll 1
    for (uint32_t first = 0; first < addends; first += kBoxes) {
#pragma unroll
      for (uint32_t strip = 0; strip < kTile / kDepth; ++strip, at_.next()) {
        barrier_wait(at_.full(), at_.parity);
#pragma unroll 1
        for (uint32_t box = 0; box < min(kBoxes, addends - first); ++box) {
#pragma unroll
          for (uint32_t i = 0; i < 4; ++i) {
            uint32_t pairs[4];
            load_matrices(pairs, at_.box(box) + warp_ * kStripBytes + swizzled(i));
#pragma unroll
            for (uint32_t j = 0; j < 4; ++j) {
              const float2 pair = Pair<T>::unpack(pairs[j]);
              sums[32 * strip + 8 * i + 2 * j] += pair.x;
              sums[32 * strip + 8 * i + 2 * j + 1] += pair.y;
            }
          }
        }
        __syncwarp();
        release(at_.empty());
      }
    }
  }

  // The last stores are still on their way when the next tile begins.
  __device__ void store(const Sums& sums, const Operand* outputs, uint32_t count, Corner corner) const {
#pragma unroll
    for (uint32_t strip = 0; strip < kTile / kDepth; ++strip) {
      const uint32_t buffer = at_.shared + offsetof(Shared, strips) + (2 * warp_ + strip % 2) * kStripBytes;
      if (lane_ == 0) await_older_stores_read();
      __syncwarp();
#pragma unroll
      for (uint32_t i = 0; i < 4; ++i) {
        uint32_t pairs[4];
#pragma unroll
        for (uint32_t j = 0; j < 4; ++j) {
          pairs[j] = Pair<T>::pack(sums[32 * strip + 8 * i + 2 * j], sums[32 * strip + 8 * i + 2 * j + 1]);
        }
        store_matrices(buffer + swizzled(i), pairs);
      }
      shared_proxy_fence();
      __syncwarp();
      if (lane_ != 0) continue;
#pragma unroll 1
      for (uint32_t o = 0; o < count; ++o)
        store_box(outputs + o, corner.row + 16 * warp_, corner.column + strip * kDepth, buffer);
      commit_stores();
    }
    __syncwarp();
  }
};

template <class T>
__device__ inline void consume(const Product& p, Shared& shared) {
  const uint32_t thread = threadIdx.x - 128;
  Consumer<T> consumer(p, shared);
  Sums sums = {};
  walk(
      p, [](const RowBlock&, uint32_t) {},
      [&](const RowBlock& block, uint32_t index, uint32_t t, Corner corner) {
        const Stopwatch watch(p, thread == 0);
        const auto kept = [&] { return kept_sums(p.blocks[index], t) + thread; };
        consumer.multiply(sums);
        if (block.turn & kResumes) resume<32 * kConsumerWarps>(sums, kept());
        consumer.add(sums, block.addends);
        if (block.turn & kSuspends) {
          suspend<32 * kConsumerWarps>(sums, kept());
        } else {
          consumer.store(sums, p.operands + block.operand + 1 + block.addends, block.outputs, corner);
        }
        watch.end(p, kTileComputes, product_slice(p), index);
      },
      [&](const RowBlock& block) {
        if (block.signals == 0) return;
        await_stores_landed();
        proxy_fence();
        team_barrier<2, 32 * kConsumerWarps>();
        signal_block(p, shared.header, block, thread);
      });
  await_stores_landed();
}

template <class T>
__device__ inline void product(const Product& p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x == 0) {
    begin_call(p, shared.header);
    for (uint32_t s = 0; s < kStages; ++s) {
      barrier_init(shared_address(shared.full + s), 1);
      barrier_init(shared_address(shared.empty + s), 2 * kConsumerWarps);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  cluster_barrier();
  if (blockIdx.x < p.lane_blocks) return run_lane<T, kThreads>(p, shared.header);

  if (threadIdx.x >= 128) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 192;");
    consume<T>(p, shared);
    cluster_barrier();  // a block must outlast the other's arrivals at its barriers
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 120;");
    if (threadIdx.x >= kSpareThreads) {
      produce(p, shared);
    } else {
      run_lane<Opaque, kSpareThreads>(p, shared.header);
    }
    cluster_barrier();
  }
}

}  // namespace hopper
