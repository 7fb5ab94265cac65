// A matrix product in row blocks, as the host encodes it, and what the two product
// kernels share: the order of tiles, the blocks' flags, and the lane that runs beside.
#pragma once

#include "interpreter.cuh"
#include "reduce.cuh"

// A row-major matrix: a tensor map for the Hopper kernel, an address for the plain one.
union alignas(64) Operand {
  uint8_t map[128];
  struct {
    char* address;
    uint64_t pitch;  // in elements
  } plain;
};

// A word to wait for, or slice 0's word to set.
struct FlagWord {
  uint64_t* word;
  int32_t value;
  uint32_t rank;  // that writes it
};

// A block's part in a product that is cut into panels along K.
enum Turn : uint32_t { kOpens = 1, kResumes = 2, kSuspends = 4 };

// Its operands are a, then the addends, then the outputs. Its flags are the waits,
// then the signals.
struct alignas(16) RowBlock {
  uint32_t rows, tiles;
  uint32_t operand, addends, outputs;
  uint32_t flag, waits, signals;
  uint32_t b;     // its operand
  uint32_t turn;  // any of Turn
  uint32_t column, columns;
  float4* sums;  // between panels: tile after tile, each as its threads hold it
};

enum MarkKind : uint32_t { kTileWaits, kTileComputes, kLaneStep };

struct Mark {
  uint64_t begin_ns, end_ns;
  MarkKind kind;
  uint32_t slice, index;  // of the row block, or of the lane's step
};

struct Trace {
  uint32_t count, capacity;
  Mark marks[1];
};

struct Product {
  Launch lane;  // its slices has a state for every block of the grid
  const RowBlock* blocks;
  const Operand* operands;
  const FlagWord* flags;
  Trace* trace;  // null unless this call is traced
  uint32_t block_count, n, k;
  uint32_t band;         // rows of tiles that are swept together, to stay in the cache
  uint32_t paced_waves;  // of tiles that all clusters start together; lane.claimed counts them
  uint32_t lane_slices;  // the grid's first blocks run them
  uint32_t lane_blocks;  // so many do nothing else. With none, the lane runs on spare warps
};

__device__ inline uint32_t product_slice(const Product& p) { return blockIdx.x - p.lane_blocks; }

// Records a stretch of time, from its making to end(), on one thread.
class Stopwatch {
  uint64_t begin_ns_;

 public:
  __device__ Stopwatch(const Product& p, bool this_thread)
      : begin_ns_(p.trace && this_thread ? now_ns() : 0) {}

  __device__ void end(const Product& p, MarkKind kind, uint32_t slice, uint32_t index) const {
    if (begin_ns_ == 0) return;
    const uint32_t i = atomicAdd(&p.trace->count, 1);
    if (i < p.trace->capacity) p.trace->marks[i] = {begin_ns_, now_ns(), kind, slice, index};
  }
};

struct Corner {
  uint32_t row, column;
};

// Goes down a band's columns of tiles, and back along the next band.
template <uint32_t kRows, uint32_t kColumns>
__device__ inline Corner tile_corner(const Product& p, const RowBlock& block, uint32_t tile) {
  const uint32_t rows = block.rows, columns = (block.columns + kColumns - 1) / kColumns;
  const uint32_t band = tile / (p.band * columns), within = tile % (p.band * columns);
  const uint32_t height = min(p.band, (rows + kRows - 1) / kRows - band * p.band), column = within / height;
  return {(band * p.band + within % height) * kRows,
          block.column + (band % 2 ? columns - 1 - column : column) * kColumns};
}

// Thread 0 calls this before the block's first barrier.
__device__ inline void begin_call(const Product& p, Header& header) {
  header = {0, atomicAdd(&p.lane.slices[blockIdx.x].epoch, 1), 0, 0};
}

// One warp waits for a row block's flags.
__device__ inline void await_block(const Product& p, Header& header, const RowBlock& block, uint32_t index) {
  if (block.waits == 0) return;
  const uint32_t lane = threadIdx.x % 32;
  const Stopwatch watch(p, lane == 0);
  for (uint32_t i = lane; i < block.waits; i += 32) {
    const FlagWord flag = p.flags[block.flag + i];
    const auto ready = [&] { return load_acquire(flag.word) >= flag_value(header.epoch, flag.value); };
    if (!spin(p.lane.watch, header.aborted, ready, [&] { return flag.rank; })) header.aborted = 1;
  }
  __syncwarp();
  watch.end(p, kTileWaits, product_slice(p), index);
}

// Follows a barrier among the threads that wrote the slice's part of a row block.
__device__ inline void signal_block(const Product& p, const Header& header, const RowBlock& block,
                                    uint32_t thread) {
  if (thread >= block.signals) return;
  const FlagWord flag = p.flags[block.flag + block.waits + thread];
  store_release(flag.word + product_slice(p) * p.lane.flag_stride / 8, flag_value(header.epoch, flag.value));
}

template <uint32_t kId, uint32_t kThreads>
__device__ inline void team_barrier() {
  asm volatile("bar.sync %0, %1;" ::"n"(kId), "n"(kThreads) : "memory");
}

// Runs one slice of the lane on the block's first kThreads threads. Its code stays
// in global memory, since the product has the shared memory. Only a whole block
// can reduce.
template <class T, uint32_t kThreads>
__device__ inline void run_lane(const Product& p, Header& header) {
  if (blockIdx.x >= p.lane_slices) return;
  const Step* steps = reinterpret_cast<const Step*>(p.lane.code + 1);
  const Place* all_places = reinterpret_cast<const Place*>(steps + p.lane.steps);
#pragma unroll 1
  for (uint32_t i = 0; i < p.lane.steps; ++i) {
    const Step& step = steps[i];
    const Place* places = all_places + step.place;
    const Stopwatch watch(p, threadIdx.x == 0);
    if (step.kind == kMove) {
      for (Tiles tiles(step, 0, p.lane_slices); tiles.any(); tiles.next()) {
        if (step.sources == 1) {
          copy_any_tile<16, 6>(step, places, tiles.at, tiles.bytes(), kThreads);
        } else if constexpr (!std::is_same_v<T, Opaque>) {
          reduce_tile<T>(step, places, kSum, tiles.at, tiles.bytes());
        }
      }
    } else if (step.kind == kSignal) {
      signal(p.lane, step, places, flag_value(header.epoch, step.value));
    } else {
      // The product's slices are not the lane's, so a wait for them names each word.
      for (uint32_t w = threadIdx.x; w < step.sources; w += kThreads) {
        const uint64_t* word =
            step.width ? reinterpret_cast<uint64_t*>(places[w].address) : flag_word(p.lane, places[w]);
        const auto ready = [&] { return load_acquire(word) >= flag_value(header.epoch, step.value); };
        if (!spin(p.lane.watch, header.aborted, ready, [&] { return places[w].rank; })) header.aborted = 1;
      }
    }
    team_barrier<1, kThreads>();
    watch.end(p, kLaneStep, blockIdx.x, i);
  }
}

// A thread's sums of a tile, on their way to the next panel and back. The same thread
// makes the same part of each panel, so they need no ordering.
template <uint32_t kThreads, uint32_t kSums>
__device__ inline void suspend(const float (&sums)[kSums], float4* kept) {
#pragma unroll
  for (uint32_t i = 0; i < kSums; i += 4) {
    __stcs(kept + i / 4 * kThreads, {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }
}

// It adds them to the new panel's. Were they loaded first, the compiler would run wgmma
// instructions one at a time.
template <uint32_t kThreads, uint32_t kSums>
__device__ inline void resume(float (&sums)[kSums], const float4* kept) {
#pragma unroll
  for (uint32_t i = 0; i < kSums; i += 4) {
    const float4 four = __ldcs(kept + i / 4 * kThreads);
    sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
  }
}

// Two neighbouring elements in 32 bits.
template <class T>
struct Pair;

template <>
struct Pair<__half> {
  __device__ static uint32_t pack(float a, float b) {
    const __half2 pair = __floats2half2_rn(a, b);
    return reinterpret_cast<const uint32_t&>(pair);
  }
  __device__ static float2 unpack(uint32_t bits) { return __half22float2(reinterpret_cast<__half2&>(bits)); }
};

template <>
struct Pair<__nv_bfloat16> {
  __device__ static uint32_t pack(float a, float b) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(a, b);
    return reinterpret_cast<const uint32_t&>(pair);
  }
  __device__ static float2 unpack(uint32_t bits) {
    return __bfloat1622float2(reinterpret_cast<__nv_bfloat162&>(bits));
  }
};

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Each lane gives the address of one row of four 8 x 8 matrices.
__device__ inline void load_matrices(uint32_t (&r)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(address)
               : "memory");
}
