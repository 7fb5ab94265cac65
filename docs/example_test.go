package docs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tsbench/internal/exit"
)

// TestAddingAnOperation follows architecture.md, in an overlay that leaves the tree alone.
func TestAddingAnOperation(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles most of the program again")
	}
	ops, err := filepath.Abs(filepath.Join(root, "ops"))
	check(t, err)
	list, err := os.ReadFile(filepath.Join(ops, "ops.go"))
	check(t, err)

	dir, replace := t.TempDir(), map[string]string{}
	for name, source := range map[string]string{
		"mirror.go": readPage(t, "docs/architecture.md").example("go", "func mirror"),
		"ops.go":    strings.Replace(string(list), "sendRecv(),", "sendRecv(), mirror(),", 1),
	} {
		replace[filepath.Join(ops, name)] = filepath.Join(dir, name)
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))

	p := build(t, "-overlay", filepath.Join(dir, "overlay.json"))
	p.expect(t, dir, strings.Fields("mirror -b 4K -n 2 --backend host --algo all -g 3"), 0)
	p.expect(t, dir, strings.Fields("mirror -b 4K -n 2 --backend host --inject drop"), int(exit.Wrong))
	p.expect(t, dir, strings.Fields("predict mirror --machine dgx-h100"), 0)
}
