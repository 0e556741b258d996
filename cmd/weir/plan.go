package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"weir/config"
	"weir/internal/plan"

	"github.com/dustin/go-humanize/english"
)

type planCmd struct {
	walkFlags
	All       bool        `help:"List every stream, group and warning, not only the first few."`
	MaxRemove *percentage `placeholder:"N%" help:"Exit 1 if any stream would lose more than this share of its entries."`
}

// Validate is called by kong.
func (c *planCmd) Validate() error { return c.validate() }

// A percentage is written with its sign, since 10 alone could be a number of entries.
type percentage float64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *percentage) UnmarshalText(text []byte) error {
	number, signed := strings.CutSuffix(string(text), "%")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := n >= 0 && n <= 100; !signed || err != nil || !inRange {
		return fmt.Errorf("%q is not a percentage from 0%% to 100%%", text)
	}
	*p = percentage(n)
	return nil
}

func (c *planCmd) Run(ctx context.Context, g *globals) error {
	job, err := c.open(ctx, g, config.Planning)
	if err != nil {
		return err
	}
	defer job.close()

	advance, finish := startProgress("reading streams", -1)
	p, err := plan.Preview(ctx, job.upstream, job.rules, plan.Options{
		Scope: job.scope, CommandsPerSecond: job.commandsPerSecond, AllUncovered: c.All, Progress: advance,
	})
	finish()
	if err != nil {
		return errors.New("interrupted")
	}
	if c.JSON {
		err = printJSON(p)
	} else {
		err = printPlan(p, c.All)
	}
	failed := 0
	for _, f := range p.Failures {
		if !f.Cause.Routine() {
			failed++
		}
	}
	return errors.Join(err, errFailures(failed), c.checkRemoval(p))
}

func (c *planCmd) checkRemoval(p *plan.Plan) error {
	if c.MaxRemove == nil {
		return nil
	}
	var over []plan.Forecast
	for _, s := range p.Streams {
		if 100*float64(s.Remove) > float64(*c.MaxRemove)*float64(s.Length) {
			over = append(over, s)
		}
	}
	if len(over) == 0 {
		return nil
	}
	return fmt.Errorf("%s would lose more than %g%%: %s would lose %d of %d entries",
		english.Plural(len(over), "stream", ""), *c.MaxRemove, describeStream(over[0].Ref), over[0].Remove, over[0].Length)
}
