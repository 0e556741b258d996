package admin

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"weir/rules"
)

// An explanation is what the rules make of a plain XADD to one key, now.
type explanation struct {
	Key          name      `json:"key"`
	DB           int       `json:"db"`
	Rule         *settings `json:"rule"` // nil if none matches
	NeedsSweeper bool      `json:"needs_sweeper,omitempty"`
	Shadowed     []string  `json:"shadowed"`
	Action       string    `json:"action"`
	Reason       string    `json:"reason,omitempty"`
	Clause       string    `json:"clause,omitempty"` // what goes before the ID or, when observing, would
}

func (s *Server) serveExplanation(w http.ResponseWriter, r *http.Request) {
	key, db, ok := askedKey(w, r)
	if !ok {
		return
	}
	var server rules.Server
	if primaries := s.opts.Upstream.Primaries(); len(primaries) > 0 {
		server = primaries[0].Server(time.Now())
	}
	s.replyJSON(w, explain(s.opts.Rules(), key, db, server))
}

func explain(set *rules.Set, key string, db int, server rules.Server) explanation {
	args := [][]byte{[]byte("XADD"), []byte(key), []byte("*"), []byte("field"), []byte("value")}
	var d rules.Decision
	set.Decide(&d, args, len(args), db, server)

	shadowed := slices.DeleteFunc(set.Matching(args[1], db), func(r *rules.Rule) bool { return r == d.Rule })
	e := explanation{
		Key:      nameOf(key),
		DB:       db,
		Shadowed: convert(shadowed, func(r *rules.Rule) string { return r.Name }),
		Action:   d.Action.String(),
		Reason:   d.Reason.String(),
		Clause:   string(bytes.Join(d.Options, []byte(" "))),
	}
	if d.Rule != nil {
		e.Rule, e.NeedsSweeper = new(settingsOf(d.Rule)), d.Rule.NeedsSweeperOn(server)
	}
	return e
}
