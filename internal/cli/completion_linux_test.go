package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// openTerminal returns both ends of a pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	check := func(err error) {
		if err != nil {
			t.Fatal("opening a terminal:", err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	check(err)
	t.Cleanup(func() { keyboard.Close() })
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	return keyboard, terminal
}

// typeInto runs an interactive shell in home until the keys end it, and returns its screen.
func typeInto(t *testing.T, shell []string, home, path, keys string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	keyboard, terminal := openTerminal(t)
	cmd := exec.CommandContext(ctx, shell[0], shell[1:]...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + path, "TERM=dumb", "LANG=C.UTF-8"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	err := cmd.Start()
	terminal.Close()
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = keyboard.WriteString(keys) }() // keys that are lost show in the result
	screen, _ := io.ReadAll(keyboard)                 // it fails when the shell has gone
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s", shell[0], err, screen)
	}
	return string(screen)
}

func TestTabInRealShells(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the program")
	}
	program := buildProgram(t)
	lines := [][2]string{ // what is typed, and the words that result
		{"tsbench allg\t", "tsbench|allgather"},
		{"tsbench allgather --alg\tri\t", "tsbench|allgather|--algo|ring"},
		{"tsbench allgather --algo=push,pul\t", "tsbench|allgather|--algo=push,pull"},
		{"tsbench allgather --inject flip:1 --label 'a b' --clock=s\t", "tsbench|allgather|--inject|flip:1|--label|a b|--clock=stream"},
		{"tsbench doctor --require gpus=8,pe\t", "tsbench|doctor|--require|gpus=8,peer"},
		{"tsbench allgather -M las\t", "tsbench|allgather|-M|las"},
		{"tsbench allgather --csv las\t", "tsbench|allgather|--csv|last night.csv"},
		{"tsbench allgather --csv=las\t", "tsbench|allgather|--csv=last night.csv"},
		{"tsbench compare nig\tfi\t", "tsbench|compare|nights/first.csv"},
		{"tsbench run smo\t", "tsbench|run|smoke"},
		{"tsbench run min\t", "tsbench|run|mine.yaml"},
		{"./bin/tsbench predict allr\t--machine pc\t", "./bin/tsbench|predict|allreduce|--machine|pcie"},
	}
	const zsh = "bindkey -e; autoload compinit; "
	for name, shell := range map[string]struct{ start, setup string }{
		"bash":         {"bash --norc", "source <(tsbench completion bash)"},
		"zsh":          {"zsh -f", zsh + "compinit -u; source <(tsbench completion zsh)"},
		"zsh by fpath": {"zsh -f", zsh + "tsbench completion zsh >bin/_tsbench; fpath+=(~/bin); compinit -u"},
		"fish":         {"fish --private", "tsbench completion fish | source"},
	} {
		t.Run(name, func(t *testing.T) {
			start := strings.Fields(shell.start)
			if _, err := exec.LookPath(start[0]); err != nil && os.Getenv("TSBENCH_CI") == "" {
				t.Skip(err)
			}
			d := newDesk(t, "last night.csv", "", "mine.yaml", "")
			// With this folder there, fish does not start to index every man page.
			err := errors.Join(os.MkdirAll(".cache/fish/generated_completions", 0o700), os.MkdirAll(".local/share/fish/generated_completions", 0o700),
				os.Mkdir("nights", 0o700), os.Mkdir("bin", 0o700), os.Symlink(program, "bin/tsbench"))
			home, homeErr := os.Getwd()
			if err = errors.Join(err, homeErr); err != nil {
				t.Fatal(err)
			}
			d.put("nights/first.csv", "")
			d.put("words", "")

			// Ctrl-A goes back to make each completed line the arguments of printf.
			keys, want := shell.setup+"\n", ""
			for _, line := range lines {
				keys += line[0] + "\x01printf '%s|' >>words \n echo >>words\n"
				want += line[1] + "|\n"
			}
			screen := typeInto(t, start, home, filepath.Dir(program)+":"+os.Getenv("PATH"), keys+"exit\n")
			if got := d.get("words"); got != want {
				t.Errorf("got\n%s\nwant\n%s\nThe screen:\n%s", got, want, screen)
			}
		})
	}
}
