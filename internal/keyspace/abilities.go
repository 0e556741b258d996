package keyspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"weir/internal/upstream"
	"weir/rules"
)

// A Problem is something that the sweeper lacks.
type Problem struct {
	Rule      string // empty in the error about one stream
	What, Fix string
	Minor     bool // the rule is applied all the same, though not to the letter
}

// Error returns what is lacking, and the fix.
func (p Problem) Error() string {
	if p.Fix == "" {
		return p.What
	}
	return p.What + "; " + p.Fix
}

// A need is a command that the sweeper uses, and the rules that cannot do without it.
type need struct {
	name  string
	probe func(absentKey string) command // changes nothing
	of    func(*rules.Rule) bool
}

var needs = []need{
	{"SCAN", func(string) command { return command{"SCAN", 0, "COUNT", 1} }, always},
	{"XINFO STREAM", onKey("XINFO", "STREAM"), always},
	{"XINFO GROUPS", onKey("XINFO", "GROUPS"), always},
	{"XTRIM", trimNothing, (*rules.Rule).Enforced},
	{"EVAL", func(string) command { return command{"EVAL", "return 0", 0} }, needsScript},
	{"EVALSHA", func(string) command { return command{"EVALSHA", strings.Repeat("0", 40), 0} }, needsScript},
	{"XRANGE", func(key string) command { return command{"XRANGE", key, "-", "+"} }, needsScript},
	{"XPENDING", func(key string) command { return command{"XPENDING", key, "group"} },
		func(r *rules.Rule) bool {
			return r.Enforced() && (r.HasHold() || r.References == rules.Acked || listsConsumers(r))
		}},
	{"XDELEX", func(key string) command { return command{"XDELEX", key, "IDS", 1, "0-1"} },
		func(r *rules.Rule) bool { return r.Enforced() && r.References == rules.Acked }},
	{"MEMORY USAGE", onKey("MEMORY", "USAGE"), (*rules.Rule).Sized},
	{"XLEN", onKey("XLEN"), func(r *rules.Rule) bool { return r.Enforced() && !r.TotalBytes.IsZero() }},
	{"XREVRANGE", func(key string) command { return command{"XREVRANGE", key, "+", "-"} },
		func(r *rules.Rule) bool { return r.Enforced() && r.Sized() }},
	{"UNLINK", onKey("UNLINK"), func(r *rules.Rule) bool { return r.Enforced() && r.ExpireIdle > 0 }},

	{"TIME", func(string) command { return command{"TIME"} }, listsConsumers},
	{"XINFO CONSUMERS", onGroup([]any{"XINFO", "CONSUMERS"}), listsConsumers},
	{"XRANGE", func(key string) command { return command{"XRANGE", key, "-", "+"} },
		func(r *rules.Rule) bool { return !r.Enforced() && r.ExpireGroups > 0 }},
	{"XGROUP DELCONSUMER", onGroup([]any{"XGROUP", "DELCONSUMER"}, "consumer"), func(r *rules.Rule) bool { return r.Enforced() && r.ExpireConsumers > 0 }},
	{"XGROUP DESTROY", onGroup([]any{"XGROUP", "DESTROY"}), destroysGroups},
	{"XGROUP CREATE", onGroup([]any{"XGROUP", "CREATE"}, "$"), destroysGroups}, // see wake in expire.lua
}

func listsConsumers(r *rules.Rule) bool { return r.ExpireConsumers > 0 || r.ExpireGroups > 0 }
func destroysGroups(r *rules.Rule) bool { return r.Enforced() && r.ExpireGroups > 0 }

func onGroup(words []any, rest ...any) func(string) command {
	return func(key string) command { return slices.Concat(words, command{key, "group"}, rest) }
}

func onKey(words ...any) func(string) command {
	return func(key string) command { return slices.Concat(words, command{key}) }
}

func trimNothing(key string) command { return command{"XTRIM", key, "MINID", 0} }

func always(*rules.Rule) bool { return true }

// needsScript reports whether the rule's trims are safe only if the stream is read in the same step.
func needsScript(r *rules.Rule) bool {
	return r.Enforced() && (r.MaxAge > 0 || r.Sized() || r.ExpireIdle > 0 || r.HasHold() || r.References.NeedsExact() || listsConsumers(r))
}

// Abilities are what one server lets the sweeper do for a set of rules.
type Abilities struct {
	Problems []Problem
	Scripts  bool // trim.lua can run
	// SkipsGaps says that a group's entries-read moves over trimmed entries when it
	// next reads. On older servers it stays short by that many for good.
	SkipsGaps bool

	first map[string]Problem // by rule name
}

// Lacks returns a [Problem] if the sweeper cannot apply the stream's rule in full.
func (a *Abilities) Lacks(s *Stream) error {
	if problem, ok := a.first[s.Rule.Name]; ok {
		return problem
	}
	return serverLacks(s)
}

func serverLacks(s *Stream) error {
	if reason := s.Rule.Lacks(s.DB.Server()); reason != rules.NoReason {
		return Problem{Rule: s.Rule.Name, What: reason.String()}
	}
	_, err := BudgetOn(s.DB.Node, s.Rule)
	return err
}

// LacksToCount is [Abilities.Lacks] for a dry run of a stream that has been inspected.
func LacksToCount(s *Stream) error {
	if s.Rule.Sized() && s.Bytes == 0 {
		return Problem{What: "max_bytes and total_bytes need MEMORY USAGE", Fix: grant("+memory|usage")}
	}
	return serverLacks(s)
}

// Learn finds out which of the commands that the rules need a server refuses.
func Learn(ctx context.Context, node *upstream.Node, p *Pacer, set *rules.Set) (*Abilities, error) {
	return learn(ctx, homeOf(ctx, node, p, set), set)
}

func learn(ctx context.Context, d *Database, set *rules.Set) (*Abilities, error) {
	// Any rule that trims prefers the script, which counts loss exactly.
	scripted, list := &rules.Rule{MaxAge: 1}, limiting(set)
	asked := slices.DeleteFunc(slices.Clone(needs), func(n need) bool {
		return !slices.ContainsFunc(list, func(r *rules.Rule) bool { return n.of(r) || r.Enforced() && n.of(scripted) })
	})
	key := absentKey(set)
	var commands []command
	for _, n := range asked {
		commands = append(commands, n.probe(key))
	}
	replies, err := d.ask(ctx, commands...)
	if err != nil {
		return nil, err
	}

	a := &Abilities{Scripts: true, SkipsGaps: isRecent(d.Node.Status()), first: make(map[string]Problem)}
	for i, n := range asked {
		problem, refused := n.refusal(replies[i].err)
		if !refused {
			continue
		}
		a.Scripts = a.Scripts && !n.of(scripted)
		for _, rule := range list {
			if n.of(rule) {
				problem.Rule = rule.Name
				a.Problems, a.first[rule.Name] = append(a.Problems, problem), cmp.Or(a.first[rule.Name], problem)
			}
		}
	}
	for _, rule := range list {
		_, err := BudgetOn(d.Node, rule)
		if problem, ok := errors.AsType[Problem](err); ok {
			a.Problems = append(a.Problems, problem)
		}
	}
	return a, nil
}

// refusal tells a command that is refused for every key from any other error.
func (n need) refusal(err error) (Problem, bool) {
	switch {
	case err == nil:
	case commandDenied(err):
		return Problem{
			What: "the sweeper may not run " + n.name,
			Fix:  grant("+" + strings.ToLower(strings.ReplaceAll(n.name, " ", "|"))),
		}, true
	case strings.HasPrefix(err.Error(), "ERR unknown command"):
		return Problem{What: "the sweeper needs " + n.name + ", which this server lacks", Fix: "make it available, or change the rule"}, true
	}
	return Problem{}, false
}

// commandDenied reports whether an error reply denies the command itself, and not just its key or database.
func commandDenied(err error) bool {
	return strings.HasPrefix(err.Error(), "NOPERM") && strings.Contains(err.Error(), " to run ")
}

func grant(permission string) string { return "allow it with ACL SETUSER <user> " + permission }

// isRecent reports whether a server is known to skip gaps in entries-read, and to measure its indexes.
// No command tells either. Guessing no only makes a lower bound lower.
func isRecent(server upstream.Status) bool {
	return server.Server == "redis" && server.AtLeast(8, 8) || server.Server == "valkey" && server.AtLeast(9, 1)
}

func limiting(set *rules.Set) []*rules.Rule {
	return slices.DeleteFunc(slices.Clone(set.Rules()), func(r *rules.Rule) bool { return r.Exempt })
}

// absentKey returns a key that does not exist, as it must not: one of the probes is UNLINK. If it
// can, it picks one that a rule matches, so that the probes leave nothing in Redis's ACL LOG.
func absentKey(set *rules.Set) string {
	for _, rule := range limiting(set) {
		for _, pattern := range rule.Match {
			if key, ok := upstream.AbsentKey(pattern); ok {
				return key
			}
		}
	}
	return "weir-probe-" + rand.Text()
}
