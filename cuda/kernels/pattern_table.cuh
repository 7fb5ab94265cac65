// Writes and verifies data that a table describes. internal/pattern/table.go explains tables.
#pragma once

#include "pattern.cuh"

struct Lookup {
  Pattern pattern;
  const uint32_t* words;
  uint32_t width, row_elements, sums;
};

constexpr uint32_t kNoSource = ~0u;

__device__ inline uint64_t look_up(const Lookup& l, uint64_t i) {
  if (l.width == 0) return l.words[i];
  const uint32_t* pair = l.words + i / l.row_elements * 2 * l.width;
  const auto index = [&] { return uint64_t(pair[1]) * l.row_elements + i % l.row_elements; };
  if (!l.sums) return Generator(l.pattern, pair[0])(index());
  int32_t sum = 0;
  for (uint32_t term = 0; term < l.width && pair[0] != kNoSource; ++term, pair += 2) {
    sum += Generator(l.pattern, pair[0]).unrounded(index());
  }
  return encode(l.pattern.type, sum);
}

template <class Bits>
__device__ inline void apply_lookup(const Lookup& l) {
  Bits* data = reinterpret_cast<Bits*>(l.pattern.address);
  apply(l.pattern, [&](uint64_t i) { return Element<Bits>{data + i, look_up(l, i)}; });
}
