package keyspace

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"weir/internal/upstream"
	"weir/rules"
)

var keyspaceLine = regexp.MustCompile(`(?m)^db(\d{1,9}):`)

// databasesOf lists in order the databases that may hold keys. Some servers list none in INFO whatever
// they hold; there it gives database 0 and those that the rules name, which need not exist.
func databasesOf(ctx context.Context, node *upstream.Node, p *Pacer, set *rules.Set) ([]int, error) {
	info, err := node.Client(0).Info(ctx, "keyspace").Result()
	switch {
	case err == nil:
	case CauseOf(err) == Unreachable:
		return nil, err
	default:
		return withNamed(countDatabases(ctx, node, p), set), nil
	}
	var indexes []int
	for _, match := range keyspaceLine.FindAllStringSubmatch(info, -1) {
		index, _ := strconv.Atoi(match[1]) // nine digits fit
		indexes = append(indexes, index)
	}
	if indexes == nil {
		return withNamed([]int{0}, set), nil
	}
	return indexes, nil
}

// countDatabases counts up to the last database that exists, or the first that gives any other error.
func countDatabases(ctx context.Context, node *upstream.Node, p *Pacer) (indexes []int) {
	for index := 0; ; index++ {
		err := (&Database{node, index, p}).enter(ctx)
		if index > 0 && upstream.IsNoSuchDatabase(err) {
			return indexes
		}
		indexes = append(indexes, index)
		if err != nil {
			return indexes // the walk meets the same error, and reports it
		}
	}
}

// withNamed adds the databases that the rules name.
func withNamed(indexes []int, set *rules.Set) []int {
	for _, rule := range limiting(set) {
		indexes = append(indexes, rule.Databases...)
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// homeOf returns database 0, unless weir's user is kept out of that and not out of one that a rule names.
func homeOf(ctx context.Context, node *upstream.Node, p *Pacer, set *rules.Set) *Database {
	if candidates := withNamed([]int{0}, set); len(candidates) > 1 {
		for _, index := range candidates {
			d := &Database{node, index, p}
			err := d.enter(ctx)
			if upstream.IsNoSuchDatabase(err) {
				break // nor is there a higher one
			}
			if _, denied := databaseDenied(err, index); !denied {
				return d
			}
		}
	}
	return &Database{node, 0, p}
}

// enter fails if the sweeper cannot list the database's keys.
func (d *Database) enter(ctx context.Context) error {
	_, err := d.do(ctx, "SCAN", 0, "COUNT", 1)
	return err
}

// databaseDenied reports whether err keeps weir's user out of one database, and gives the fix.
func databaseDenied(err error, index int) (fix string, denied bool) {
	const otherwise = ", or set databases in the rule"
	switch {
	case err == nil || CauseOf(err) != Denied:
	case strings.Contains(err.Error(), "access database"): // Valkey
		return fmt.Sprintf("add %d to the db= list in the user's ACL", index) + otherwise, true
	case strings.Contains(err.Error(), "'select'"):
		return grant("+select") + otherwise, true
	}
	return "", false
}
