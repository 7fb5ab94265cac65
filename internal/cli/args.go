package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"tsbench/internal/exit"
)

// normalise rewrites a command line into the one form that urfave/cli reads
// correctly: the command's own name, then --name=value for each flag, then "--"
// and the other arguments.
func normalise(commands []*cli.Command, args []string) ([]string, error) {
	every := everyFlag(commands)
	at := firstWord(every, args)
	if at >= 0 && args[at] == "help" {
		return normalise(commands, append(slices.Delete(slices.Clone(args), at, at+1), "--help"))
	}
	if at < 0 || args[at] == "version" {
		return withoutCommand(args)
	}
	command, err := findCommand(commands, args[at])
	if err != nil {
		return nil, err
	}
	flags, rest, err := splitArguments(command, every, slices.Delete(slices.Clone(args), at, at+1))
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(flags, "--help"):
		return []string{command.Name, "--help"}, nil
	case slices.Contains(flags, "--version"):
		return []string{"--version"}, nil
	case len(rest) > 0 && command.ArgsUsage == "":
		return nil, exit.Usagef("%s takes only flags, and %q is left over: see tsbench %[1]s --help", command.Name, rest[0])
	}
	return slices.Concat([]string{command.Name}, flags, []string{"--"}, rest), nil
}

func everyFlag(commands []*cli.Command) (every []cli.Flag) {
	for _, command := range commands {
		every = append(every, command.Flags...)
	}
	return every
}

func withoutCommand(args []string) ([]string, error) {
	for _, arg := range args {
		switch strings.TrimLeft(arg, "-") {
		case "h", "help":
			return []string{"--help"}, nil
		case "v", "version":
			return []string{"--version"}, nil
		}
	}
	if len(args) > 0 {
		return nil, exit.Usagef("%s needs a command, such as allgather: see tsbench --help", args[0])
	}
	return nil, nil
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// firstWord finds the first argument that is neither a flag nor a flag's value.
func firstWord(flags []cli.Flag, args []string) int {
	for i := 0; i < len(args); i++ {
		if !isFlag(args[i]) {
			return i
		}
		if flag, _, attached := matchFlag(flags, args[i]); flag != nil && takesValue(flag) && !attached {
			i++
		}
	}
	return -1
}

// plainName is a command's name, whatever its case and separators.
func plainName(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}

func findCommand(commands []*cli.Command, name string) (*cli.Command, error) {
	var names []string
	for _, command := range commands {
		if plainName(command.Name) == plainName(name) {
			return command, nil
		}
		names = append(names, command.Name)
	}
	if near := nearest(strings.TrimSuffix(plainName(name), "perf"), names); near != "" { // as nccl-tests' programs end
		return nil, exit.Usagef("unknown command %q: did you mean %s?", name, near)
	}
	return nil, exit.Usagef("unknown command %q: choose from %s", name, strings.Join(names, ", "))
}

// splitArguments separates a command's flags from its other arguments. every is
// the flags of all commands, to tell a misplaced flag from a misspelt one.
func splitArguments(command *cli.Command, every []cli.Flag, args []string) (flags, rest []string, err error) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		flag, value, attached := matchFlag(command.Flags, arg)
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case arg == "--":
			return flags, append(rest, args[i+1:]...), nil
		case !isFlag(arg):
			rest = append(rest, arg)
		case name == "h" || name == "help":
			flags = append(flags, "--help")
		case name == "version":
			flags = append(flags, "--version")
		case flag == nil, named(command.Flags, name) == nil && named(every, name) != nil:
			return nil, nil, unknownFlag(command, every, name)
		case attached:
			flags = append(flags, "--"+flag.Names()[0]+"="+value)
		case !takesValue(flag):
			flags = append(flags, "--"+flag.Names()[0])
		case i+1 == len(args) || strings.HasPrefix(args[i+1], "--"):
			return nil, nil, exit.Usagef("%s needs a value: see tsbench %s --help", arg, command.Name)
		default:
			i++
			flags = append(flags, "--"+flag.Names()[0]+"="+args[i])
		}
	}
	return flags, rest, nil
}

// matchFlag reads -name, --name, -name=value or -Xvalue. A whole name wins.
func matchFlag(flags []cli.Flag, arg string) (flag cli.Flag, value string, attached bool) {
	bare := strings.TrimPrefix(strings.TrimPrefix(arg, "-"), "-")
	name, value, attached := strings.Cut(bare, "=")
	if flag = named(flags, name); flag != nil || len(bare) < 2 {
		return flag, value, attached
	}
	// After two dashes, only a number is taken for a value: --ranls is a misspelling.
	numeric := '0' <= bare[1] && bare[1] <= '9'
	if flag = named(flags, bare[:1]); flag != nil && takesValue(flag) && (numeric || arg[1] != '-') {
		return flag, bare[1:], true
	}
	return nil, "", false
}

func named(flags []cli.Flag, name string) cli.Flag {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(flag cli.Flag) bool {
	documented, ok := flag.(cli.DocGenerationFlag)
	return ok && documented.TakesValue()
}

func unknownFlag(command *cli.Command, every []cli.Flag, name string) error {
	if named(every, name) != nil {
		return exit.Usagef("%s has no use for %s: leave it out, or see tsbench %[1]s --help", command.Name, dashed(name))
	}
	var names []string
	for _, flag := range command.Flags {
		names = append(names, flag.Names()...)
	}
	// These are nccl-tests' spellings. Its one-letter flags are no misspellings of ours.
	own, foreign := map[string]string{"ngpus": "ranks", "datatype": "dtype", "warmup_iters": "warmup", "G": "clock", "m": "inner", "T": "timeout", "J": "json"}[name]
	if foreign && slices.Contains(names, own) {
		return exit.Usagef("unknown flag %s: the nearest to nccl-tests' %[1]s is %s", dashed(name), dashed(own))
	}
	if near := nearest(name, names); near != "" {
		return exit.Usagef("unknown flag %s: did you mean %s?", dashed(name), dashed(near))
	}
	return exit.Usagef("unknown flag %s: see tsbench %s --help", dashed(name), command.Name)
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// nearest returns the name that word most likely misspells, or "".
func nearest(word string, names []string) (near string) {
	least := min(len(word)/2, 2) + 1
	for _, name := range names {
		if edits := smetrics.WagnerFischer(strings.ToLower(word), strings.ToLower(name), 1, 1, 1); edits < least {
			near, least = name, edits
		}
	}
	return near
}
