package cli

import (
	"cmp"

	"tsbench/report"
)

// placementPairs holds each out-of-place batch back until the in-place one at the
// same size follows, since nccl-tests prints the two on one line.
type placementPairs struct {
	report.Writer
	run  report.Run
	held []report.Row
}

// paired returns out itself unless q runs both placements.
func (q *request) paired(out report.Writer) report.Writer {
	if len(q.placements) > 1 {
		return &placementPairs{Writer: out}
	}
	return out
}

func (p *placementPairs) Write(run report.Run, rows []report.Row) error {
	p.run, p.held = run, append(p.held, rows...)
	if !rows[0].InPlace {
		return nil
	}
	return p.flush()
}

func (p *placementPairs) flush() error {
	rows := p.held
	p.held = nil
	return p.Writer.Write(p.run, rows)
}

func (p *placementPairs) Close() error { return cmp.Or(p.flush(), p.Writer.Close()) }
