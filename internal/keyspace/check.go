package keyspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"weir/internal/upstream"
	"weir/rules"
)

// probesAtOnce is how many patterns are tried in one pipeline: few enough not to hold up Redis's other clients.
const probesAtOnce = 100

// Check returns what the sweeper would lack to apply the rules: commands, keys and
// databases. It changes nothing, and leaves out servers that do not answer.
func Check(ctx context.Context, u *upstream.Upstream, set *rules.Set) []Problem {
	return CheckSome(ctx, u, set, set.Rules())
}

// CheckSome is [Check] for some of a set's rules. It does not ask about the others' keys.
func CheckSome(ctx context.Context, u *upstream.Upstream, set *rules.Set, some []*rules.Rule) []Problem {
	wanted := make(map[string]bool, len(some))
	for _, rule := range some {
		wanted[rule.Name] = true
	}
	var problems []Problem
	pacer, seen := NewPacer(0), make(map[Problem]bool)
	for _, node := range u.Primaries() {
		d := homeOf(ctx, node, pacer, set)
		a, err := learn(ctx, d, set)
		if err != nil {
			continue
		}
		for _, p := range slices.Concat(a.Problems, checkExactness(d, a, set), checkBudgets(node, set), checkInfo(node, set), checkKeys(ctx, d, some), checkDatabases(ctx, d, set)) {
			if wanted[p.Rule] && !seen[p] {
				problems, seen[p] = append(problems, p), true
			}
		}
	}
	return problems
}

// checkExactness finds the rules that ask for an exact minid where only the script can cut one.
func checkExactness(d *Database, a *Abilities, set *rules.Set) (problems []Problem) {
	for _, rule := range limiting(set) {
		_, suspended := a.first[rule.Name]
		if !a.Scripts && !d.Server().ExactMinID && !suspended && rule.Enforced() && rule.Exact && !rule.MinID.IsZero() {
			problems = append(problems, Problem{
				Rule: rule.Name, Minor: true,
				What: "an exact MINID is not safe on this server and the sweeper may not run its script, so a stream can keep one node of entries below minid",
				Fix:  grant("+eval +evalsha +xrange"),
			})
		}
	}
	return problems
}

// checkBudgets finds budgets that together cannot keep Redis below maxmemory.
func checkBudgets(node *upstream.Node, set *rules.Set) []Problem {
	limit, sum := node.Status().Memory.Max, int64(0)
	for _, rule := range limiting(set) {
		sum += min(limit, rule.TotalBytes.On(limit))
		if sum >= limit && limit > 0 {
			return []Problem{{Rule: rule.Name, Minor: true, What: "with this one, the rules' total_bytes add up to all of maxmemory or more, so Redis can still fill", Fix: "lower them"}}
		}
	}
	return nil
}

func checkInfo(node *upstream.Node, set *rules.Set) (problems []Problem) {
	for _, rule := range limiting(set) {
		if destroysGroups(rule) && node.Status().InfoDenied {
			problems = append(problems, Problem{
				Rule: rule.Name, Minor: true,
				What: "without INFO, a dead group that has nothing unread takes a longer watch or, before Redis 7.2, never expires", Fix: grant("+info"),
			})
		}
	}
	return problems
}

// A keyProbe is the commands that show whether the sweeper may use a pattern's keys.
// Their key may exist, so they must change nothing.
type keyProbe struct {
	rule, pattern string
	commands      []command
}

func keyProbes(list []*rules.Rule) (probes []keyProbe) {
	for _, rule := range list {
		for _, pattern := range rule.Match {
			key, ok := upstream.SampleKey(pattern)
			if !ok || rule.Exempt {
				continue
			}
			commands := []command{{"XINFO", "GROUPS", key}}
			if rule.Enforced() {
				commands = append(commands, trimNothing(key))
			}
			probes = append(probes, keyProbe{rule.Name, pattern, commands})
		}
	}
	return probes
}

// checkKeys is not paced, since a reload waits for it, and a command on an absent key costs Redis little.
func checkKeys(ctx context.Context, d *Database, list []*rules.Rule) (problems []Problem) {
	for batch := range slices.Chunk(keyProbes(list), probesAtOnce) {
		var commands []command
		for _, p := range batch {
			commands = append(commands, p.commands...)
		}
		replies := make([]summary, len(commands))
		if err := d.send(ctx, replies, commands); err != nil {
			continue
		}
		for _, p := range batch {
			if slices.ContainsFunc(replies[:len(p.commands)], keyDenied) {
				problems = append(problems, Problem{
					Rule: p.rule,
					What: "the sweeper lacks access to keys that match " + Name(p.pattern).String(),
					Fix:  grant(Name("~" + p.pattern).String()),
				})
			}
			replies = replies[len(p.commands):]
		}
	}
	return problems
}

func keyDenied(reply summary) bool {
	if reply.err == nil || !strings.HasPrefix(reply.err.Error(), "NOPERM") {
		return false
	}
	_, inDatabase := databaseDenied(reply.err, 0)
	return !commandDenied(reply.err) && !inDatabase
}

func checkDatabases(ctx context.Context, d *Database, set *rules.Set) (problems []Problem) {
	indexes, _ := databasesOf(ctx, d.Node, d.Pacer, set)
	for _, index := range withNamed(indexes, set) {
		err := (&Database{d.Node, index, d.Pacer}).enter(ctx)
		if upstream.IsNoSuchDatabase(err) {
			break // nor is there a higher one
		}
		fix, denied := databaseDenied(err, index)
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
