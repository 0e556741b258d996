package sweep

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"
)

// DefaultCommandsPerSecond is the budget of a sweep that is given none.
const DefaultCommandsPerSecond = 10_000

// workPerCommand is how many entries, keys or nodes one command may handle before it counts as two.
const workPerCommand = 100

// A pacer spreads commands over time.
type pacer struct {
	limiter *rate.Limiter
	batch   int          // streams to ask about at once
	check   func() error // if set, asked after each wait whether to go on
}

func newPacer(commandsPerSecond int) *pacer {
	perSecond := cmp.Or(commandsPerSecond, DefaultCommandsPerSecond)
	return &pacer{
		limiter: rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/20)),
		batch:   min(max(1, perSecond/100), 100),
	}
}

// wait returns when the budget has room for that many commands.
func (p *pacer) wait(ctx context.Context, commands int) error {
	for ; commands > 0; commands -= p.limiter.Burst() {
		if err := p.limiter.WaitN(ctx, min(commands, p.limiter.Burst())); err != nil {
			return err
		}
	}
	if p.check != nil {
		return p.check()
	}
	return nil
}

// charge pays for work that a command turned out to do, by delaying the next one.
func (p *pacer) charge(work int64) {
	burst := int64(p.limiter.Burst())
	for commands := work / workPerCommand; commands > 0; commands -= burst {
		p.limiter.ReserveN(time.Now(), int(min(commands, burst)))
	}
}
