package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"weir/config"
	"weir/internal/daemon"
	"weir/internal/display"
	"weir/rules"
)

type explainCmd struct {
	DB      int     `name:"db" placeholder:"N" help:"The database number (default: 0)."`
	Subject subject `arg:"" name:"key-or-xadd" help:"A key, or a whole XADD command. Put flags before XADD."`
}

// A subject is the XADD to explain. A key stands for a plain XADD to it.
type subject struct {
	args [][]byte
	note string // set if the words were probably meant otherwise
}

// Decode takes everything after the word XADD as it is, so that a value may look like a flag.
// Followed by nothing, or by one of weir's flags, that word is a key.
func (s *subject) Decode(ctx *kong.DecodeContext) error {
	first := ctx.Scan.Pop().String()
	next := ctx.Scan.Peek()
	if !strings.EqualFold(first, "xadd") || next.IsEOL() || isFlag([]byte(next.String())) {
		s.args = [][]byte{[]byte("XADD"), []byte(first), []byte("*"), []byte("field"), []byte("value")}
		s.note = noteOnLoneKey(s.args[1])
		return nil
	}
	s.args = [][]byte{[]byte(first)}
	for !ctx.Scan.Peek().IsEOL() {
		s.args = append(s.args, []byte(ctx.Scan.Pop().String()))
	}
	if i := slices.IndexFunc(s.args, isFlag); i >= 0 {
		s.note = display.Quote(string(s.args[i])) + " is taken as part of the XADD; put weir's flags before XADD"
	} else if len(s.args) == 2 {
		s.note = noteOnLoneKey(s.args[1])
	}
	return nil
}

// isFlag reports whether a word is one of the flags that explain takes.
func isFlag(word []byte) bool {
	name, _, _ := strings.Cut(string(word), "=")
	return slices.Contains([]string{"--db", "--config", "--help", "-h"}, name)
}

// noteOnLoneKey points out a key that may be a whole command in one pair of quotes.
func noteOnLoneKey(key []byte) string {
	if len(strings.Fields(string(key))) < 2 {
		return ""
	}
	return display.Quote(string(key)) + " is taken as one key; for a command, quote each word by itself: weir explain XADD key '*' field value"
}

func (c *explainCmd) Validate() error {
	if c.DB < 0 {
		return errors.New("--db must be 0 or more")
	}
	return nil
}

func (c *explainCmd) Run(g *globals) error {
	if c.Subject.note != "" { // first, since a misplaced --config can be why loading fails
		note("%s", c.Subject.note)
	}
	cfg, err := g.load(config.Explaining)
	if err != nil {
		return err
	}
	explain(os.Stdout, cfg.Rules, c.Subject.args, c.DB)
	if r := cfg.Rules.Match(c.Subject.args[1], c.DB); r != nil {
		explainGap(os.Stdout, r, cfg.Sweeper != nil)
	}
	return nil
}

// latestRedis is the server that explain assumes, with this machine's clock.
func latestRedis() rules.Server {
	return rules.Server{Now: time.Now().UnixMilli(), Known: true, AutoSeq: true, References: true, Idempotency: true}
}

func printLine(w io.Writer, label, text string) { fmt.Fprintf(w, "%-9s %s\n", label+":", text) }

// explain decides as the proxy would.
func explain(w io.Writer, set *rules.Set, args [][]byte, db int) {
	server := latestRedis()
	var d rules.Decision
	set.Decide(&d, args, len(args), db, server)

	line := func(label, text string) { printLine(w, label, text) }
	line("key", fmt.Sprintf("%s in database %d", display.Quote(string(args[1])), db))
	if d.Rule == nil {
		line("rule", "none")
	}
	for i, r := range set.Matching(args[1], db) {
		label := "shadows"
		if i == 0 {
			label = "rule"
		}
		line(label, fmt.Sprintf("%s (match %s)", r.Name, matchingPattern(r, args[1])))
	}
	line("receives", spell(args))
	sent := args
	if d.Rewrite {
		sent = slices.Concat(args[:2], d.Options, args[d.IDAt:])
	}
	line("sends", spell(sent))
	line("action", d.Action.String()+": "+why(&d))

	r := d.Rule
	if r == nil || r.Exempt {
		return
	}
	if r.Mode == rules.Observe {
		line("note", "the rule only observes: the action is counted, and nothing is changed")
		if !d.Rewrite && d.IDAt > 0 {
			line("enforced", spell(slices.Concat(args[:2], d.Options, args[d.IDAt:])))
		}
	}
	if r.OnFull == rules.Refuse {
		line("note", fmt.Sprintf("while the stream is full, at %s, the XADD is refused with an OOM error", display.Count(r.HardMaxLen, "entry")))
	}
	if r.NeedsSweeper() {
		line("note", "the rule asks for more than an XADD can carry; the sweeper does the rest")
		line("settings", describeSettings(r))
	}
	if r.Lacks(rules.Server{Now: server.Now, Known: true}) != rules.NoReason {
		line("note", "the rule needs Redis 8.2 or later (8.2.1 for ACKED), and is suspended on any other server")
	}
}

func explainGap(w io.Writer, r *rules.Rule, swept bool) {
	switch gap := daemon.GapOn(r, latestRedis()); {
	case gap.Text == "":
	case swept:
		printLine(w, "note", "an exact MINID is safe only on Valkey and Redis 7.0; elsewhere the sweeper makes the cut")
	default:
		printLine(w, "warning", gap.Text)
	}
}

func why(d *rules.Decision) string {
	if d.Reason != rules.NoReason {
		return d.Reason.String()
	}
	switch d.Action {
	case rules.Unmatched:
		return "no rule matches this key in this database"
	case rules.Added:
		return "the command has no trim clause, so it gets the rule's"
	case rules.Replaced:
		return "the rule's clause takes the place of the producer's"
	case rules.Loosened:
		return "the producer's clause gives way to the rule, which may keep more"
	case rules.Deferred:
		return "the rule has no clause for an XADD"
	default:
		return "the rule leaves its keys alone"
	}
}

// matchingPattern returns the first of a matching rule's patterns that matches key, quoted.
func matchingPattern(r *rules.Rule, key []byte) string {
	i := slices.IndexFunc(r.Match, func(pattern string) bool {
		return rules.NewSet([]rules.Rule{{Match: []string{pattern}}}).Match(key, 0) != nil
	})
	return strconv.Quote(r.Match[i])
}

func spell(args [][]byte) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = display.Quote(string(arg))
		if bytes.ContainsRune(arg, '\'') { // it would open a quotation in redis-cli
			words[i] = strconv.Quote(string(arg))
		}
	}
	return strings.Join(words, " ")
}
