// Weir is a proxy that gives Redis Streams a central retention policy.
package main

import (
	"fmt"
	"os"

	"github.com/alecthomas/kong"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	globals

	Check   checkCmd   `cmd:"" help:"Report every problem in the configuration."`
	Version versionCmd `cmd:"" help:"Print weir's version."`
}

func main() {
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	var cli commands
	parser := kong.Must(&cli,
		kong.Name("weir"),
		kong.Description("A proxy that gives Redis Streams a central retention policy."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "weir: %v\nRun \"weir --help\" for usage.\n", err)
		return exitUsage
	}
	if err := command.Run(&cli.globals); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		return exitFailure
	}
	return exitOK
}
