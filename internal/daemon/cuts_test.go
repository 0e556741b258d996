package daemon

import (
	"strings"
	"testing"
	"time"

	"weir/rules"
)

func TestDrasticCuts(t *testing.T) {
	now := time.UnixMilli(1_800_000_000_000)
	ago := func(d time.Duration) rules.ID { return rules.ID{Ms: uint64(now.Add(-d).UnixMilli())} }
	type rule = rules.Rule
	a, b := []string{"a"}, []string{"b"}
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
		{rule{MaxAge: time.Hour}, rule{MaxAge: time.Minute}, `rule "" cuts the age that it keeps from 1h0m0s to 1m0s`},
		{rule{MinID: ago(time.Hour)}, rule{MinID: ago(40 * time.Minute)}, ""},
		{rule{MaxAge: time.Hour}, rule{MinID: ago(0)}, `rule "" cuts the age that it keeps from 1h0m0s to 1s`},
		{rule{Name: "old", Match: a, MaxLen: 100}, rule{Name: "new", Match: a, MaxLen: 1}, `rule "new" cuts maxlen from 100 to 1`},
		{rule{Name: "old", Match: a, MaxLen: 100}, rule{Name: "new", Match: b, MaxLen: 1}, ""},
	} {
		cuts := drasticCuts(rules.NewSet([]rule{c.old}), rules.NewSet([]rule{c.next}), now)
		if got := strings.Join(cuts, "; "); got != c.want {
			t.Errorf("from %+v to %+v: got %q, want %q", c.old, c.next, got, c.want)
		}
	}
}
