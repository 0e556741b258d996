package sweep

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"weir/internal/upstream"
	"weir/rules"
)

// A Problem is something that the sweeper lacks.
type Problem struct {
	Rule      string // empty if it concerns every rule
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
		func(r *rules.Rule) bool { return r.Enforced() && (r.ProtectUnacked || r.References == rules.Acked) }},
	{"XDELEX", func(key string) command { return command{"XDELEX", key, "IDS", 1, "0-1"} },
		func(r *rules.Rule) bool { return r.Enforced() && r.References == rules.Acked }},
	{"MEMORY USAGE", onKey("MEMORY", "USAGE"), func(r *rules.Rule) bool { return r.MaxBytes > 0 }},
	{"XREVRANGE", func(key string) command { return command{"XREVRANGE", key, "+", "-"} },
		func(r *rules.Rule) bool { return r.Enforced() && r.MaxBytes > 0 }},
	{"UNLINK", onKey("UNLINK"), func(r *rules.Rule) bool { return r.Enforced() && r.ExpireIdle > 0 }},
}

func onKey(words ...any) func(string) command {
	return func(key string) command { return slices.Concat(words, command{key}) }
}

func trimNothing(key string) command { return command{"XTRIM", key, "MINID", 0} }

func always(*rules.Rule) bool { return true }

// needsScript reports whether the rule's trims are safe only if the stream is read in the same step.
func needsScript(r *rules.Rule) bool {
	return r.Enforced() && (r.MaxAge > 0 || r.MaxBytes > 0 || r.ExpireIdle > 0 || r.ProtectUnacked || r.References.NeedsExact())
}

// traits is what the sweeper has learned of one server.
type traits struct {
	problems []Problem
	scripts  bool // trim.lua can run
	// skipsGaps says that a group's entries-read moves over trimmed entries when it
	// next reads. On older servers it stays short by that many for good.
	skipsGaps bool
}

func (t *traits) problem(rule string) (Problem, bool) {
	i := slices.IndexFunc(t.problems, func(p Problem) bool { return p.Rule == rule })
	if i < 0 {
		return Problem{}, false
	}
	return t.problems[i], true
}

// learn finds out which of the commands that the rules need a server refuses.
func learn(ctx context.Context, d *database, set *rules.Set) (*traits, error) {
	// Any rule that trims prefers the script, which counts loss exactly.
	scripted := &rules.Rule{MaxAge: 1}
	asked := slices.DeleteFunc(slices.Clone(needs), func(n need) bool {
		return !slices.ContainsFunc(limiting(set), func(r *rules.Rule) bool { return n.of(r) || r.Enforced() && n.of(scripted) })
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

	t := &traits{scripts: true, skipsGaps: skipsGaps(d.node.Status())}
	for i, n := range asked {
		problem, refused := n.refusal(replies[i].err)
		if !refused {
			continue
		}
		t.scripts = t.scripts && !n.of(scripted)
		for _, rule := range limiting(set) {
			if problem.Rule = rule.Name; n.of(rule) {
				t.problems = append(t.problems, problem)
			}
		}
	}
	return t, nil
}

// refusal tells a command that is refused for every key from any other error.
func (n need) refusal(err error) (Problem, bool) {
	switch {
	case err == nil:
	case strings.HasPrefix(err.Error(), "NOPERM") && strings.Contains(err.Error(), " to run "):
		return Problem{
			What: "the sweeper may not run " + n.name,
			Fix:  grant("+" + strings.ToLower(strings.ReplaceAll(n.name, " ", "|"))),
		}, true
	case strings.HasPrefix(err.Error(), "ERR unknown command"):
		return Problem{What: "the sweeper needs " + n.name + ", which this server lacks", Fix: "make it available, or change the rule"}, true
	}
	return Problem{}, false
}

func grant(permission string) string { return "allow it with ACL SETUSER <user> " + permission }

// skipsGaps goes by version, since no command tells. Guessing no only makes a lower bound lower.
func skipsGaps(server upstream.Status) bool {
	return server.Server == "redis" && server.AtLeast(8, 8) || server.Server == "valkey" && server.AtLeast(9, 1)
}

func limiting(set *rules.Set) []*rules.Rule {
	return slices.DeleteFunc(slices.Clone(set.Rules()), func(r *rules.Rule) bool { return r.Exempt })
}

// absentKey returns a key that does not exist. If it can, it picks one that a rule
// matches, so that the probes leave nothing in Redis's ACL LOG.
func absentKey(set *rules.Set) string {
	for _, rule := range limiting(set) {
		for _, pattern := range rule.Match {
			if key, ok := sampleKey(pattern); ok && strings.Contains(pattern, "*") {
				return key
			}
		}
	}
	return "weir-probe-" + rand.Text()
}

// sampleKey returns a key that a pattern matches, unless the pattern has classes or escapes.
func sampleKey(pattern string) (key string, ok bool) {
	key = strings.NewReplacer("*", "weir-probe-"+rand.Text(), "?", "x").Replace(pattern)
	return key, !strings.ContainsAny(pattern, `[\`)
}

// Check returns what the sweeper would lack to apply the rules: commands, keys and
// databases. It changes nothing, and leaves out servers that do not answer.
func Check(ctx context.Context, u *upstream.Upstream, set *rules.Set) []Problem {
	var problems []Problem
	pacer := newPacer(0)
	for _, node := range u.Primaries() {
		d := homeOf(ctx, node, pacer, set)
		t, err := learn(ctx, d, set)
		if err != nil {
			continue
		}
		for _, p := range slices.Concat(t.problems, checkExactness(d, t, set), checkKeys(ctx, d, set), checkDatabases(ctx, d, set)) {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return problems
}

// checkExactness finds the rules that ask for an exact minid where only the script can cut one.
func checkExactness(d *database, t *traits, set *rules.Set) (problems []Problem) {
	for _, rule := range limiting(set) {
		_, suspended := t.problem(rule.Name)
		if !t.scripts && !d.server().ExactMinID && !suspended && rule.Enforced() && rule.Exact && !rule.MinID.IsZero() {
			problems = append(problems, Problem{
				Rule: rule.Name, Minor: true,
				What: "an exact MINID is not safe on this server and the sweeper may not run its script, so a stream can keep one node of entries below minid",
				Fix:  grant("+eval +evalsha +xrange"),
			})
		}
	}
	return problems
}

func checkKeys(ctx context.Context, d *database, set *rules.Set) (problems []Problem) {
	for _, rule := range limiting(set) {
		for _, pattern := range rule.Match {
			key, ok := sampleKey(pattern)
			if !ok {
				continue
			}
			probes := []command{{"XINFO", "GROUPS", key}}
			if rule.Enforced() {
				probes = append(probes, trimNothing(key))
			}
			if replies, err := d.ask(ctx, probes...); err == nil && slices.ContainsFunc(replies, keyDenied) {
				problems = append(problems, Problem{
					Rule: rule.Name,
					What: "the sweeper lacks access to keys that match " + Name(pattern).String(),
					Fix:  grant(Name("~" + pattern).String()),
				})
			}
		}
	}
	return problems
}

func keyDenied(reply outline) bool {
	_, wholly := need{}.refusal(reply.err)
	_, inDatabase := databaseDenied(reply.err, 0)
	return reply.err != nil && strings.HasPrefix(reply.err.Error(), "NOPERM") && !wholly && !inDatabase
}

func checkDatabases(ctx context.Context, d *database, set *rules.Set) (problems []Problem) {
	indexes, _ := databasesOf(ctx, d.node, d.pacer, set)
	for _, index := range withNamed(indexes, set) {
		fix, denied := databaseDenied((&database{d.node, index, d.pacer}).enter(ctx), index)
		if !denied {
			continue
		}
		for _, rule := range limiting(set) {
			if rule.Covers(index) {
				problems = append(problems, Problem{
					Rule: rule.Name,
					What: fmt.Sprintf("the sweeper may not select database %d", index),
					Fix:  fix,
				})
			}
		}
	}
	return problems
}
