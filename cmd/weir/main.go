// Weir is a proxy that gives Redis Streams a central retention policy.
package main

import (
	"fmt"
	"os"
	"regexp"

	"github.com/alecthomas/kong"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	globals

	Survey  surveyCmd  `cmd:"" help:"Show the families of streams in a Redis, or draft rules for them. Needs no file."`
	Run     runCmd     `cmd:"" help:"Serve clients."`
	Check   checkCmd   `cmd:"" help:"Report every problem in the configuration."`
	Explain explainCmd `cmd:"" help:"Show which rule a key gets, and what becomes of an XADD."`
	Plan    planCmd    `cmd:"" help:"Show what the rules would remove now, and change nothing."`
	Inspect inspectCmd `cmd:"" help:"Show one stream, its rule, its groups, and what holds it back."`
	Sweep   sweepCmd   `cmd:"" help:"Bring every stream within its limits, once."`
	Archive archiveCmd `cmd:"" help:"See what the archive holds, and get entries back."`
	Version versionCmd `cmd:"" help:"Print weir's version."`
}

// withLogin matches a URL that may hold a password. kong would repeat one that was given in the wrong place.
var withLogin = regexp.MustCompile(`(?s)\S*(://.*@|@|password=)\S*`)

func main() {
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	var cli commands
	parser := kong.Must(&cli,
		kong.Name("weir"),
		kong.Description("A proxy that gives Redis Streams a central retention policy."),
		kong.BindToProvider(cli.interruptible),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "weir: %s\nRun \"weir --help\" for usage.\n", withLogin.ReplaceAllString(err.Error(), "(hidden, as it may hold a password)"))
		return exitUsage
	}
	if err := command.Run(&cli.globals); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		return exitFailure
	}
	return exitOK
}
