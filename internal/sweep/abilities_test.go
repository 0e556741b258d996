package sweep

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

// documentedACL returns what follows the password in the manual's line for a user.
func documentedACL(f *fixture, user string) []string {
	manual, err := os.ReadFile("../../docs/retention.md")
	f.must(err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER ` + user + ` on >\S+ (.*)$`).FindSubmatch(manual)
	if line == nil {
		f.Fatalf("the manual has no ACL for %s", user)
	}
	acl := strings.Fields(string(line[1]))
	const noTouch = "+client|no-touch"
	if f.hasNoTouch() && strings.Contains(string(manual), noTouch) {
		acl = append(acl, noTouch)
	}
	return acl
}

func everyLimit() []rules.Rule {
	return []rules.Rule{
		{Name: "idle", Match: []string{"idle*"}, ExpireIdle: day},
		{Name: "bytes", Match: []string{"bytes*"}, MaxBytes: 20_000},
		{Name: "protected", Match: []string{"protected*"}, MaxAge: day, ProtectUnacked: true},
		{Name: "plain", Match: []string{"plain*"}, MaxLen: 5, Exact: true},
	}
}

func fillForEveryLimit(f *fixture) {
	for _, rule := range everyLimit() {
		f.fill(rule.Name, ago(2*day), 500, 100)
	}
	f.group("bytes", "g", 500, 400)
	f.group("protected", "g", 450, 333)
}

func TestDocumentedACLIsEnough(t *testing.T) {
	f := start(t)
	db := f.in(2)
	fillForEveryLimit(db)

	f.login(strings.Join(documentedACL(f, "weir-plan"), " "))
	f.do("CONFIG RESETSTAT")
	equal(t, "streams in the plan", len(f.plan(everyLimit()...).Streams), 4)
	equal(t, "it may write", f.Upstream.Primaries()[0].Client(0).XTrimMaxLen(t.Context(), "plain", 1).Err() == nil, false)

	f.do("ACL LOG RESET")
	f.login(strings.Join(documentedACL(f, "weir"), " "))
	equal(t, "denied to the probes", f.Upstream.Primaries()[0].Status().Denied, nil)
	equal(t, "problems", keyspace.Check(t.Context(), f.Upstream, setOf(everyLimit()...)), nil)
	equal(t, "trimmed by the check", db.length("plain"), 500)
	f.sweep(everyLimit()...)
	equal(t, "idle exists", db.exists("idle"), false)
	within(t, "bytes", db.length("bytes"), 100, 200)
	equal(t, "protected and plain", []int64{db.length("protected"), db.length("plain")}, []int64{167, 5})
	equal(t, "ACL LOG", f.do("ACL LOG").Val(), any([]any{}))
}

func TestDocumentedACLIsEnoughInACluster(t *testing.T) {
	cluster := redistest.StartCluster(t, 1)
	node := cluster.Nodes[0]
	f := &fixture{TB: t, server: node, redis: node.Client(t)}
	f.fill("s", 1, 10, 1)
	f.do("ACL SETUSER weir on >secret %s", strings.Join(documentedACL(f, "weir"), " "))
	f.connect(upstream.Config{Seeds: cluster.Addrs(), Username: "weir", Password: "secret"})
	equal(t, "trimmed", f.sweep(keepOne).Rules[0].Trimmed, 9)
}

func TestCheckNamesEachMissingPermission(t *testing.T) {
	f := start(t)
	f.in(2).fill("plain", 1, 1, 1)
	acl := documentedACL(f, "weir")
	all, scripted := []string{"idle", "bytes", "protected", "plain"}, []string{"idle", "bytes", "protected"}
	for permission, want := range map[string][]string{
		"+scan": all, "+xinfo|stream": all, "+xinfo|groups": all, "+xtrim": all, "+select": all,
		"+eval": scripted, "+evalsha": scripted, "+xrange": scripted,
		"+xpending": {"protected"}, "+memory|usage": {"bytes"}, "+xrevrange": {"bytes"}, "+unlink": {"idle"},
	} {
		f.login(strings.Join(slices.DeleteFunc(slices.Clone(acl), func(word string) bool { return word == permission }), " "))
		var got []string
		for _, problem := range keyspace.Check(t.Context(), f.Upstream, setOf(everyLimit()...)) {
			got = append(got, problem.Rule)
			if !strings.Contains(problem.Fix, " "+permission) {
				t.Errorf("without %s, the fix is %q", permission, problem.Fix)
			}
		}
		equal(t, "rules that lack "+permission, got, want)
	}

	f.login("~idle* ~bytes* ~plain* +@all")
	equal(t, "keys", keyspace.Check(t.Context(), f.Upstream, setOf(everyLimit()...)), []keyspace.Problem{{
		Rule: "protected",
		What: "the sweeper lacks access to keys that match protected*",
		Fix:  "allow it with ACL SETUSER <user> ~protected*",
	}})
}

func TestUserOfOneDatabase(t *testing.T) {
	f := start(t)
	if !f.server.IsValkey(t) {
		t.Skip("only Valkey limits a user to some databases")
	}
	one := f.in(1)
	f.fill("s", 1, 10, 1)
	inOne := rules.Rule{Databases: []int{1}, MaxAge: day}
	for _, permissions := range []string{"+@all ~* db=1", "+@all -info ~* db=1"} {
		one.fill("s", ago(2*day), 10, 1)
		f.login(permissions)
		equal(t, permissions+": problems", keyspace.Check(t.Context(), f.Upstream, setOf(inOne)), nil)
		f.sweep(inOne)
		equal(t, permissions+": lengths", []int64{f.length("s"), one.length("s")}, []int64{10, 0})
		one.do("DEL s")
	}

	f.login("+@all -eval ~other* db=1")
	var fixes []string
	for _, problem := range keyspace.Check(t.Context(), f.Upstream, setOf(rules.Rule{Databases: []int{0, 1, 2}, MaxAge: day})) {
		fixes = append(fixes, problem.Fix)
	}
	equal(t, "fixes", fixes, []string{
		"allow it with ACL SETUSER <user> +eval", "allow it with ACL SETUSER <user> ~*",
		"add 0 to the db= list in the user's ACL, or set databases in the rule",
		"add 2 to the db= list in the user's ACL, or set databases in the rule",
	})
}

func TestCheckSaysWhereMinIDStaysInexact(t *testing.T) {
	f := start(t)
	f.login("allkeys +@all -@scripting")
	problems := keyspace.Check(t.Context(), f.Upstream, setOf(rules.Rule{MinID: rules.ID{Ms: 5}, Exact: true}))
	equal(t, "a warning", len(problems) == 1 && problems[0].Minor, !f.server.TakesExactMinID(t))
}

func TestRulesAreSuspendedWithoutScripts(t *testing.T) {
	f := start(t)
	fillForEveryLimit(f)
	f.login("allkeys +@all -@scripting")
	equal(t, "failed", f.try(everyLimit()...).Failed, 3)
	equal(t, "lengths", []int64{f.length("idle"), f.length("bytes"), f.length("protected"), f.length("plain")}, []int64{500, 500, 500, 5})
	equal(t, "why", f.Suspended()["protected"], "the sweeper may not run EVAL; allow it with ACL SETUSER <user> +eval")

	f.do("ACL SETUSER weir +@scripting")
	f.sweep(everyLimit()...)
	equal(t, "suspended afterwards", len(f.Suspended()), 0)
	equal(t, "protected", f.length("protected"), 167)
}

func TestNoAgeWithoutTheClock(t *testing.T) {
	f := start(t)
	f.fill("s", ago(2*day), 10, 1)
	f.login("allkeys +@all -time")
	equal(t, "cause", f.try(rules.Rule{MaxAge: day}).Failures[0].Cause, keyspace.Suspended)
	equal(t, "length", f.length("s"), 10)
}
