package cli

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/internal/exit"
	"tsbench/ops"
)

func manCommand(env *environment) *cli.Command {
	return &cli.Command{
		Name: "man", Category: "Setup", Usage: "print the man page, as roff",
		UsageText: "tsbench man",
		Description: `Examples:
  tsbench man | man -l -
  tsbench man > ~/.local/share/man/man1/tsbench.1`,
		Action: func(c *cli.Context) error {
			_, err := io.WriteString(env.stdout, manPage(c.App))
			return err
		},
	}
}

// manPage writes tsbench(1) from the definitions behind --help. urfave/cli's ToMan
// drops the examples and the names of values, and repeats every shared flag.
func manPage(app *cli.App) string {
	page := &manual{describedIn: map[string]string{}}
	page.macro("TH", "TSBENCH", "1", "", "tsbench "+app.Version, "User Commands")
	page.WriteString(".nh\n.ad l\n") // a hyphenated flag cannot be searched for
	page.macro("SH", "NAME")
	page.line(app.Name + " - " + app.Usage)
	page.macro("SH", "SYNOPSIS")
	page.line(app.UsageText)
	page.macro("SH", "DESCRIPTION")
	page.line("tsbench times GPU collectives and the overlap of computation with communication, and checks every element of every result. " +
		"Without an NVIDIA driver, it runs the same algorithms on the CPU.")
	page.paragraphs("Flags go before or after other arguments, with one dash or two, as -M 8192, -M=8192 or -M8192. " +
		"Results go to standard output, and notes and errors to standard error. --help and --version work with any command.\n\n" + app.Description)
	page.commands(app)
	page.macro("SH", "EXIT STATUS")
	page.exitCodes()
	page.macro("SH", "ENVIRONMENT")
	page.item("TSBENCH_NCCL", "NCCL's library, or its folder.")
	page.item("TSBENCH_CUBLASLT", "The same for cuBLASLt.")
	page.item("TSBENCH_TOKEN", "A secret that every rank of a job must share.")
	page.macro("SH", "SEE ALSO")
	page.line("The manual is in the docs folder of the tarball or the source, or in /usr/share/doc/tsbench/docs. " +
		"For nightly runs, see tsbench-nightly --help, which is scripts/nightly.sh in the tarball and the source.")
	return page.String()
}

// A manual describes each flag once, and after that says where.
type manual struct {
	roff
	describedIn map[string]string // by flagEntry
}

func (m *manual) commands(app *cli.App) {
	m.macro("SH", "FLAGS OF EVERY BENCHMARK")
	for _, flag := range sharedFlags(app) {
		m.WriteString(flagEntry(flag))
		m.describedIn[flagEntry(flag)] = "every benchmark"
	}
	var categories []string
	for _, command := range app.Commands {
		if command.Category != "" && !slices.Contains(categories, command.Category) {
			categories = append(categories, command.Category)
		}
	}
	for _, category := range categories {
		m.macro("SH", "COMMANDS: "+strings.ToUpper(category))
		for _, command := range app.Commands {
			if command.Category == category {
				m.command(command)
			}
		}
	}
}

func sharedFlags(app *cli.App) []cli.Flag {
	benchmarks := ops.All()
	shared := app.Command(benchmarks[0].Name).VisibleFlags()
	for _, op := range benchmarks[1:] {
		shared = slices.DeleteFunc(shared, func(flag cli.Flag) bool {
			own := named(app.Command(op.Name).Flags, flag.Names()[0])
			return own == nil || helpOf(own) != helpOf(flag)
		})
	}
	return shared
}

func (m *manual) command(command *cli.Command) {
	m.macro("SS", command.UsageText)
	m.line(command.Name + ": " + command.Usage + ".")
	m.paragraphs(command.Description)
	var places []string
	borrowed := map[string][]string{}
	for _, flag := range command.VisibleFlags() {
		entry := flagEntry(flag)
		switch place, described := m.describedIn[entry]; {
		case flag == cli.HelpFlag:
		case !described:
			m.WriteString(entry)
			m.describedIn[entry] = command.Name
		case borrowed[place] == nil:
			places = append(places, place)
			fallthrough
		default:
			borrowed[place] = append(borrowed[place], dashed(flag.Names()[0]))
		}
	}
	for _, place := range places {
		m.paragraphs("As for " + place + ": " + strings.Join(borrowed[place], ", ") + ".")
	}
}

func flagEntry(flag cli.Flag) string {
	var names []string
	for _, name := range flag.Names() {
		names = append(names, dashed(name))
	}
	help := helpOf(flag)
	if help.byDefault != "" {
		help.usage += " (default: " + help.byDefault + ")"
	}
	var entry roff
	entry.macro("TP")
	entry.macro("BI", strings.Join(names, ", ")+" ", help.value)
	entry.line(help.usage)
	return entry.String()
}

func (m *manual) exitCodes() {
	for _, status := range []struct {
		code    exit.Code
		meaning string
	}{
		{exit.OK, "Everything that ran is right."},
		{exit.CannotRun, "It could not run: no usable driver, an unwritable file, every case skipped, or an unmet requirement."},
		{exit.Usage, "A bad flag, shape or input file, or results that cannot be compared."},
		{exit.Wrong, "Wrong data."},
		{exit.Timeout, "A timeout, or a rank was lost."},
		{exit.Slow, "Too slow: a case is slower, failed or missing, or a node or row is under its bound."},
		{exit.Interrupted, "Interrupted, with finished rows saved."},
		{exit.Terminated, "Terminated, with finished rows saved."},
	} {
		m.item(strconv.Itoa(int(status.code)), status.meaning)
	}
}
