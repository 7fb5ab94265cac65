package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/internal/model"
	"tsbench/ops"
)

// completeWord, as the first argument, asks what may complete the last one. It is
// not a command, because the arguments between are unfinished and must not be parsed.
const completeWord = "__complete"

type candidate struct{ word, summary string }

// An offer is what may stand at one place in a command line.
type offer struct {
	candidates []candidate
	files      bool // or any path, which the shell lists itself
	list       bool // several may be joined by commas
}

// String is what the shells' scripts read: "files" or "words", and then a line for
// each candidate, with a tab before its summary.
func (o offer) String() string {
	text := "words\n"
	if o.files {
		text = "files\n"
	}
	for _, c := range o.candidates {
		text += c.word + "\t" + c.summary + "\n"
	}
	return text
}

// matching keeps the candidates that finish typed, and puts lead before each.
func (o offer) matching(lead, typed string) offer {
	var taken []string
	if comma := strings.LastIndex(typed, ","); o.list && comma >= 0 {
		taken = append(strings.Split(typed[:comma], ","), "all", "both") // those two stand alone
		lead, typed = lead+typed[:comma+1], typed[comma+1:]
	}
	kept := offer{files: o.files}
	for _, c := range o.candidates {
		if strings.HasPrefix(c.word, typed) && !slices.Contains(taken, c.word) {
			kept.candidates = append(kept.candidates, candidate{lead + c.word, c.summary})
			taken = append(taken, c.word)
		}
	}
	return kept
}

// complete answers for a command line whose last word, perhaps empty, is being typed.
func complete(commands []*cli.Command, args []string) offer {
	if len(args) == 0 {
		return offer{}
	}
	before, typed := args[:len(args)-1], args[len(args)-1]
	at := firstWord(everyFlag(commands), before)
	switch {
	case at < 0 && strings.HasPrefix(typed, "-"):
		return offer{candidates: []candidate{{"--help", "list the commands"}, {"--version", "print the version"}}}.matching("", typed)
	case at < 0, before[at] == "help" && at == len(before)-1:
		return commandNames(commands).matching("", typed)
	}
	command, err := findCommand(commands, before[at])
	if err != nil {
		return offer{}
	}
	line := readUnfinished(command, before[at+1:])
	switch {
	case line.awaited != nil:
		return line.values(line.awaited).matching("", typed)
	case line.flagsEnded, command.ArgsUsage != "" && !strings.HasPrefix(typed, "-"):
		return line.arguments().matching("", typed)
	}
	if name, value, attached := strings.Cut(typed, "="); attached {
		if flag := named(command.Flags, strings.TrimLeft(name, "-")); flag != nil {
			return line.values(flag).matching(name+"=", value)
		}
	}
	return line.flagNames().matching("", typed)
}

func commandNames(commands []*cli.Command) (o offer) {
	for _, command := range commands {
		o.candidates = append(o.candidates, candidate{command.Name, command.Usage})
	}
	return o
}

// unfinished is a command and the words that follow it so far.
type unfinished struct {
	command    *cli.Command
	given      []string // the arguments that are not flags
	awaited    cli.Flag // the flag whose value comes next, or nil
	flagsEnded bool     // by "--"
}

func readUnfinished(command *cli.Command, args []string) unfinished {
	line := unfinished{command: command}
	for _, arg := range args {
		switch flag, _, attached := matchFlag(command.Flags, arg); {
		case line.awaited != nil:
			line.awaited = nil
		case line.flagsEnded || !isFlag(arg):
			line.given = append(line.given, arg)
		case arg == "--":
			line.flagsEnded = true
		case flag != nil && takesValue(flag) && !attached:
			line.awaited = flag
		}
	}
	return line
}

// operations returns those that the line may be about.
func (u unfinished) operations() []*ops.Op {
	if op := ops.Find(u.command.Name); op != nil {
		return []*ops.Op{op}
	}
	if u.command.Name != "predict" {
		return ops.All()
	}
	if op, err := predictedOp(u.given); err == nil {
		return []*ops.Op{op}
	}
	return slices.DeleteFunc(ops.All(), func(op *ops.Op) bool { return !model.Covers(op) })
}

func (u unfinished) flagNames() (o offer) {
	flags := u.command.Flags
	if about := u.operations(); u.command.Name == "predict" && len(about) == 1 {
		flags = new(predictFlags).of(about[0])
	}
	for _, flag := range flags {
		for _, name := range flag.Names() {
			o.candidates = append(o.candidates, candidate{dashed(name), helpOf(flag).usage})
		}
	}
	o.candidates = append(o.candidates, candidate{"--help", "show the command's flags"})
	return o
}
