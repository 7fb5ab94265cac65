package docs

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A statement is one simple command of a shell block, without its redirections and assignments.
type statement struct {
	line    int // within the block, from 0
	words   []string
	comment string
}

var (
	// A token is a comment, a separator, a redirection or a word.
	token      = regexp.MustCompile(`(#.*)|([$<]?\(|[|&;)]+)|(\d?[<>]+&?\s*[^\s|&;()]+)|((?:'[^']*'|"[^"]*"|[^\s'"|&;()<>])+)`)
	assignment = regexp.MustCompile(`^\w+=`)
	unquote    = strings.NewReplacer(`'`, "", `"`, "")
)

// statements reads as much of the shell's syntax as a manual uses. It expands nothing.
func statements(script string) (all []statement) {
	lines := strings.Split(script, "\n")
	for i := 0; i < len(lines); i++ {
		first, line := i, lines[i]
		for ; strings.HasSuffix(line, `\`) && i+1 < len(lines); i++ {
			line = strings.TrimSuffix(line, `\`) + lines[i+1]
		}
		parts, comment := [][]string{nil}, ""
		for _, match := range token.FindAllStringSubmatch(line, -1) {
			switch last := &parts[len(parts)-1]; {
			case match[1] != "":
				comment = match[1]
			case match[2] != "":
				parts = append(parts, nil)
			case match[4] != "" && (len(*last) > 0 || !assignment.MatchString(match[4])):
				*last = append(*last, unquote.Replace(match[4]))
			}
		}
		for _, words := range parts {
			if len(words) > 0 {
				all = append(all, statement{first, words, comment})
			}
		}
	}
	return all
}

// tsbench returns the arguments that a statement gives to tsbench, and the words before its name.
// The name of a folder or package is not taken for the program's, since no command follows it.
func (s statement) tsbench(isCommand func(string) bool) (before, args []string, ok bool) {
	if len(s.words) >= 3 && slices.Equal(s.words[:3], []string{"go", "run", "."}) {
		return nil, s.words[3:], true
	}
	for i, word := range s.words {
		launched := slices.ContainsFunc(s.words[:i], isLauncher)
		if path.Base(word) == "tsbench" && (i == 0 || launched || i+1 < len(s.words) && isCommand(s.words[i+1])) {
			return s.words[:i], s.words[i+1:], true
		}
	}
	return nil, nil, false
}

func isLauncher(word string) bool {
	return slices.Contains([]string{"mpirun", "mpiexec", "srun", "torchrun"}, word)
}

var promise = regexp.MustCompile(`\bexit (\d+)`)

// promisedCode is the exit code that the statement's comment names, or 0.
func (s statement) promisedCode() (code int) {
	if match := promise.FindStringSubmatch(s.comment); match != nil {
		code, _ = strconv.Atoi(match[1])
	}
	return code
}

func TestCommandsAreFound(t *testing.T) {
	for script, want := range map[string]string{
		"go run . list # exit 3":                        `[] ["list"] 3;`,
		"A=1 ./tsbench run x --label 'a b' > out 2>&1":  `[] ["run" "x" "--label" "a b"] 0;`,
		"cat log | tsbench import - && tsbench nothing": `[] ["import" "-"] 0;[] ["nothing"] 0;`,
		"srun -N 2 \\\n  tsbench gone":                  `["srun" "-N" "2"] ["gone"] 0;`,
		"source <(tsbench list)\nsudo tsbench list":     `[] ["list"] 0;["sudo"] ["list"] 0;`,
		"cd tsbench\ninstall tsbench /usr/bin":          "",
		"# tsbench list":                                "",
	} {
		got := ""
		for _, s := range statements(script) {
			if before, args, ok := s.tsbench(func(word string) bool { return word == "list" }); ok {
				got += fmt.Sprintf("%q %q %d;", before, args, s.promisedCode())
			}
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", script, got, want)
		}
	}
}
