package proxy

import (
	"strings"
	"time"

	"github.com/tidwall/redcon"

	"weir/internal/display"
	"weir/internal/metrics"
	"weir/resp"
	"weir/rules"
)

const (
	lossEventsPerSecond = 5
	lossEventBurst      = 50
	loggedIDs           = 5
	maxLoggedName       = 256
)

// A claimReading collects what a reply to XAUTOCLAIM, XCLAIM or XREADGROUP says
// about entries that are gone. It reads one stream's list of entries at a time.
type claimReading struct {
	command         string
	group, consumer string
	keys            []string
	entryDepth      int // where the entries stand

	key        string
	live, nils int

	// XAUTOCLAIM's other two elements.
	cursor     string
	deleted    int
	deletedIDs []string
}

func (r *relay) beginClaims(t *resp.Token) {
	args := r.reply.detail.args
	c := &claimReading{group: args[0], consumer: args[1], keys: args[2:]}
	r.reply.claims = c
	switch r.reply.kind {
	case xautoclaim: // [cursor, [entry...], [id...]]
		c.command, c.key, c.entryDepth = "xautoclaim", args[2], t.Depth+2
		rule := r.ruleFor(c.key)
		if rule != nil && rule.Annotate && rule.Mode == rules.Enforce && r.ledger.identity.protocol == 3 && !r.inExec {
			r.held = r.tokenStart()
		}
	case xclaim: // [entry...]
		c.command, c.key, c.entryDepth = "xclaim", args[2], t.Depth+1
	default: // [[key, [entry...]]...], or in RESP3 {key: [entry...]}
		c.command, c.entryDepth = "xreadgroup", t.Depth+3
		if t.Kind == resp.Map {
			c.entryDepth--
		}
	}
}

func (r *relay) continueClaims(t *resp.Token) {
	c := r.reply.claims
	inDeleted := r.reply.kind == xautoclaim && r.reply.elements == 3
	switch {
	case t.Kind == resp.End:
	case t.Depth < c.entryDepth && t.Kind == resp.Bulk && r.reply.kind == xautoclaim:
		c.cursor = string(t.Text)
	case t.Depth < c.entryDepth && t.Kind == resp.Bulk:
		r.reportNils()
		c.turnTo(t)
	case t.Depth < c.entryDepth:
	case inDeleted:
		if c.deleted++; len(c.deletedIDs) < loggedIDs {
			c.deletedIDs = append(c.deletedIDs, string(t.Text))
		}
	case t.Depth == c.entryDepth && t.Kind == resp.Null:
		c.nils++
	case t.Depth == c.entryDepth: // [id, fields], or with JUSTID the ID
		c.live++
	case t.Kind == resp.Null: // in place of the fields
		c.live--
		c.nils++
	case t.Open:
		r.scanner.Skip()
	}
}

// turnTo starts on the stream that t names. A token shows only the start of a long
// key, so the key comes from the request.
func (c *claimReading) turnTo(t *resp.Token) {
	c.key, c.live, c.nils = string(t.Text), 0, 0
	for i, key := range c.keys {
		if int64(len(key)) == t.Len && strings.HasPrefix(key, c.key) {
			c.key, c.keys = key, c.keys[i+1:]
			return
		}
	}
}

func (r *relay) endClaims() {
	c := r.reply.claims
	r.reportNils()
	if r.reply.kind != xautoclaim {
		return
	}
	rule := ruleName(r.ruleFor(c.key))
	r.server.metrics.AutoClaimed(rule, c.group, c.live, c.deleted, c.cursor == "0-0")
	if c.deleted > 0 {
		r.reportLoss("XAUTOCLAIM found pending entries deleted", metrics.Deleted, rule, c.deleted,
			"cursor", c.cursor, "first_ids", strings.Join(c.deletedIDs, ","))
	}
	if r.held != notHeld && r.scanned-r.held <= r.reply.maxHeld() {
		attribute := []byte("|3\r\n")
		attribute = redcon.AppendBulkString(redcon.AppendBulkString(attribute, "weir-rule"), rule)
		attribute = redcon.AppendInt(redcon.AppendBulkString(attribute, "weir-claimed"), int64(c.live))
		attribute = redcon.AppendInt(redcon.AppendBulkString(attribute, "weir-deleted"), int64(c.deleted))
		r.replace(r.held, r.held, attribute)
	}
}

func (r *relay) claimFailed(d *detail) {
	r.server.metrics.AutoClaimFailed(ruleName(r.ruleFor(d.args[2])), d.args[0])
}

func (r *relay) reportNils() {
	if c := r.reply.claims; c.nils > 0 {
		rule := ruleName(r.ruleFor(c.key))
		r.server.metrics.NilEntries(rule, c.group, c.command, c.nils)
		r.reportLoss("a consumer was given pending entries that have no body", metrics.NilEntry, rule, c.nils,
			"command", c.command)
	}
}

func (r *relay) reportLoss(message string, kind metrics.LossKind, rule string, count int, attrs ...string) {
	s, c, db := r.server, r.reply.claims, r.ledger.identity.db
	s.metrics.Activity.RecordLoss(metrics.Loss{
		Time: time.Now(), Kind: kind, Rule: rule, DB: db, Stream: c.key, Group: c.group, Consumer: c.consumer, Count: int64(count),
	})
	if !s.lossLog.Allow() {
		s.unloggedLoss.Add(1)
		return
	}
	log := s.log.With("rule", rule, "db", db, "stream", display.Clip(c.key, maxLoggedName), "group", display.Clip(c.group, maxLoggedName), "consumer", display.Clip(c.consumer, maxLoggedName), "count", count)
	for i := 0; i < len(attrs); i += 2 {
		log = log.With(attrs[i], attrs[i+1])
	}
	if n := s.unloggedLoss.Swap(0); n > 0 {
		log = log.With("events_not_logged", n)
	}
	r.later(func() { log.Warn(message) })
}

// ruleFor returns the rule for a key in the database that the current reply comes from.
func (r *relay) ruleFor(key string) *rules.Rule {
	return r.server.policy.Load().Match([]byte(key), r.ledger.identity.db)
}
