// The sm_90a instructions that the Hopper product uses. Addresses of 32 bits are in
// shared memory.
#pragma once

#include "product.cuh"

__device__ inline void barrier_init(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// It needs no deadline: only this cluster's own warps and loads can hold it up.
__device__ inline void barrier_wait(uint32_t barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra AGAIN; "
      "}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

__device__ inline void barrier_expect(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Arrives at the barrier's twin in one block of the cluster.
__device__ inline void barrier_arrive(uint32_t barrier, uint32_t block) {
  asm volatile(
      "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1; mbarrier.arrive.shared::cluster.b64 _, "
      "[twin]; }" ::"r"(barrier),
      "r"(block)
      : "memory");
}

__device__ inline void cluster_barrier() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Orders ordinary accesses against TMA's, which run in the async proxy.
__device__ inline void proxy_fence() { asm volatile("fence.proxy.async;" ::: "memory"); }
__device__ inline void shared_proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// What lies outside the matrix arrives as zeros, and still counts on the barrier.
__device__ inline void load_box(uint32_t to, const Operand* from, uint32_t row, uint32_t column,
                                uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], "
      "[%4];" ::"r"(to),
      "l"(from), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}

// Loads to the same address in both blocks of the cluster, and tells both barriers.
__device__ inline void load_box_for_pair(uint32_t to, const Operand* from, uint32_t row, uint32_t column,
                                         uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
      "l"(from), "r"(column), "r"(row), "r"(barrier), "h"(uint16_t(3))
      : "memory");
}

__device__ inline void prefetch(const void* global, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

// What lies outside the matrix is left out.
__device__ inline void store_box(const Operand* to, uint32_t row, uint32_t column, uint32_t from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(to),
               "r"(column), "r"(row), "r"(from)
               : "memory");
}

__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Every group of this thread's stores but the latest has been read from shared memory.
__device__ inline void await_older_stores_read() {
  asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
}
__device__ inline void await_stores_landed() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

__device__ inline void store_matrices(uint32_t address, const uint32_t (&r)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(r[0]),
               "r"(r[1]), "r"(r[2]), "r"(r[3])
               : "memory");
}

// Describes rows of 128 bytes, swizzled as TMA leaves them, in groups of 8.
__device__ inline uint64_t describe(uint32_t address) {
  return (address & 0x3ffff) >> 4 | uint64_t(1) << 16 | uint64_t(1024 >> 4) << 32 | uint64_t(1) << 62;
}

// A thread's part of 64 x 256 sums.
using Sums = float[128];

__device__ inline void mma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
__device__ inline void mma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of the sums across this point.
__device__ inline void pin(Sums& sums) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// clang-format off
#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_32(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12), \
                   SUMS_4(i + 16), SUMS_4(i + 20), SUMS_4(i + 24), SUMS_4(i + 28)
#define TEN(t) "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9, "
#define WGMMA(type)                                                                                  \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %130, 0;"                                         \
               "wgmma.mma_async.sync.aligned.m64n256k16.f32." type "." type " {"                     \
               TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)  \
               "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, add, 1, 1, 0, 0; }"     \
               : SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96)                                   \
               : "l"(a), "l"(b), "r"(add))
// clang-format on

// A warpgroup starts d = a x b^T over 16 of K, or with add, d += a x b^T.
template <class T>
__device__ inline void mma(Sums& d, uint64_t a, uint64_t b, uint32_t add) {
  if constexpr (std::is_same_v<T, __half>) {
    WGMMA("f16");
  } else {
    WGMMA("bf16");
  }
}
