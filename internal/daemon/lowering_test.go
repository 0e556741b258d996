package daemon

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/rules"
)

func TestDrasticLowerings(t *testing.T) {
	now := time.UnixMilli(1_800_000_000_000)
	ago := func(d time.Duration) rules.ID { return rules.ID{Ms: uint64(now.Add(-d).UnixMilli())} }
	type rule = rules.Rule
	share := func(percent float64) rule { return rule{TotalBytes: rules.Budget{Percent: percent}} }
	size := func(bytes int64) rule { return rule{TotalBytes: rules.Budget{Bytes: bytes}} }
	for _, c := range []struct {
		old, next rule
		want      string
	}{
		{rule{MaxLen: 100}, rule{MaxLen: 50}, ""},
		{rule{MaxLen: 101}, rule{MaxLen: 50}, `rule "" cuts maxlen from 101 to 50`},
		{rule{MaxLen: 1}, rule{MaxLen: 1<<63 - 1}, ""},
		{rule{MaxLen: 100}, rule{MaxAge: time.Second}, ""},
		{rule{HardMaxLen: 100}, rule{HardMaxLen: 10}, `rule "" cuts hard_maxlen from 100 to 10`},
		{rule{MaxBytes: 1 << 30}, rule{MaxBytes: 1 << 20}, `rule "" cuts max_bytes from 1073741824 to 1048576`},
		{rule{ExpireIdle: time.Hour}, rule{ExpireIdle: time.Minute}, `rule "" cuts expire_idle from 1h0m0s to 1m0s`},
		{rule{ExpireGroups: time.Hour}, rule{ExpireGroups: time.Minute}, `rule "" cuts expire_groups from 1h0m0s to 1m0s`},
		{rule{ExpireConsumers: time.Hour}, rule{ExpireConsumers: time.Minute}, `rule "" cuts expire_consumers from 1h0m0s to 1m0s`},
		{rule{HardMaxAge: time.Hour}, rule{HardMaxAge: time.Minute}, `rule "" cuts hard_max_age from 1h0m0s to 1m0s`},
		{share(40), share(4), `rule "" cuts the percentage in total_bytes from 40 to 4`},
		{share(40), size(200), ""},
		{share(40), size(100), `rule "" cuts total_bytes from 400 to 100`},
		{size(900), share(40), `rule "" cuts total_bytes from 900 to 400`},
		{rule{HardMaxLen: 9}, rule{HardMaxLen: 9, OnFull: rules.Refuse}, ""},
		{rule{HardMaxLen: 9, OnFull: rules.Refuse}, rule{HardMaxLen: 9}, `rule "" drops entries where writes were refused`},
		{rule{MaxLen: 5, HardMaxLen: 9, OnFull: rules.Refuse}, rule{MaxLen: 5}, `rule "" drops entries where writes were refused`},
		{rule{HardMaxLen: 9, OnFull: rules.Refuse}, rule{MaxLen: 5, ProtectUnacked: true}, ""},
		{rule{HardMaxLen: 9, OnFull: rules.Refuse}, rule{ExpireIdle: time.Hour}, ""},
		{rule{MaxLen: 5}, rule{MaxLen: 5, Archive: true}, ""},
		{rule{MaxLen: 5, Archive: true}, rule{MaxLen: 5}, `rule "" drops entries where they were archived`},
		{rule{MaxAge: time.Hour}, rule{MaxAge: time.Minute}, `rule "" cuts the age that it keeps from 1h0m0s to 1m0s`},
		{rule{MinID: ago(time.Hour)}, rule{MinID: ago(40 * time.Minute)}, ""},
		{rule{MaxAge: time.Hour}, rule{MinID: ago(0)}, `rule "" cuts the age that it keeps from 1h0m0s to 1s`},
	} {
		cuts := drasticLowerings(t.Context(), rules.NewSet([]rule{c.old}), rules.NewSet([]rule{c.next}), now, 1000)
		if got := strings.Join(cuts, "; "); got != c.want {
			t.Errorf("from %+v to %+v: got %q, want %q", c.old, c.next, got, c.want)
		}
	}
}

func TestDrasticLoweringsFollowKeysToAnotherRule(t *testing.T) {
	type list = []rules.Rule
	capped := func(name, pattern string, maxlen int64, databases ...int) rules.Rule {
		return rules.Rule{Name: name, Match: []string{pattern}, MaxLen: maxlen, Databases: databases}
	}
	observed := func(r rules.Rule) rules.Rule {
		r.Mode = rules.Observe
		return r
	}
	roomy, narrow, all := capped("roomy", "a:*", 100), capped("tight", "a:b:*", 1), capped("tight", "*", 1)
	short := rules.Rule{Name: "short", Match: []string{"a:?"}, Exempt: true}
	exempt := rules.Rule{Name: "exempt", Match: []string{"a:b:*"}, Exempt: true}
	for name, c := range map[string]struct {
		old, next list
		refused   bool
	}{
		"renamed":                       {list{roomy}, list{capped("tight", "a:*", 1)}, true},
		"renamed, behind a short match": {list{short, roomy}, list{short, capped("tight", "a:*", 1)}, true},
		"a narrower rule goes ahead":    {list{roomy}, list{narrow, roomy}, true},
		"a wider rule goes ahead":       {list{roomy}, list{all, roomy}, true},
		"reordered":                     {list{roomy, all}, list{all, roomy}, true},
		"removed":                       {list{roomy, all}, list{all}, true},
		"widened":                       {list{capped("tight", "b:*", 1), roomy}, list{all, roomy}, true},
		"classes and escapes":           {list{capped("roomy", `\[[0-9][^x]?`, 100)}, list{capped("tight", `\[[0-9][^x]?`, 1)}, true},
		"in one database":               {list{roomy}, list{capped("tight", "a:*", 1, 5), roomy}, true},
		"in the other databases":        {list{roomy, all}, list{capped("roomy", "a:*", 100, 0, 1), all}, true},

		"keys that had no rule":    {list{roomy}, list{capped("tight", "b:*", 1), roomy}, false},
		"a database that had none": {list{capped("roomy", "a:*", 100, 0)}, list{capped("tight", "a:*", 1, 1)}, false},
		"a catch-all goes last":    {list{roomy}, list{roomy, all}, false},
		"an exception stays":       {list{narrow, roomy}, list{narrow, roomy}, false},
		"half":                     {list{roomy}, list{capped("tight", "a:b:*", 50), roomy}, false},
		"keys that were exempt":    {list{exempt, roomy}, list{narrow, roomy}, false},
		"keys that were observed":  {list{observed(roomy)}, list{narrow, observed(roomy)}, false},
		"observed first":           {list{roomy}, list{observed(narrow), roomy}, false},
		"and then enforced":        {list{observed(narrow), roomy}, list{narrow, roomy}, false},
	} {
		want := ""
		if c.refused {
			want = `rule "tight" cuts maxlen from 100 to 1 for keys that it takes from rule "roomy"`
		}
		equal(t, name, strings.Join(drasticLowerings(t.Context(), rules.NewSet(c.old), rules.NewSet(c.next), time.Now(), 0), "; "), want)
	}
}

func TestSearchForLoweringsEndsInARefusal(t *testing.T) {
	set := rules.NewSet([]rules.Rule{{Match: []string{"*"}, MaxLen: 1}})
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	contains(t, fmt.Sprint(vetLowering(ctx, set, set, 0)), "too many to check", "force=true")
}

func TestLoweringsAreFoundAmongManyRules(t *testing.T) {
	for _, pattern := range []string{"*:e#", "*:e#:*", "same:*"} {
		set := func(name string, maxlen int64) *rules.Set {
			list := make([]rules.Rule, 5000)
			for i := range list {
				n := fmt.Sprint(i)
				list[i] = rules.Rule{Name: name + n, Match: []string{strings.ReplaceAll(pattern, "#", n)}, Databases: []int{i}, MaxLen: maxlen}
			}
			return rules.NewSet(list)
		}
		contains(t, fmt.Sprint(vetLowering(t.Context(), set("old", 100), set("new", 1), 0)),
			`rule "new0" cuts maxlen from 100 to 1 for keys that it takes from rule "old0"`, "and 4980 more: so drastic")
	}
}
