package proxy

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"
	"golang.org/x/time/rate"

	"weir/internal/display"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/proxy/internal/pairing"
	"weir/rules"
)

const (
	// Every reply to a consumer can show a loss, so the log takes only so many. The metrics count them all.
	lossEventsPerSecond = 5
	lossEventBurst      = 50

	loggedIDs     = 5
	maxLoggedName = 256
)

// A claimReporter counts and logs what replies say about entries that are gone, by the rule
// for the key in the database that the reply came from. All clients share it.
type claimReporter struct {
	policy   *atomic.Pointer[policy]
	metrics  *metrics.Metrics
	log      *slog.Logger
	limiter  *rate.Limiter
	unlogged atomic.Int64
}

// ruleFor returns the rule for a key, and its name; nil and "" if there is none.
func (r *claimReporter) ruleFor(key string, db int) (*rules.Rule, string) {
	if rule := r.policy.Load().Match([]byte(key), db); rule != nil {
		return rule, rule.Name
	}
	return nil, ""
}

func (r *claimReporter) annotates(key string, db int) bool {
	rule, _ := r.ruleFor(key, db)
	return rule.Enforced() && rule.Annotate
}

// report returns the name of the rule that it has counted c under.
func (r *claimReporter) report(c *pairing.Claims, db int, autoClaim bool) (rule string) {
	_, rule = r.ruleFor(c.Key, db)
	loss := metrics.Loss{Rule: rule, DB: db, Stream: c.Key, Group: c.Group, Consumer: c.Consumer, Live: true}
	if len(c.Gone) > 0 { // they come in order
		loss.From, loss.Below = c.Gone[0], retention.After(c.Gone[len(c.Gone)-1])
	}
	if autoClaim {
		r.metrics.AutoClaimed(rule, c.Group, c.Live, c.Deleted, c.Cursor == "0-0")
	}
	if c.Nils > 0 {
		r.metrics.NilEntries(rule, c.Group, c.Command, c.Nils)
		loss.Kind, loss.Count = metrics.NilEntry, int64(c.Nils)
		r.reportLoss("a consumer was given pending entries that have no body", loss, "command", c.Command)
	}
	if c.Deleted > 0 {
		loss.Kind, loss.Count = metrics.Deleted, int64(c.Deleted)
		var first []string
		for _, id := range c.Gone[:min(len(c.Gone), loggedIDs)] {
			first = append(first, id.String())
		}
		r.reportLoss("XAUTOCLAIM found pending entries deleted", loss, "cursor", c.Cursor, "first_ids", strings.Join(first, ","))
	}
	return rule
}

func (r *claimReporter) reportLoss(message string, loss metrics.Loss, attrs ...any) {
	loss.Time = time.Now()
	r.metrics.Activity.RecordLoss(loss)
	if allowed := r.limiter.Allow(); !allowed {
		if first := r.unlogged.Add(1) == 1; first {
			time.AfterFunc(time.Second, r.logUnlogged)
		}
		return
	}
	if !loss.Below.IsZero() {
		attrs = append(attrs, "from", loss.From.String(), "below", loss.Below.String())
	}
	r.log.With("rule", loss.Rule, "db", loss.DB, "stream", display.Clip(loss.Stream, maxLoggedName), "group", display.Clip(loss.Group, maxLoggedName),
		"consumer", display.Clip(loss.Consumer, maxLoggedName), "count", loss.Count).Warn(message, attrs...)
}

func (r *claimReporter) logUnlogged() {
	r.log.Warn("consumers met more missing entries than the log takes; the metrics have them all", "events_not_logged", r.unlogged.Swap(0))
}

// annotation returns the RESP3 attribute that goes before a reply to XAUTOCLAIM.
func annotation(rule string, c *pairing.Claims) []byte {
	b := redcon.AppendBulkString(redcon.AppendBulkString([]byte("|3\r\n"), "weir-rule"), rule)
	b = redcon.AppendInt(redcon.AppendBulkString(b, "weir-claimed"), int64(c.Live))
	return redcon.AppendInt(redcon.AppendBulkString(b, "weir-deleted"), int64(c.Deleted))
}
