package ops

import "tsbench/internal/plan"

const (
	vectorBytes = 16  // the widest load or store
	lineBytes   = 128 // a cache line
	tileUnit    = 512 // one vector for each thread of a warp
)

// grain bounds the tiles of one kind of move. Below minBytes, another CTA costs more to start and signal
// than it saves. Above maxBytes, the CTAs finish unevenly.
type grain struct{ minBytes, maxBytes int64 }

func loadStoreGrain() grain { return grain{minBytes: 4 << 10, maxBytes: 32 << 10} }
func packetGrain() grain    { return grain{minBytes: 1 << 10, maxBytes: 8 << 10} }
func bulkGrain() grain      { return grain{minBytes: 4 << 10, maxBytes: 32 << 10} }

// tile returns a tile size that cuts bytes into the same number of tiles for each CTA.
func (g grain) tile(bytes int64, ctas int) int64 {
	each := max(1, plan.Pieces(bytes, int64(ctas)))
	return max(g.minBytes, plan.RoundUp(plan.Pieces(each, plan.Pieces(each, g.maxBytes)), tileUnit))
}

// sharedGPUTile is the tile for a member's direct moves where ranks share a GPU. largest is the
// most bytes that any member moves, and fenced says that this one writes to a peer.
//
// Small calls are faster on half of the CTAs, above all where each CTA ends with a fence. A sum of over
// two sources is up to 8% faster as one long tile than as two, each of which may end with a short round of loads.
func sharedGPUTile(moves []plan.Move, largest int64, ctas int, fenced bool) int64 {
	const minCopyTile, smallSumTile, longSumTile, smallFencedBytes = 16 << 10, 8 << 10, 64 << 10, 64 << 10
	g, half := loadStoreGrain(), max(1, ctas/2)
	if len(moves) == 0 {
		return g.minBytes
	}
	sources, destinations := int64(len(moves[0].Src)), int64(len(moves[0].Dst))
	switch each := plan.Pieces(largest, int64(half)); {
	case fenced && each*max(sources, destinations) <= smallFencedBytes, sources > 1 && each <= smallSumTile:
		ctas = half
	case !fenced && sources == 1:
		g.minBytes = minCopyTile
	case sources > 2:
		g.maxBytes = longSumTile
	}
	// Each move's last tile may be short, which must not give some CTA one tile more.
	tile := g.tile(largest, ctas)
	room := plan.RoundUp(plan.Pieces(largest, tile), int64(ctas))
	for tile < g.maxBytes && (tileCount(moves, tile) > room || tile > smallSumTile && tile%(4*tileUnit) != 0) {
		tile += tileUnit
	}
	return tile
}

func tileCount(moves []plan.Move, tile int64) (count int64) {
	for _, move := range moves {
		count += plan.Pieces(move.Length(0), tile)
	}
	return count
}

// tiled gives every move the same tile size. With spread, each move's tiles
// follow on from the one before, so that small moves run side by side; without,
// the same offset in any move falls to the same CTA. It returns the moves as
// steps, and the CTAs that they keep busy.
func tiled(moves []plan.Move, tile int64, ctas int, spread bool) (steps []plan.Step, busy int) {
	var next int64
	steps = make([]plan.Step, 0, len(moves))
	for _, move := range moves {
		move.Tile, move.First = tile, int(next%int64(ctas))
		end := next + plan.Pieces(move.Length(0), tile)
		busy = max(busy, int(min(end, int64(ctas))))
		if spread {
			next = end
		}
		steps = append(steps, move)
	}
	return steps, busy
}

// shareLongMoves lets CTAs race for the tiles of moves that have several for each.
// No later step may count on which CTA moved a tile.
func shareLongMoves(moves []plan.Step, ctas int) {
	for i, step := range moves {
		move, tile := step.(plan.Move), int64(32<<10)
		if move.Strides.Run > 0 { // in a longer tile, some warps find addresses while others load
			tile *= 2
		}
		if move.Bytes >= 2*tile*int64(ctas) {
			move.Shared, move.Tile, move.First = true, tile, 0
			moves[i] = move
		}
	}
}

// firstPassBytes is what moves carry in their first pass.
func firstPassBytes(moves []plan.Move) (total int64) {
	for _, move := range moves {
		total += move.Length(0)
	}
	return total
}

// localMoves spreads moves over all of a member's CTAs.
func (b builder) localMoves(moves []plan.Move) []plan.Step {
	steps, _ := tiled(moves, loadStoreGrain().tile(firstPassBytes(moves), b.Slices), b.Slices, true)
	shareLongMoves(steps, b.Slices)
	return steps
}
