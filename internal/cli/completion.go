package cli

import (
	"embed"
	"strings"

	"github.com/urfave/cli/v2"

	"tsbench/internal/exit"
)

// The scripts know no command or flag. They ask the program at each Tab, so an
// installed one stays right after an upgrade.
//
//go:embed shells/tsbench.*
var shellScripts embed.FS

func shells() []string { return []string{"bash", "zsh", "fish"} }

func completionCommand(env *environment) *cli.Command {
	return &cli.Command{
		Name: "completion", Category: "Setup", Usage: "print the script that makes Tab complete commands, flags and values",
		ArgsUsage: "SHELL", UsageText: "tsbench completion SHELL",
		Description: `SHELL is bash, zsh or fish.

Examples:
  source <(tsbench completion bash)    in ~/.bashrc
  source <(tsbench completion zsh)     in ~/.zshrc, after compinit
  tsbench completion fish | source     in ~/.config/fish/config.fish`,
		Action: func(c *cli.Context) error {
			known := strings.Join(shells(), ", ")
			if c.NArg() != 1 {
				return exit.Usagef("completion takes one shell, and got %d: choose from %s", c.NArg(), known)
			}
			script, err := shellScripts.ReadFile("shells/tsbench." + strings.ToLower(c.Args().First()))
			if err != nil {
				return exit.Usagef("there is no completion for %q: choose from %s", c.Args().First(), known)
			}
			_, err = env.stdout.Write(script)
			return err
		},
	}
}
