package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/internal/elem"
	"tsbench/ops"
)

func listCommand(env *environment) *cli.Command {
	return &cli.Command{
		Name: "list", Category: "Machine", Usage: "name the operations, their algorithms, the types and the reductions",
		UsageText: "tsbench list",
		Action: func(*cli.Context) error {
			var text strings.Builder
			for _, op := range ops.All() {
				fmt.Fprintf(&text, "%s: %s%s\n%s\n\n", op.Name, op.Summary, defaultShape(op), algorithmLines(op))
			}
			fmt.Fprintf(&text, "Types: %s\nReductions: %s\n", spaced(elem.Types()), spaced(elem.Ops()))
			_, err := fmt.Fprint(env.stdout, text.String())
			return err
		},
	}
}

func defaultShape(op *ops.Op) string {
	if op.M == 0 {
		return ""
	}
	if op.K > 0 {
		return fmt.Sprintf(" (default %d x %d x %d)", op.M, op.N, op.K)
	}
	return fmt.Sprintf(" (default %d x %d)", op.M, op.N)
}

func spaced[T any](values []T) string { return strings.Trim(fmt.Sprint(values), "[]") }

func algorithmLines(op *ops.Op) string {
	const form = "  %-9s %s"
	lines := []string{fmt.Sprintf(form, ops.Auto, "tsbench's best for the case")}
	for _, algorithm := range op.Algorithms() {
		lines = append(lines, fmt.Sprintf(form, algorithm.Name, algorithm.Summary))
	}
	return strings.Join(lines, "\n")
}
