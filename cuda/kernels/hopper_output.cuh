// How a warp of a Hopper GEMM rounds its sums and stores them. They pass through a strip of shared
// memory, and leave it by TMA, or by ordinary stores where a warp's rows have several owners
// or travel as packets.
//
// A warp has two strips. All CTAs finish their tiles at about the same time, so a third would wait
// until the L2 had taken everyone's first. A wide tile's later strips are therefore held in registers, and
// leave while the next tile is multiplied. That saves 0.3 to 0.5 us a tile.
#pragma once

#include "hopper_tiles.cuh"
#include "packets.cuh"

namespace hopper {

// Where a lane's row of the i-th 16 columns lies in a swizzled strip.
__device__ inline uint32_t swizzled(uint32_t lane, uint32_t i) {
  return lane % 16 * kRowBytes + ((2 * i + lane / 16) ^ lane % 8) * 16;
}

// The tensor maps that a warp's 16 rows go to, and the place of their corner in each.
struct Destination {
  uint32_t first_map, maps, row, column;
};

template <class S>
class Output {
  using Sums = float[S::kSums];
  using Strip = uint32_t[4][4];  // a lane's rounded part of one
  static constexpr uint32_t kLaneRows = S::kSwapped ? S::kRows / 16 : 1;
  // fp8 has no registers to spare.
  static constexpr uint32_t kHeld = !S::kFp8 && S::kStrips > 2 ? S::kStrips - 2 : 0;

  const Gemm& g_;
  const uint32_t warp_, strips_;
  uint32_t lane_;
  uint32_t turn_ = 0;      // the strip that is filled next
  char* rows_[kLaneRows];  // of a block that scatters: where this lane's rows go, or null
  Destination to_;         // of any other
  Destination held_to_;
  Strip held_[kHeld > 0 ? kHeld : 1];

  __device__ uint32_t next_strip() { return strips_ + (turn_ ^= 1) * kStripBytes; }

  // Rounds 16 x 16 sums, which are 8 in each lane.
  __device__ void round(const Sums& sums, uint32_t piece, bool bfloat16, uint32_t (&pairs)[4]) const {
#pragma unroll
    for (uint32_t j = 0; j < 4; ++j)
      pairs[j] = pack_pair(bfloat16, sums[8 * piece + 2 * j], sums[8 * piece + 2 * j + 1]);
  }

  // Stores 8 elements.
  __device__ void put(uint32_t traits, char* row, uint32_t column, uint4 v, uint32_t epoch) const {
    if (row == nullptr || column >= g_.n) return;
    if (traits & kSendsPackets) {
      store_packet(row + 4 * uint64_t(column), Packet::of(uint64_t(v.y) << 32 | v.x, epoch + 1));
      store_packet(row + 4 * uint64_t(column) + 16, Packet::of(uint64_t(v.w) << 32 | v.z, epoch + 1));
    } else {
      store(row + 2 * uint64_t(column), v);
    }
  }

  __device__ void write_swapped(const Sums& sums, uint32_t traits, Corner corner, uint32_t epoch) {
#pragma unroll
    for (uint32_t piece = 0; piece < kLaneRows; ++piece) {
      const uint32_t own = next_strip() + 16 * lane_;
      uint32_t pairs[4];
      round(sums, piece, g_.bfloat16, pairs);
      store_matrices_transposed(own, pairs);
      __syncwarp();
      put(traits, rows_[piece], corner.column + 16 * warp_ + lane_ / 8 % 2 * 8, load_shared(own), epoch);
    }
  }

  // Eight lanes store each row's 128 bytes.
  __device__ void scatter(uint32_t traits, uint32_t strip, uint32_t column, uint32_t epoch) const {
    __syncwarp();
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t row = 4 * i + lane_ / 8, vector = lane_ % 8;
      char* to = reinterpret_cast<char*>(__shfl_sync(~0u, reinterpret_cast<uint64_t>(rows_[0]), row));
      put(traits, to, column + 8 * vector, load_shared(strip + row * kRowBytes + (vector ^ row % 8) * 16),
          epoch);
    }
  }

  __device__ void send_by_tma(const Destination& to, uint32_t strip, uint32_t column) const {
    shared_proxy_fence();
    __syncwarp();
    if (to.column + column >= g_.n) return;
#pragma unroll 1
    for (uint32_t o = 0; o < to.maps; ++o) {
      if (elect_one()) store_box(g_.operands + to.first_map + o, to.row, to.column + column, strip);
    }
  }

  // Where the tile's width is no multiple of 64, its last strip overlaps the one before, and writes the
  // same values there.
  __device__ static constexpr uint32_t column_of(uint32_t strip) {
    return 64 * strip + 64 > S::kColumns ? S::kColumns - 64 : 64 * strip;
  }

  __device__ void round_strip(const Sums& sums, uint32_t index, bool bfloat16, Strip& pairs) const {
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) round(sums, column_of(index) / 16 + i, bfloat16, pairs[i]);
  }

  template <class Send>
  __device__ __forceinline__ void write_strip(const Strip& pairs, Send send) {
    const uint32_t strip = next_strip();
    await_older_stores_read();
    __syncwarp();
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) store_matrices(strip + swizzled(lane_, i), pairs[i]);
    send(strip);
    commit_stores();
  }

  __device__ void write_scattered(const Sums& sums, uint32_t traits, uint32_t column, uint32_t epoch) {
#pragma unroll
    for (uint32_t i = 0; i < S::kStrips; ++i) {
      Strip pairs;
      round_strip(sums, i, g_.bfloat16, pairs);
      write_strip(pairs, [&](uint32_t strip) { scatter(traits, strip, column + column_of(i), epoch); });
    }
    hold_nothing();
  }

  __device__ __forceinline__ void write_by_tma(const Sums& sums, bool bfloat16) {
#pragma unroll
    for (uint32_t i = 0; i < S::kStrips - kHeld; ++i) {
      Strip pairs;
      round_strip(sums, i, bfloat16, pairs);
      write_strip(pairs, [&](uint32_t strip) { send_by_tma(to_, strip, column_of(i)); });
    }
#pragma unroll
    for (uint32_t i = S::kStrips - kHeld; i < S::kStrips; ++i) round_strip(sums, i, bfloat16, held_[i - 2]);
    held_to_ = to_;
  }

 public:
  __device__ Output(const Gemm& g, uint32_t shared, uint32_t warp)
      : g_(g), warp_(warp), strips_(shared + offsetof(Shared, strips) + 2 * warp * kStripBytes) {}

  // Ends a tile that is not written. The zeros tell the compiler that these registers were free during it.
  __device__ void hold_nothing() {
    held_to_ = {};
    memset(held_, 0, sizeof held_);
  }

  __device__ bool holds() const { return kHeld > 0 && held_to_.maps > 0; }

  __device__ __forceinline__ void write_held() {
    lane_ = thread_index() % 32;
#pragma unroll
    for (uint32_t i = S::kStrips - kHeld; i < S::kStrips; ++i)
      write_strip(held_[i - 2], [&](uint32_t strip) { send_by_tma(held_to_, strip, column_of(i)); });
    __syncwarp();
  }

  // Looks up the owners of a tile's rows. It comes before the multiplying, which hides its loads.
  __device__ void locate(const RowBlock& block, Corner corner, uint32_t epoch) {
    const uint32_t owner_rows = block.owner_rows;
    lane_ = thread_index() % 32;
    if (!S::kSwapped && !(block.traits & kScatters)) {
      const uint32_t row = corner.row + 16 * warp_;
      to_ = {block.output_operand(0), row < block.rows ? block.outputs : 0, row, corner.column};
      if (owner_rows > 0)
        to_.first_map += row / owner_rows, to_.row %= owner_rows, to_.maps = min(to_.maps, 1);
      to_ = {uniform(to_.first_map), uniform(to_.maps), uniform(to_.row), uniform(to_.column)};
      return;
    }
#pragma unroll
    for (uint32_t i = 0; i < kLaneRows; ++i) {
      const uint32_t row =
          corner.row + (S::kSwapped ? 16 * i + lane_ / 16 * 8 + lane_ % 8 : 16 * warp_ + lane_ % 16);
      rows_[i] = nullptr;
      if (row >= block.rows || row / owner_rows >= block.outputs) continue;
      const Place owner = g_.places[block.place + block.addends + row / owner_rows];
      const uint64_t element_bytes = owner.other_copy ? 4 : 2;
      rows_[i] = owner.address + epoch % 2 * owner.other_copy + row % owner_rows * element_bytes * g_.n;
    }
  }

  // The last stores are still on their way when the next tile begins.
  __device__ void write(const Sums& sums, uint32_t traits, Corner corner, uint32_t epoch) {
    lane_ = thread_index() % 32;
    if constexpr (S::kSwapped) {
      write_swapped(sums, traits, corner, epoch);
    } else if (traits & kScatters) {
      write_scattered(sums, traits, corner.column, epoch);
    } else if (S::kFp8 || g_.bfloat16) {
      write_by_tma(sums, true);
    } else {
      write_by_tma(sums, false);
    }
    __syncwarp();
  }
};

}  // namespace hopper
