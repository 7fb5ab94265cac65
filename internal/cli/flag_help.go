package cli

import (
	"strings"

	"github.com/urfave/cli/v2"
)

// flagHelp is what --help says of a flag, in parts.
type flagHelp struct {
	value     string // the name of its value, such as FILE; empty for a switch
	usage     string
	byDefault string
}

func helpOf(flag cli.Flag) (help flagHelp) {
	documented, ok := flag.(cli.DocGenerationFlag)
	if !ok {
		return help
	}
	help.usage = strings.ReplaceAll(documented.GetUsage(), "`", "")
	if documented.TakesValue() {
		_, quoted, _ := strings.Cut(documented.GetUsage(), "`")
		help.value, _, _ = strings.Cut(quoted, "`")
		help.byDefault = documented.GetDefaultText()
	}
	return help
}
