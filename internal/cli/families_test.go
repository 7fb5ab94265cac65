package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"tsbench/internal/exit"
)

func TestGemmFlags(t *testing.T) {
	d := newDesk(t)
	d.expect("gemm-rs -M 4 --model qwen2-72b --algo nccl"+briefly, exit.CannotRun, "every case was skipped")
	d.wantRows("out.csv", "m n k size_bytes", "4 8192 29568 65536")
	d.expect("ag-gemm -M 8 -N 16 -K 24 --comm-sms 0,1 --gemm-kernel plain"+briefly, exit.OK)
	d.wantRows("out.csv", "variant", "fused gemm-kernel=plain", "fused comm-sms=1 gemm-kernel=plain")
	d.expect("gemm -K 16"+briefly, exit.OK)
	d.wantRows("out.csv", "algo m n k ranks size_bytes", "auto 128 128 16 1", "cublas 128 128 16 1")
	d.wantOnScreen("shrunk")
	d.refuses("%s"+briefly, map[string]string{
		"ag-gemm -N 18": "16 or 20", "gemm-ar -K 18": "16 or 20", "ag-gemm -d int8": "cannot be multiplied", "gemm -g 2": "one rank",
		"ag-gemm --model gpt3-175b -K 8": "no use for -N or -K", "ag-gemm --algo serial --comm-sms 2": "add fused", "ag-gemm -b 1M": "no use for -b",
		"ag-gemm --trace -": "give it a file", "ag-gemm -M 4,8 --trace t.json": "one case",
	})
}

func TestATraceShowsShardsAndTiles(t *testing.T) {
	d := newDesk(t)
	d.expect("ag-gemm --trace out.csv"+briefly, exit.Usage, "give each its own")
	d.expect("ag-gemm -M 2048 -N 16 -K 24 -g 2 --gemm-kernel plain --trace t.json"+briefly, exit.OK)
	var trace struct {
		TraceEvents []struct {
			Name string
			PID  int
		}
	}
	if err := json.Unmarshal([]byte(d.get("t.json")), &trace); err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for _, event := range trace.TraceEvents {
		seen[strconv.Itoa(event.PID)+" "+event.Name] = true
	}
	for _, want := range []string{"0 shard of rank 1 arrived", "1 fetch from rank 0", "0 wait", "1 compute block 1"} {
		if !seen[want] {
			t.Errorf("%q is not in %v", want, seen)
		}
	}
}

func TestATraceMayGoToAPipe(t *testing.T) {
	d := newDesk(t)
	from, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer from.Close()
	read := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(from) // a failure leaves no JSON
		read <- text
	}()
	const line = "ag-gemm -M 64 -N 16 -K 24 -g 2 --trace "
	d.expect(fmt.Sprint(line, "/dev/fd/", to.Fd(), briefly), exit.OK)
	to.Close()
	if text := <-read; !json.Valid(text) {
		t.Errorf("the pipe got %q", text)
	}
	d.expect(line+"."+briefly, exit.CannotRun, "--trace: cannot write .")
	d.expect(line+"absent/t.json"+briefly, exit.CannotRun, "--trace: cannot write absent/t.json")
}

func TestPrimitiveFlags(t *testing.T) {
	d := newDesk(t)
	for line, want := range map[string][]string{
		"put -b 1M --scope ce,block --blocks 1,2 --pair 2,0": {"1048576 pair=2,0", "1048576 blocks=2 pair=2,0", "1048576 pair=2,0 scope=ce"},
		"signal -g 2 --bits 32 --signal both --from both":    {"4", "4 from=stream", "4 signal=add"},
		"p2p -g 2 -b 1M": {"1048576 pair=0,1", "1048576 direction=both pair=0,1", "1048576 pair=1,0",
			"8 measure=latency pair=0,1", "8 measure=latency pair=1,0"},
	} {
		d.expect(line+briefly, exit.OK)
		d.wantRows("out.csv", "size_bytes params", want...)
	}
	d.refuses("%s"+briefly, map[string]string{
		"put -g 1": "-g 2", "put --pair 1,1": "two different", "get --pair 0,4": "0 to 3", "put --scope ce --blocks 2": "no blocks",
		"signal --from stream --signal add": "cannot add", "barrier --pair 0,1": "no use for --pair", "put-signal --scope ce": "choose from",
	})
	if d.expect("signal -g 2 -n 1 --format gobench", exit.OK); strings.Contains(d.stdout.String(), "MB/s") {
		t.Errorf("a flag has a bandwidth:\n%s", &d.stdout)
	}
}

func TestAPrimitivesPredictionIsForOneOperation(t *testing.T) {
	d := newDesk(t)
	for _, line := range []string{"signal", "barrier", "put -b 2K", "get -b 2K --scope tma", "put-signal -b 2K --pair 0,1"} {
		d.expect("predict "+line+" --machine dgx-h100 --csv -", exit.OK)
		if us, _ := strconv.ParseFloat(d.cells(d.stdout.String(), "time_us")[0], 64); us < 0.1 || us > 10 {
			t.Errorf("%s takes %v us", line, us)
		}
	}
	d.expect("predict put --machine dgx-h100 -g 16", exit.CannotRun, "skipped")
}

func TestNCCLTestsFormatShowsGroups(t *testing.T) {
	d := newDesk(t)
	d.expect("allreduce -b 8 --group-size 2 --group-stride 2 --format nccl-tests -n 1", exit.OK)
	d.wantOnScreen("Rank  1 Group  1", "Rank  2 Group  0") // the rank in the job, as in nccl-tests
}
