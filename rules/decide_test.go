package rules

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const testNow = 1_800_000_000_000

var (
	modern = Server{Now: testNow, Known: true, AutoSeq: true, References: true, Idempotency: true}
	old    = Server{Now: testNow, Known: true}
	seven  = Server{Now: testNow, Known: true, AutoSeq: true, ExactMinID: true}
	eight0 = Server{Now: testNow, Known: true, AutoSeq: true, References: true, AckedCrashes: true}
)

func words(command string) [][]byte { return bytes.Split([]byte(command), []byte(" ")) }

// applied returns the arguments as they would be sent.
func applied(d *Decision, args [][]byte) [][]byte {
	if !d.Rewrite {
		return args
	}
	return slices.Concat(args[:2], d.Options, args[d.IDAt:])
}

func TestDecide(t *testing.T) {
	var (
		length    = Rule{MaxLen: 100}
		age       = Rule{MaxAge: time.Hour}
		stricter  = Rule{MaxLen: 100, ProducerTrim: Stricter}
		protected = Rule{MaxLen: 100, ProtectUnacked: true}
		ceiling   = Rule{MaxLen: 100, ProtectUnacked: true, HardMaxLen: 900}
	)
	const unchanged = ""
	tests := []struct {
		rule       Rule
		server     Server
		sent, want string // without "XADD s" and "f v"
		action     Action
		reason     Reason
	}{
		{length, modern, "*", "MAXLEN ~ 100 *", Added, NoReason},
		{length, Server{}, "*", "MAXLEN ~ 100 *", Added, NoReason},
		{length, modern, "nomkstream *", "nomkstream MAXLEN ~ 100 *", Added, NoReason},
		{length, modern, "* MAXLEN 5", "MAXLEN ~ 100 * MAXLEN 5", Added, NoReason},
		{length, modern, "IDMP maxlen * *", "IDMP maxlen * MAXLEN ~ 100 *", Added, NoReason},
		{length, modern, "idmpauto p KEEPREF *", "KEEPREF idmpauto p MAXLEN ~ 100 *", Added, NoReason},
		{length, modern, "5-*", "MAXLEN ~ 100 5-*", Added, NoReason},
		{length, modern, "LIMIT 500 MAXLEN ~ 9000 *", "MAXLEN ~ 100 *", Replaced, NoReason},
		{length, modern, "MAXLEN\x00x ~\x00x 100 *\x00x", "MAXLEN ~ 100 *\x00x", Replaced, NoReason},
		{length, modern, "ACKED MAXLEN ~ 500 *", "ACKED MAXLEN = 100 *", Replaced, NoReason},
		{length, modern, "MINID 7 *", "MAXLEN ~ 100 *", Loosened, NoReason},
		{length, modern, "MAXLEN = 5 *", "MAXLEN ~ 100 *", Loosened, NoReason},
		{length, modern, "MAXLEN 0 *", unchanged, Kept, Emptying},
		{length, modern, "MAXLEN ~ 0 *", unchanged, Kept, Emptying},

		{length, modern, "* f", unchanged, Malformed, BadSyntax},
		{length, modern, "LIMIT 5 *", unchanged, Malformed, BadSyntax},
		{length, modern, "MAXLEN 5 LIMIT 5 *", unchanged, Malformed, BadSyntax},
		{length, modern, "MAXLEN 05 *", unchanged, Malformed, BadSyntax},
		{length, modern, "MAXLEN 1 MINID 1 *", unchanged, Malformed, BadSyntax},
		{length, modern, "FUTURE *", unchanged, Malformed, BadSyntax},
		{length, modern, "NOM\u212aSTREAM *", unchanged, Malformed, BadSyntax},
		{length, modern, "0-0", unchanged, Malformed, BadSyntax},
		{length, modern, "IDMPAUTO p 5-*", unchanged, Malformed, BadSyntax},
		{length, modern, "ACKED DELREF *", unchanged, Malformed, BadSyntax},
		{length, old, "ACKED *", unchanged, Malformed, BadSyntax},
		{length, old, "5-*", unchanged, Malformed, BadSyntax},

		{Rule{MaxLen: 100, Exact: true}, modern, "*", "MAXLEN = 100 *", Added, NoReason},
		{Rule{MaxLen: 100, Limit: new(int64(0))}, modern, "*", "MAXLEN ~ 100 LIMIT 0 *", Added, NoReason},
		{Rule{MaxLen: 100, Limit: new(int64(500))}, modern, "DELREF *", "DELREF MAXLEN = 100 *", Added, NoReason},
		{Rule{MaxLen: 100, Mode: Observe}, modern, "MAXLEN 5 *", unchanged, Loosened, NoReason},
		{Rule{Exempt: true}, modern, "MAXLEN 5 *", unchanged, Exempt, NoReason},

		{stricter, modern, "MAXLEN = 5 *", unchanged, Kept, ProducerStricter},
		{stricter, modern, "MAXLEN ~ 5 LIMIT 1 *", "MAXLEN ~ 5 *", Kept, ProducerStricter},
		{stricter, modern, "MAXLEN = 500 *", "MAXLEN ~ 100 *", Replaced, NoReason},
		{stricter, modern, "MINID 7 *", "MAXLEN ~ 100 *", Loosened, NoReason},
		{Rule{MaxLen: 100, ProducerTrim: Stricter, Exact: true}, modern, "MAXLEN ~ 5 *", "MAXLEN = 5 *", Kept, ProducerStricter},
		{Rule{MinID: ID{Ms: 5}, ProducerTrim: Stricter}, modern, "MINID ~ 9 LIMIT 1 7-0", unchanged, Kept, ProducerStricter},
		{Rule{MaxLen: 100, ProducerTrim: Keep}, modern, "MAXLEN 500 *", unchanged, Kept, ProducerKept},
		{Rule{MaxLen: 100, ProducerTrim: Keep}, modern, "*", "MAXLEN ~ 100 *", Added, NoReason},

		{age, modern, "*", "MINID ~ 1799996400000-0 *", Added, NoReason},
		{age, modern, "1799996400000-0", "MINID ~ 1799996400000-0 1799996400000-0", Added, NoReason},
		{age, modern, "MINID 7 *", "MINID ~ 1799996400000-0 *", Replaced, NoReason},
		{age, modern, "MINID 1799999999999 *", "MINID ~ 1799996400000-0 *", Loosened, NoReason},
		{age, modern, "7-0", unchanged, Skipped, BelowMinID},
		{age, modern, "1799996399999-*", unchanged, Skipped, BelowMinID},
		{age, modern, "1800000000000000-0", unchanged, Skipped, NotATime},
		{Rule{MaxAge: time.Hour, Exact: true}, seven, "*", "MINID = 1799996400000-0 *", Added, NoReason},
		{Rule{MaxAge: time.Hour, Exact: true}, modern, "*", "MINID ~ 1799996400000-0 *", Added, NoReason},
		{Rule{MinID: ID{Ms: 5}, Exact: true}, modern, "7-0", "MINID ~ 5-0 7-0", Added, NoReason},
		{Rule{MinID: ID{Ms: 5}, Exact: true}, Server{}, "7-0", "MINID ~ 5-0 7-0", Added, NoReason},
		{Rule{MinID: ID{Ms: 5}, Exact: true, ProducerTrim: Stricter}, modern, "MINID ~ 6 7-0", unchanged, Kept, ProducerStricter},
		{Rule{MinID: ID{Ms: 5}, ProducerTrim: Stricter}, modern, "MINID = 6 7-0", unchanged, Kept, ProducerStricter},
		{Rule{MaxAge: time.Hour, Exact: true}, old, "*", "MINID ~ 1799996400000-0 *", Added, NoReason},
		{Rule{MinID: ID{Ms: 5}, Exact: true}, old, "7-0", "MINID = 5-0 7-0", Added, NoReason},
		{age, Server{}, "*", unchanged, Skipped, NoClock},
		{Rule{MaxAge: time.Hour, MaxLen: 100}, Server{}, "*", "MAXLEN ~ 100 *", Added, NoReason},
		{Rule{MinID: ID{Ms: 2000}}, Server{}, "*", "MINID ~ 2000-0 *", Added, NoReason},
		{Rule{MinID: ID{2000, 1}}, modern, "2000-*", unchanged, Skipped, BelowMinID},
		{Rule{MinID: ID{Ms: testNow + 1}}, modern, "*", unchanged, Skipped, BelowMinID},
		{Rule{MinID: ID{Ms: testNow - 1}}, Server{}, "*", unchanged, Skipped, NoClock},

		{Rule{MaxLen: 100, References: DelRef}, modern, "ACKED *", "DELREF MAXLEN = 100 *", Added, NoReason},
		{Rule{MaxLen: 100, References: Acked}, old, "*", unchanged, Skipped, NoReferences},
		{Rule{MaxLen: 100, References: Acked}, Server{}, "*", unchanged, Skipped, UnknownCapabilities},
		{Rule{MaxLen: 100, References: KeepRef}, modern, "ACKED *", "KEEPREF MAXLEN ~ 100 *", Added, NoReason},
		{Rule{MaxLen: 100, References: KeepRef}, old, "*", "MAXLEN ~ 100 *", Added, NoReason},
		{Rule{MaxAge: time.Hour, References: Acked}, modern, "*", unchanged, Deferred, UnsafeMinID},
		{Rule{MaxAge: time.Hour, References: DelRef}, modern, "MAXLEN 5 *", "DELREF *", Loosened, UnsafeMinID},
		{Rule{MaxBytes: 1 << 20, References: Acked, ProducerTrim: Stricter}, modern, "MINID ~ 6 *", "ACKED *", Loosened, UnsafeMinID},
		{Rule{MinID: ID{Ms: 5}, References: DelRef, ProducerTrim: Stricter}, modern, "MINID ~ 6 *", unchanged, Kept, ProducerStricter},
		{Rule{MinID: ID{Ms: 5}, ProducerTrim: Stricter}, modern, "ACKED MINID ~ 6 *", "ACKED *", Loosened, UnsafeMinID},
		{Rule{MinID: ID{Ms: 5}, ProducerTrim: Stricter}, modern, "DELREF MINID ~ 6 LIMIT 1 *", "MINID ~ 6-0 *", Kept, ProducerStricter},
		{Rule{ExpireIdle: time.Hour, References: DelRef}, modern, "MINID ~ 6 *", unchanged, Kept, ProducerStricter},
		{age, modern, "ACKED MINID = 7 *", "ACKED *", Loosened, UnsafeMinID},
		{age, modern, "DELREF MINID = 7 *", "MINID ~ 1799996400000-0 *", Replaced, NoReason},
		{Rule{MaxLen: 100, References: Acked}, eight0, "*", unchanged, Skipped, CrashingAcked},
		{length, eight0, "ACKED *", unchanged, Skipped, CrashingAcked},
		{ceiling, eight0, "ACKED *", "MAXLEN ~ 900 *", Added, NoReason},
		{Rule{MaxLen: 100, References: DelRef}, eight0, "*", "DELREF MAXLEN = 100 *", Added, NoReason},

		{Rule{ExpireIdle: time.Hour}, modern, "MAXLEN ~ 10 LIMIT 0 *", unchanged, Kept, NoBound},
		{Rule{ExpireIdle: time.Hour}, Server{}, "MINID 7 *", unchanged, Kept, NoBound},
		{Rule{ExpireIdle: time.Hour}, modern, "*", unchanged, Deferred, NoReason},
		{Rule{ExpireIdle: time.Hour, References: Acked}, modern, "MAXLEN ~ 10 *", "ACKED MAXLEN = 10 *", Kept, ProducerStricter},
		{Rule{ExpireIdle: time.Hour, ProtectUnacked: true}, modern, "MAXLEN 10 *", "*", Loosened, NoReason},

		{Rule{ExpireIdle: time.Hour, Archive: true}, modern, "MAXLEN 10 *", "*", Loosened, NoReason},
		{Rule{MaxAge: time.Hour, Archive: true}, modern, "*", unchanged, Deferred, NoReason},
		{Rule{MaxLen: 100, HardMaxLen: 900, Archive: true}, modern, "MAXLEN 5 *", "MAXLEN ~ 900 *", Loosened, NoReason},
		{protected, modern, "*", unchanged, Deferred, NoReason},
		{protected, modern, "ACKED MAXLEN 5 *", "*", Loosened, NoReason},
		{ceiling, modern, "ACKED *", "MAXLEN ~ 900 *", Added, NoReason},
		{Rule{MaxBytes: 1 << 20}, modern, "*", unchanged, Deferred, NoReason},
	}
	var d Decision
	for _, tt := range tests {
		tt.rule.Match = []string{"s*"}
		args := words("XADD s " + tt.sent + " f v")
		NewSet([]Rule{tt.rule}).Decide(&d, args, len(args), 0, tt.server)
		got, want := string(bytes.Join(applied(&d, args), []byte(" "))), "XADD s "+tt.want+" f v"
		if tt.want == unchanged {
			want = "XADD s " + tt.sent + " f v"
		}
		if got != want || d.Action != tt.action || d.Reason != tt.reason || d.Rewrite != (tt.want != unchanged) {
			t.Errorf("%+v\n%q\n got %q, %s (%s)\nwant %q, %s (%s)", tt.rule, tt.sent, got, d.Action, d.Reason, want, tt.action, tt.reason)
		}
	}
}

func TestDecideByKeyAndDatabase(t *testing.T) {
	set := NewSet([]Rule{
		{Name: "first", Match: []string{"s:1*"}, Databases: []int{1}, Exempt: true},
		{Name: "second", Match: []string{"x", "s*"}, MaxLen: 1},
		{Name: "third", Match: []string{"s:1"}, MaxLen: 1},
	})
	for _, tt := range []struct {
		key    string
		db     int
		action Action
	}{
		{"s:1", 1, Exempt}, {"s:1", 0, Added}, {"s:1", UnknownDB, Skipped}, {"s:2", UnknownDB, Added}, {"S", 0, Unmatched},
	} {
		var d Decision
		if set.Decide(&d, words("XADD "+tt.key+" * f v"), 5, tt.db, modern); d.Action != tt.action {
			t.Errorf("%s in %d: %s, want %s", tt.key, tt.db, d.Action, tt.action)
		}
	}
	if got := set.Matching([]byte("s:1"), 0); !slices.Equal(got, set.Rules()[1:]) {
		t.Errorf("Matching = %v, want the last two rules", got)
	}
}

func TestDecideNeedsOnlyTheHead(t *testing.T) {
	set := NewSet([]Rule{{Match: []string{"*"}, MaxLen: 1}})
	for head, want := range map[string]Action{
		"XADD s MAXLEN ~ 5 *": Replaced, "XADD s MAXLEN ~ 5": Skipped, "XADD s MAXLEN": Skipped, "XADD": Skipped,
	} {
		var d Decision
		if set.Decide(&d, words(head), 8, 0, modern); d.Action != want {
			t.Errorf("%s: %s, want %s", head, d.Action, want)
		}
	}
}

func TestDecideDoesNotAllocate(t *testing.T) {
	set := NewSet([]Rule{{Match: []string{"s*"}, MaxAge: time.Hour, Limit: new(int64(500))}})
	args := words("XADD s NOMKSTREAM MAXLEN ~ 5 * f v")
	var d Decision
	if n := testing.AllocsPerRun(100, func() { set.Decide(&d, args, len(args), 0, modern) }); n != 0 || !d.Rewrite {
		t.Errorf("%v allocations, rewritten %t", n, d.Rewrite)
	}
}

func TestHashCoversEveryField(t *testing.T) {
	seen := make(map[string]int)
	for i, rule := range []Rule{
		{}, {Name: "a"}, {Match: []string{"a"}}, {Databases: []int{0}}, {MaxLen: 1}, {MaxAge: 1}, {MinID: ID{Seq: 1}},
		{MaxBytes: 1}, {ExpireIdle: 1}, {ProtectUnacked: true}, {HardMaxLen: 1}, {Exact: true}, {Limit: new(int64(0))},
		{ProducerTrim: Keep}, {References: KeepRef}, {Mode: Observe}, {Exempt: true}, {Annotate: true}, {Archive: true},
	} {
		hash := NewSet([]Rule{rule}).Hash()
		if j, ok := seen[hash]; ok {
			t.Errorf("rules %d and %d have one hash", j, i)
		}
		seen[hash] = i
	}
}

// FuzzDecide checks that a rewrite is well-formed, touches only the options, never
// puts the new entry below its own MINID or makes a MINID exact, and has nothing left to change.
func FuzzDecide(f *testing.F) {
	for _, seed := range []string{"*", "LIMIT 5 MAXLEN ~ 9 *", "IDMP a b ACKED MINID = 5-1 *", "NOMKSTREAM 1800000000000-*", "+9--01"} {
		f.Add("XADD s "+seed+" f v", uint8(0))
	}
	var sets []*Set
	for _, rule := range []Rule{
		{MaxLen: 100}, {MaxAge: time.Hour, Limit: new(int64(200))}, {MinID: ID{5, 5}, ProducerTrim: Stricter, Exact: true},
		{MaxLen: 3, References: DelRef}, {MaxLen: 3, ProtectUnacked: true}, {MaxAge: time.Hour, References: Acked}, {ExpireIdle: time.Hour},
	} {
		rule.Match = []string{"*"}
		sets = append(sets, NewSet([]Rule{rule}))
	}
	f.Fuzz(func(t *testing.T, command string, pick uint8) {
		set, args := sets[int(pick)%len(sets)], words(command)
		var d, again Decision
		if set.Decide(&d, args, len(args), 0, modern); !d.Rewrite {
			return
		}
		sent := applied(&d, args)
		var before, after xadd
		if before.parse(args, len(args)) != NoReason || after.parse(sent, len(sent)) != NoReason {
			t.Fatalf("%q became %q", args, sent)
		}
		if !slices.EqualFunc(args[before.idAt:], sent[after.idAt:], bytes.Equal) ||
			!slices.EqualFunc(before.idempotent, after.idempotent, bytes.Equal) || !bytes.Equal(before.noMkStream, after.noMkStream) {
			t.Fatalf("%q lost something in %q", args, sent)
		}
		if after.trim.kind == byID && after.mayFallBelow(after.trim.minID, &modern) {
			t.Fatalf("%q can delete its own entry", sent)
		}
		if after.trim.kind == byID && after.trim != before.trim && (after.trim.exact || after.refs.NeedsExact()) {
			t.Fatalf("%q became %q, which can spoil a dump or a replica", args, sent)
		}
		if set.Decide(&again, sent, len(sent), 0, modern); !slices.EqualFunc(applied(&again, sent), sent, bytes.Equal) {
			t.Fatalf("%q changes again to %q", sent, applied(&again, sent))
		}
	})
}

func BenchmarkDecide(b *testing.B) {
	for _, n := range []int{1, 1000} {
		var list []Rule
		for i := range n {
			list = append(list, Rule{Match: []string{fmt.Sprintf("app%d:*", i)}, MaxLen: 100000})
		}
		set, args := NewSet(list), words(fmt.Sprintf("XADD app%d:s * f %s", n-1, strings.Repeat("v", 100)))
		b.Run(fmt.Sprintf("rules=%d", n), func(b *testing.B) {
			var d Decision
			for b.Loop() {
				set.Decide(&d, args, len(args), 0, modern)
			}
		})
	}
}

func TestClauseIsWhatAPlainXAddGets(t *testing.T) {
	const now = 2_000_000_000_000
	safe := Server{Now: now, Known: true, AutoSeq: true, References: true, ExactMinID: true}
	unsafe := safe
	unsafe.ExactMinID = false
	for name, c := range map[string]struct {
		rule   Rule
		server Server
		want   Clause
	}{
		"maxlen before an age":   {Rule{MaxLen: 5, MaxAge: time.Second, Mode: Observe}, safe, Clause{MaxLen: 5}},
		"the ceiling of a hold":  {Rule{MaxLen: 5, ProtectUnacked: true, HardMaxLen: 9, Exact: true}, safe, Clause{MaxLen: 9, Exact: true}},
		"a hold with no ceiling": {Rule{MaxLen: 5, ProtectUnacked: true}, safe, Clause{}},
		"an exact age":           {Rule{MaxAge: time.Second, Exact: true}, safe, Clause{MinID: ID{Ms: now - 1000}, Exact: true}},
		"where that does harm":   {Rule{MaxAge: time.Second, Exact: true}, unsafe, Clause{MinID: ID{Ms: now - 1000}}},
		"left to the sweeper":    {Rule{MaxAge: time.Second, References: Acked}, unsafe, Clause{}},
		"no clock":               {Rule{MaxAge: time.Second}, Server{}, Clause{}},
	} {
		if got := c.rule.Clause(c.server); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
