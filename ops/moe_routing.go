package ops

import (
	"math"
	"slices"
	"sort"

	"tsbench/internal/pattern"
	"tsbench/internal/plan"
)

// routing is every token's choice of experts in one round, and where that must put its row.
// It is the reference for the backends' own counting and placing.
type routing struct {
	Experts
	key uint64
	ids [][]uint32 // by member: TopK for each token
}

// routeTokens draws new choices for each round. Where the counts are given it can only deal
// the timed round's out to other tokens. The timed round ignores the seed, because it sets the
// case's size, which is part of its identity.
func routeTokens(c Case, round Round) routing {
	r := routing{Experts: c.Experts, key: pattern.Mix(pattern.Mix(round.Seed) + uint64(round.Round))}
	key, shift := r.key, int64(0)
	if round.CountsGiven || round.Round == 0 {
		key, shift = pattern.Mix(math.MaxUint64), int64(round.Round)
	}
	tails := make([]float64, r.Count+1) // the weight of the experts from each on
	for e := r.Count - 1; e >= 0; e-- {
		tails[e] = tails[e+1] + math.Pow(float64(e+1), -r.Skew)
	}
	taken := make([]bool, r.Count+1)
	for m := range int64(c.Members) {
		ids := make([]uint32, r.Tokens*r.TopK)
		for token := range r.Tokens {
			choose(ids[token*r.TopK:][:r.TopK], pattern.Mix(key+uint64(m<<32|(token+shift)%r.Tokens)), tails, taken)
		}
		r.ids = append(r.ids, ids)
	}
	return r
}

// choose draws distinct experts. It leaves out those before the first that is still free,
// which a heavy skew would otherwise draw for ever.
func choose(ids []uint32, hash uint64, tails []float64, taken []bool) {
	free := 0
	for i := 0; i < len(ids); {
		hash = pattern.Mix(hash + 1)
		point := tails[free] * float64(hash>>11+1) / (1 << 53)
		if e := sort.Search(len(tails)-2, func(e int) bool { return tails[e+1] < point }); !taken[e] {
			ids[i], taken[e], i = uint32(e), true, i+1
		}
		for taken[free] {
			free++
		}
	}
	for _, e := range ids {
		taken[e] = false
	}
}

// each visits every row that travels, in order of sender, token and holder.
func (r routing) each(visit func(from, to plan.Member, token int64)) {
	holders := make([]plan.Member, r.TopK)
	for from, ids := range r.ids {
		for token := range r.Tokens {
			for i, id := range ids[token*r.TopK:][:r.TopK] {
				holders[i] = plan.Member(int64(id) * int64(len(r.ids)) / r.Count)
			}
			slices.Sort(holders)
			for _, to := range slices.Compact(holders) {
				visit(plan.Member(from), to, token)
			}
		}
	}
}

// counts returns the rows by sender and holder.
func (r routing) counts() [][]int64 {
	counts := make([][]int64, len(r.ids))
	for from := range counts {
		counts[from] = make([]int64, len(r.ids))
	}
	r.each(func(from, to plan.Member, _ int64) { counts[from][to]++ })
	return counts
}

// weights returns the bits of a token's float32 weights, which sum to about 1.
func (r routing) weights(m plan.Member, token int64) []uint32 {
	words, total := make([]uint32, r.TopK), uint64(0)
	for i := range words {
		words[i] = 1 + uint32(pattern.Mix(pattern.Mix(^r.key+uint64(int64(m)<<32|token))+uint64(i))>>48)
		total += uint64(words[i])
	}
	for i, share := range words {
		words[i] = math.Float32bits(float32(share) / float32(total))
	}
	return words
}

// choices is a member's ids, and then its weights.
func (r routing) choices(m plan.Member) []uint32 {
	words := slices.Clone(r.ids[m])
	for token := range r.Tokens {
		words = append(words, r.weights(m, token)...)
	}
	return words
}

// arriving returns the sender and token of each row that m holds after a dispatch, its
// tags, and the rows from each sender.
func (r routing) arriving(m plan.Member) (sources, tags, counts []uint32) {
	counts = make([]uint32, len(r.ids))
	r.each(func(from, to plan.Member, token int64) {
		if to == m {
			sources = append(sources, uint32(from), uint32(token))
			tags = append(append(append(tags, uint32(from), uint32(token)), r.ids[from][token*r.TopK:][:r.TopK]...), r.weights(from, token)...)
			counts[from]++
		}
	})
	return sources, tags, counts
}

// returning gives each of m's tokens width pairs: a holder, and its row for the token.
func (r routing) returning(m plan.Member, width int) []uint32 {
	pairs, next := slices.Repeat([]uint32{pattern.NoSource}, 2*width*int(r.Tokens)), make([]uint32, len(r.ids))
	r.each(func(from, to plan.Member, token int64) {
		if from == m {
			own := pairs[2*width*int(token):]
			copy(own[slices.Index(own, pattern.NoSource):], []uint32{uint32(to), next[to]})
		}
		next[to]++
	})
	return pairs
}
