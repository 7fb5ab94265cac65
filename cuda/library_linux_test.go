package cuda

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"tsbench/bench"
	"tsbench/cuda/internal/drivertest"
	"tsbench/cuda/internal/nccl"
	"tsbench/internal/elem"
	"tsbench/internal/plan"
	"tsbench/ops"
	"tsbench/report"
)

// clearLibraryEnvironment also makes the run's own settings end with the test.
func clearLibraryEnvironment(t *testing.T) {
	for name := range strings.FieldsSeq("HOSTID SOCKET_IFNAME IB_DISABLE RAS_ENABLE MULTI_RANK_GPU_ENABLE RUNTIME_CONNECT " +
		"GRAPH_REGISTER GRAPH_MIXING_SUPPORT ALGO PROTO NET MAX_CTAS") {
		t.Setenv("NCCL_"+name, "")
	}
	t.Setenv("NCCL_CONF_FILE", os.DevNull)
}

// runLibrary measures cases with 4 ranks on some GPUs.
func runLibrary(t *testing.T, library drivertest.NCCL, gpus int, cases ...bench.Case) rowList {
	t.Helper()
	m := &drivertest.Machine{Touches: touches, Peers: mesh, NCCL: library}
	p := m.Process([]int{0, 1, 2, 3}[:gpus]...)
	b, err := newBackend(Config{Ranks: 4}, p.Load, p.LoadNCCL)
	if err != nil {
		t.Fatal(err)
	}
	var rows rowList
	if err := bench.Run(t.Context(), b, bench.Config{Samples: 1, Inner: 1}, cases, &rows); err != nil {
		t.Error(err)
	}
	if faults := m.Faults(); len(faults) > 0 {
		t.Error(strings.Join(faults, "\n"))
	}
	return rows
}

func libraryCase(op string, t elem.Type, algos ...bench.Algo) bench.Case {
	return bench.Case{Op: ops.Find(op), Case: ops.Case{Type: t, Bytes: 4096}, Algos: append([]bench.Algo{{Name: ops.Auto}}, algos...)}
}

// wantRows takes, for each row after auto's, its config or "skipped: " and a part of its note.
func wantRows(t *testing.T, rows rowList, want ...string) {
	t.Helper()
	if len(rows) != len(want)+1 {
		t.Fatalf("got %d rows, want %d", len(rows), len(want)+1)
	}
	for i, row := range rows[1:] {
		reason, skipped := strings.CutPrefix(want[i], "skipped: ")
		if skipped && (row.Status != report.StatusSkipped || !strings.Contains(row.Note, reason) || row.Config != "") ||
			!skipped && (row.Status != report.StatusUnchecked || row.Config != want[i]) {
			t.Errorf("row %d, %s, is %s with config %q and note %q; want %q", i, row.Algo, row.Status, row.Config, row.Note, want[i])
		}
	}
}

func TestAModeThatNCCLLacksCostsOnlyItsRow(t *testing.T) {
	const ring, symmetric, copied = "algo=ring proto=ll channels=2", "algo=symmetric kernel=AllGather_LL channels=2", "algo=copy-engine"
	const noWindow, noMemory = "skipped: made no window", "skipped: allocating memory from NCCL"
	modes := []bench.Algo{{Name: ops.NCCL}, {Name: ops.NCCLRegistered}, {Name: ops.NCCLSymmetric}, {Name: ops.NCCLCopyEngine}, {Name: ops.NCCLBest}}
	for name, test := range map[string]struct {
		drivertest.NCCL
		op   string
		t    elem.Type
		want []string
	}{
		"the newest":         {op: "allgather", want: []string{ring, ring, symmetric, copied}},
		"2.28":               {drivertest.NCCL{Version: 22809}, "allgather", 0, []string{ring, ring, symmetric, copied}},
		"2.27":               {drivertest.NCCL{Version: 22707}, "allgather", 0, []string{ring, ring, symmetric, "skipped: needs 2.28"}},
		"2.26":               {drivertest.NCCL{Version: 22602}, "allgather", 0, []string{ring, ring, "skipped: needs 2.27", "skipped: needs 2.28"}},
		"2.18":               {drivertest.NCCL{Version: 21805}, "allgather", 0, []string{"", "skipped: needs 2.19", "skipped: needs 2.19", "skipped: needs 2.19"}},
		"null windows":       {drivertest.NCCL{NullWindows: true}, "allgather", 0, []string{ring, ring, noWindow, noWindow}},
		"null handles":       {drivertest.NCCL{NullHandles: true}, "allgather", 0, []string{ring, "skipped: did not register", symmetric, copied}},
		"no memory":          {drivertest.NCCL{NoMemory: true}, "allgather", 0, []string{ring, noMemory, noMemory, noMemory}},
		"integers":           {op: "allreduce", t: elem.Int32, want: []string{ring, ring, "skipped: fell back to " + ring, "skipped: only for all-gather"}},
		"all-to-all":         {op: "alltoall", want: []string{"algo=send-recv", "algo=send-recv", "skipped: only for", copied}},
		"all-to-all on 2.27": {drivertest.NCCL{Version: 22707}, "alltoall", 0, []string{"algo=send-recv", "algo=send-recv", "skipped: only for", "skipped: needs 2.28"}},
	} {
		t.Run(name, func(t *testing.T) {
			clearLibraryEnvironment(t)
			rows := runLibrary(t, test.NCCL, 4, libraryCase(test.op, cmp.Or(test.t, elem.Float16), modes...))
			best := rows[len(rows)-1]
			chosen := slices.IndexFunc(modes[:4], func(a bench.Algo) bool { return a.Name == best.Chosen })
			if noted := best.Note != ""; chosen < 0 || noted != test.NoMemory || best.VsNCCL == nil || best.VsNCCLBest == nil {
				t.Fatalf("nccl-best is %+v", best)
			}
			wantRows(t, rows, append(test.want, test.want[chosen])...)
		})
	}
}

func TestTheScatterThatNCCLMisplacesIsSkipped(t *testing.T) {
	for _, test := range []struct {
		root    plan.Member
		inPlace bool
		want    string
	}{{0, true, "algo=copy-engine"}, {3, false, "algo=copy-engine"}, {3, true, "skipped: unless the root is rank 0"}} {
		clearLibraryEnvironment(t)
		c := libraryCase("scatter", elem.Float16, bench.Algo{Name: ops.NCCLCopyEngine})
		c.Root, c.InPlace = test.root, test.inPlace
		wantRows(t, runLibrary(t, drivertest.NCCL{}, 4, c), test.want)
	}
}

func TestAnyKernelAcceptsEveryFallback(t *testing.T) {
	clearLibraryEnvironment(t)
	algo := bench.Algo{Name: ops.NCCLSymmetric, Tuning: ops.Tuning{NCCL: plan.LibrarySettings{AnyKernel: true}}}
	wantRows(t, runLibrary(t, drivertest.NCCL{}, 4, libraryCase("alltoall", elem.Float16, algo)), "algo=send-recv")
	wantRows(t, runLibrary(t, drivertest.NCCL{NullWindows: true}, 4, libraryCase("allgather", elem.Float16, algo)), "algo=ring proto=ll channels=2")
}

func forced(algo, proto string, ctas int) bench.Algo {
	return bench.Algo{Name: ops.NCCL, Tuning: ops.Tuning{NCCL: plan.LibrarySettings{Algo: algo, Proto: proto, CTAs: ctas}}}
}

func TestForcedChoicesOnOldAndNewNCCL(t *testing.T) {
	algos := []bench.Algo{forced("tree", "simple", 0), forced("nvls", "", 0), forced("pat", "", 0), forced("", "ll128", 8), {Name: "nccl"}}
	for version, communicators := range map[nccl.Version]int32{23203: 2, 22602: 4} {
		clearLibraryEnvironment(t)
		var joined atomic.Int32
		rows := runLibrary(t, drivertest.NCCL{Version: version, Joined: func(nccl.Config) { joined.Add(1) }}, 4, libraryCase("allreduce", elem.Float16, algos...))
		wantRows(t, rows, "algo=tree proto=simple channels=2", "skipped: refused", "skipped: no pat algorithm",
			"algo=ring proto=ll128 channels=8", "algo=ring proto=ll channels=2")
		if joined.Load() != communicators || os.Getenv("NCCL_ALGO") != "" {
			t.Errorf("%s made %d communicators, and left NCCL_ALGO=%s", version, joined.Load(), os.Getenv("NCCL_ALGO"))
		}
	}
	rows := runLibrary(t, drivertest.NCCL{Version: 22105}, 4, libraryCase("allreduce", elem.Float16, algos[:2]...))
	wantRows(t, rows, "", "skipped: without saying so")
}

func TestTheUsersVariablesAreNotTakenForAForcedChoice(t *testing.T) {
	clearLibraryEnvironment(t)
	t.Setenv("NCCL_ALGO", "Ring")
	t.Setenv("NCCL_MAX_CTAS", "4")
	rows := runLibrary(t, drivertest.NCCL{}, 4, libraryCase("allreduce", elem.Float16, forced("tree", "", 0), forced("", "", 8)))
	wantRows(t, rows, "skipped: did not take the forced choice", "skipped: NCCL_MAX_CTAS is set")
}

func TestSeveralBuildsTakeTurns(t *testing.T) {
	clearLibraryEnvironment(t)
	var algos []bench.Algo
	for _, path := range []string{"old", "new", "missing"} {
		algos = append(algos, bench.Algo{Name: ops.NCCLRegistered, Tuning: ops.Tuning{NCCL: plan.LibrarySettings{Path: path}}})
	}
	rows := runLibrary(t, drivertest.NCCL{Builds: map[string]nccl.Version{"old": 22707, "new": 23007}}, 4, libraryCase("gather", elem.Float16, algos...))
	wantRows(t, rows, "algo=send-recv", "algo=send-recv", "skipped: no such file")
	if rows[1].Library != "NCCL 2.27.7" || rows[2].Library != "NCCL 2.30.7" {
		t.Errorf("the libraries are %q and %q", rows[1].Library, rows[2].Library)
	}
}

func TestTheOneSidedBaseline(t *testing.T) {
	for version, want := range map[nccl.Version]string{23203: "algo=one-sided", 22809: "skipped: needs 2.29"} {
		for _, op := range []string{"put", "put-signal", "signal", "barrier"} {
			clearLibraryEnvironment(t)
			c := libraryCase(op, elem.Uint8, bench.Algo{Name: ops.NCCL})
			c.FlagOnly, c.Bytes = c.Op.Primitive.Scopes == nil, 1<<20
			wantRows(t, runLibrary(t, drivertest.NCCL{Version: version}, 4, c), want)
		}
	}
}

func TestASweepMakesEachCommunicatorOnce(t *testing.T) {
	for gpus, want := range map[int]string{4: "[{0 0} {0 0} {0 0} {0 0}]", 1: "[{2 2} {2 2} {2 2} {1 2} {1 1}]"} {
		clearLibraryEnvironment(t)
		var blocks []struct{ low, high int32 }
		library := drivertest.NCCL{Joined: func(c nccl.Config) {
			blocks = append(blocks, struct{ low, high int32 }{max(0, c.MinCTAs), max(0, c.MaxCTAs)})
		}}
		c := libraryCase("allgather", elem.Float16, bench.Algo{Name: ops.NCCL}, bench.Algo{Name: ops.NCCLBest})
		if runLibrary(t, library, gpus, c, c, c); fmt.Sprint(blocks) != want {
			t.Errorf("on %d GPUs, the communicators' blocks are %v, want %s", gpus, blocks, want)
		}
	}
}

func TestNCCLGetsAllTheBlocksThatStayResident(t *testing.T) {
	for ranks, want := range map[int]int{2: 64, 3: 36, 4: 32, 6: 16, 8: 16, 32: 4, 64: 2} {
		if got := sharedCTAs(132 / ranks); got != want {
			t.Errorf("%d ranks get %d blocks each, want %d", ranks, got, want)
		}
	}
}

func TestNCCLsTransportsAreLeftAloneOnRealGPUs(t *testing.T) {
	for _, test := range []struct {
		gpus      int
		net, want string
	}{{4, "", ""}, {1, "", "1 lo 0"}, {1, "IB", ""}} {
		clearLibraryEnvironment(t)
		t.Setenv("NCCL_NET", test.net)
		runLibrary(t, drivertest.NCCL{}, test.gpus, libraryCase("allreduce", elem.Float16, bench.Algo{Name: ops.NCCL}))
		got := strings.TrimSpace(os.ExpandEnv("$NCCL_IB_DISABLE $NCCL_SOCKET_IFNAME $NCCL_RAS_ENABLE"))
		if got != test.want || os.Getenv("NCCL_GRAPH_REGISTER") != "0" {
			t.Errorf("%+v: got %q, and NCCL_GRAPH_REGISTER=%s", test, got, os.Getenv("NCCL_GRAPH_REGISTER"))
		}
	}
}

// Symmetric kernels corrupt data where the ranks' buffers lie at different offsets.
func TestTheStagesOfAPipelineSumAtOneOffset(t *testing.T) {
	clearLibraryEnvironment(t)
	c := bench.Case{Op: ops.Find("mixed"), Case: ops.Case{M: 4, N: 64, Training: ops.Training{Rounds: 2}}, Algos: []bench.Algo{{Name: ops.NCCLSymmetric}}}
	if rows := runLibrary(t, drivertest.NCCL{}, 4, c); rows[0].Status != report.StatusUnchecked {
		t.Errorf("got %+v", rows[0])
	}
}
