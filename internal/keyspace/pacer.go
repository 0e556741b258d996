package keyspace

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"
)

// DefaultCommandsPerSecond is the budget of a pacer that is given none.
const DefaultCommandsPerSecond = 10_000

// What a command handles is charged beside the command itself, in units of one entry or node: every
// workPerCommand units count as one more command. So the budget bounds Redis's work, whatever a reply's size.
const (
	workPerCommand = 100
	workPerGroup   = 10
	workPerKey     = 15 // that SCAN walks past: each costs Redis a miss in the processor's cache
)

// A Pacer spreads commands over time. Their cost is known only from their replies,
// so each is paid for afterwards, by delaying the next. It is safe for concurrent use.
type Pacer struct {
	limiter *rate.Limiter
	whole   *Pacer // if it has only part of a budget
}

// NewPacer returns a Pacer with a budget.
func NewPacer(commandsPerSecond int) *Pacer {
	perSecond := cmp.Or(commandsPerSecond, DefaultCommandsPerSecond)
	return &Pacer{limiter: rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/20))}
}

// Half returns a Pacer with half of p's budget. What it spends is p's spending too, but it
// never waits for p. So p has whatever the other leaves, and neither can starve.
func (p *Pacer) Half() *Pacer {
	return &Pacer{limiter: rate.NewLimiter(p.limiter.Limit()/2, max(1, p.limiter.Burst()/2)), whole: p}
}

// Lend lets half, which [Pacer.Half] has returned, spend all of p's budget until reclaim is called. p must rest meanwhile.
func (p *Pacer) Lend(half *Pacer) (reclaim func()) {
	half.limiter.SetLimit(p.limiter.Limit())
	return func() { half.limiter.SetLimit(p.limiter.Limit() / 2) }
}

// batch returns how many streams to ask about at once.
func (p *Pacer) batch() int { return min(max(1, int(p.limiter.Limit())/100), 100) }

// wait returns when the commands so far have been paid for.
func (p *Pacer) wait(ctx context.Context) error { return p.limiter.WaitN(ctx, 0) }

func (p *Pacer) chargeWork(work int64) { p.charge(int(work / workPerCommand)) }

func (p *Pacer) charge(commands int) {
	if p.whole != nil {
		p.whole.charge(commands)
	}
	for burst := p.limiter.Burst(); commands > 0; commands -= burst {
		p.limiter.ReserveN(time.Now(), min(commands, burst))
	}
}
