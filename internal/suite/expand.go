package suite

import (
	"slices"
	"strings"

	"tsbench/internal/flags"
	"tsbench/internal/names"
)

// An expander multiplies a file's lists into cases.
type expander struct {
	*reader
	file
	presetNames []string
	presetAt    map[string]int
	used        map[string]bool // the defaults and overrides that reached a command
	out         []Case
	tried       int
}

func (r *reader) expand(f file) []Case {
	x := expander{reader: r, file: f, presetAt: map[string]int{}, used: map[string]bool{}}
	for i, p := range f.presets {
		x.presetNames, x.presetAt[p.name] = append(x.presetNames, p.name), i
	}
	var overrides []choice
	for _, flag := range r.keys {
		if value := r.Overrides[flag.Name()]; value != "" {
			overrides = append(overrides, choice{Flag: flag, values: []string{value}})
		}
	}
	for _, b := range f.cases {
		if !b.broken && !f.defaults.broken {
			x.block(b, overrides)
		}
	}
	if len(r.problems.list) == 0 {
		for _, c := range slices.Concat(f.defaults.choices, overrides) {
			switch {
			case x.used[c.Name()]:
			case c.line == 0:
				r.problems.addf(f.cases[0].line, "no op in the suite takes --%s: leave it off the command line", c.Name())
			default:
				r.problems.addf(c.line, "no op in the suite takes %s: remove it", c.Name())
			}
		}
	}
	return x.out
}

// block expands one case as written. Each of its keys must suit one of its
// commands, and applies to those that it suits.
func (x *expander) block(b block, overrides []choice) {
	for _, c := range b.choices {
		if !slices.ContainsFunc(b.commands, func(cmd *Command) bool { return takes(cmd, c) }) {
			x.problems.addf(c.line, "%s takes no %s: choose from %s", b.commands[0].Name, c.Name(),
				strings.Join(keys(b.commands[0].Flags).names(), ", "))
			return
		}
	}
	for _, cmd := range b.commands {
		base := x.layer(cmd, x.layer(cmd, nil, x.defaults.choices), b.choices)
		// Until presets are resolved, the command line decides only which to use.
		for _, variant := range x.variants(cmd, x.layer(cmd, base, only(overrides, algoFlag, true))) {
			choices := x.layer(cmd, x.layer(cmd, base, variant.choices), only(overrides, algoFlag, false))
			c := Case{Line: b.line, Op: cmd.Name, Requires: slices.Concat(x.requires, b.requires, variant.requires),
				When: slices.Concat(b.when, variant.when)}
			if !x.multiply(c, choices) {
				return
			}
		}
	}
}

// only returns the choices that have a name, or those that do not.
func only(choices []choice, name string, have bool) []choice {
	return slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return (c.Name() == name) != have })
}

func takes(cmd *Command, c choice) bool {
	return slices.ContainsFunc(cmd.Flags, func(f *flags.Flag) bool { return f.Name() == c.Name() })
}

// layer puts upper over lower, leaving out what cmd does not take.
func (x *expander) layer(cmd *Command, lower, upper []choice) []choice {
	upper = slices.DeleteFunc(slices.Clone(upper), func(c choice) bool { return !takes(cmd, c) })
	lower = slices.Clone(lower)
	// Two commands may give a flag of one name different rivals.
	replaces := func(a, b choice) bool { return slices.Contains(keys(cmd.Flags).named(a.Name()).Rivals, b.Name()) }
	for _, over := range upper {
		x.used[over.Name()] = true
		lower = slices.DeleteFunc(lower, func(c choice) bool {
			return c.Name() == over.Name() || replaces(over, c) || replaces(c, over)
		})
	}
	return append(lower, upper...)
}

// variants divides a case's algorithms into commands. The plain ones share one,
// so that they take turns on the same data. Each preset needs its own.
func (x *expander) variants(cmd *Command, choices []choice) []block {
	algos := only(choices, algoFlag, true)
	if len(algos) == 0 {
		return []block{{}}
	}
	var variants []block
	var plain []string
	for name := range strings.SplitSeq(algos[0].values[0], ",") {
		name = strings.TrimSpace(name)
		i, isPreset := x.presetAt[name]
		switch {
		case isPreset && !x.presets[i].broken:
			variants = append(variants, x.presets[i].block)
		case isPreset:
		case slices.ContainsFunc(cmd.algorithms(), func(known string) bool { return flags.Fold(known) == flags.Fold(name) }),
			names.IsPlugin(name): // the command checks its file
			plain = append(plain, name)
		case len(x.problems.list) <= maxProblems:
			x.problems.addf(algos[0].line, "%s has no algorithm or preset %q: %s",
				cmd.Name, name, Hint(name, slices.Concat(cmd.algorithms(), x.presetNames)))
		}
	}
	if len(plain) > 0 {
		together := choice{algos[0].Flag, algos[0].line, []string{strings.Join(plain, ",")}}
		variants = slices.Insert(variants, 0, block{choices: []choice{together}})
	}
	return variants
}

// multiply adds c for each combination of choices, the last varying fastest. It
// returns false once the suite is too large.
func (x *expander) multiply(c Case, choices []choice) bool {
	count := 1
	for _, choice := range choices {
		count = min(count*len(choice.values), maxCases+1)
	}
	if x.tried > maxCases {
		return false
	}
	x.tried += count
	if x.tried > maxCases {
		x.problems.addf(c.Line, "with this case the suite has over %d: shorten its lists, or split it", maxCases)
		return false
	}
	for n := range count {
		c.Values = flags.Values{}
		for _, choice := range slices.Backward(choices) {
			c.Values[choice.Name()] = choice.values[n%len(choice.values)]
			n /= len(choice.values)
		}
		if err := x.Check(c); err != nil {
			x.problems.addf(blame(err, c, choices), "%s: %v", c.Op, err)
		}
		x.out = append(x.out, c)
	}
	return true
}

// blame returns the line of the first key that err names as a flag, or else
// the case's.
func blame(err error, c Case, choices []choice) int {
	for word := range strings.FieldsSeq(err.Error()) {
		name, isFlag := strings.CutPrefix(strings.TrimRight(word, ":,;"), "-")
		for _, choice := range choices {
			if isFlag && choice.line > 0 && slices.Contains(choice.Names, strings.TrimPrefix(name, "-")) {
				return choice.line
			}
		}
	}
	return c.Line
}
