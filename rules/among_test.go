package rules

import (
	"bytes"
	"testing"
	"time"
)

func TestDecideAmong(t *testing.T) {
	in := func(db int, r Rule) Rule {
		r.Match, r.Databases = []string{"s"}, []int{db}
		return r
	}
	set := NewSet([]Rule{
		in(1, Rule{MaxLen: 100}),
		in(2, Rule{MaxLen: 10, ProtectUnacked: true, HardMaxLen: 900}),
		in(3, Rule{MaxLen: 10, ProtectUnacked: true}),
		in(4, Rule{MaxAge: time.Hour}),
		in(5, Rule{MaxLen: 2, References: Acked}),
		in(6, Rule{MaxLen: 100, Mode: Observe}),
		in(7, Rule{MaxLen: 100, ProducerTrim: Stricter}),
		in(8, Rule{Exempt: true}),
		{Match: []string{"t"}, MaxLen: 50},
	})
	const unchanged = "unchanged"
	for _, tt := range []struct {
		dbs     []int
		head    string
		action  Action
		options string
	}{
		{[]int{0, 9}, "s MAXLEN 5", Unmatched, unchanged},
		{[]int{1}, "s", Added, "MAXLEN ~ 100"},
		{[]int{0, 1, UnknownDB}, "t MAXLEN 5", Loosened, "MAXLEN ~ 50"},
		{[]int{0, 1}, "s MAXLEN x", Malformed, unchanged},
		{[]int{0, 1}, "s", Skipped, unchanged},
		{[]int{0, 5}, "s", Skipped, unchanged},
		{[]int{0, 1}, "s MAXLEN 500", Skipped, unchanged},
		{[]int{0, 3}, "s MAXLEN 0", Skipped, unchanged},
		{[]int{0, 6, 7, 8}, "s MAXLEN 5", Skipped, unchanged},
		{[]int{0, 1}, "s MAXLEN 5", Skipped, "MAXLEN ~ 100"},
		{[]int{2, 1, 0}, "s NOMKSTREAM MAXLEN ~ 5 LIMIT 7", Skipped, "NOMKSTREAM MAXLEN ~ 900"},
		{[]int{3, 1}, "s MAXLEN 5", Skipped, ""},
		{[]int{1, 4}, "s MAXLEN 5", Skipped, ""},
		{[]int{0, 1}, "s MINID 5", Skipped, ""},
		{[]int{0, 5}, "s MAXLEN 5", Skipped, ""},
		{[]int{0, 1}, "s DELREF IDMPAUTO p MAXLEN 5", Skipped, "DELREF IDMPAUTO p"},
		{[]int{0, UnknownDB}, "s MAXLEN 5", Skipped, ""},
	} {
		var d Decision
		args := words("XADD " + tt.head + " * f v")
		set.DecideAmong(&d, args, len(args), tt.dbs, modern)
		options := unchanged
		if d.Rewrite {
			options = string(bytes.Join(d.Options, []byte(" ")))
		}
		if d.Action != tt.action || options != tt.options {
			t.Errorf("%s in %v: %s with %q, want %s with %q", tt.head, tt.dbs, d.Action, options, tt.action, tt.options)
		}
		if d.Action == Skipped && (d.Rule == nil || d.Reason != UncertainDB || !set.DependsOnDB(args[1], tt.dbs)) {
			t.Errorf("%s in %v is skipped under rule %v because %q", tt.head, tt.dbs, d.Rule, d.Reason)
		}
	}
}
