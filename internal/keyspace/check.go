package keyspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"weir/internal/upstream"
	"weir/rules"
)

// Check returns what the sweeper would lack to apply the rules: commands, keys and
// databases. It changes nothing, and leaves out servers that do not answer.
func Check(ctx context.Context, u *upstream.Upstream, set *rules.Set) []Problem {
	var problems []Problem
	pacer := NewPacer(0)
	for _, node := range u.Primaries() {
		d := homeOf(ctx, node, pacer, set)
		a, err := learn(ctx, d, set)
		if err != nil {
			continue
		}
		for _, p := range slices.Concat(a.Problems, checkExactness(d, a, set), checkBudgets(node, set), checkInfo(node, set), checkKeys(ctx, d, set), checkDatabases(ctx, d, set)) {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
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
		if sum += min(limit, rule.TotalBytes.On(limit)); sum >= limit && limit > 0 {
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

func checkKeys(ctx context.Context, d *Database, set *rules.Set) (problems []Problem) {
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

func keyDenied(reply summary) bool {
	_, wholly := need{}.refusal(reply.err)
	_, inDatabase := databaseDenied(reply.err, 0)
	return reply.err != nil && strings.HasPrefix(reply.err.Error(), "NOPERM") && !wholly && !inDatabase
}

func checkDatabases(ctx context.Context, d *Database, set *rules.Set) (problems []Problem) {
	indexes, _ := databasesOf(ctx, d.Node, d.Pacer, set)
	for _, index := range withNamed(indexes, set) {
		fix, denied := databaseDenied((&Database{d.Node, index, d.Pacer}).enter(ctx), index)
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
