package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
)

func TestGroupLabelsAreCapped(t *testing.T) {
	m := New()
	for _, tt := range []struct {
		group    string
		standing Standing
		want     string
	}{
		{"typo", UnknownGroup, Other},
		{"g", QuietGroup, "g"},
		{"g", UnknownGroup, "g"},
		{"a\xffb", QuietGroup, "a\ufffdb"},
		{"\x1b[2J\x00", QuietGroup, "\ufffd[2J\ufffd"},
		{strings.Repeat("g", maxLabelLen+1), QuietGroup, Other},
	} {
		if got := m.GroupLabel("r", tt.group, tt.standing); got != tt.want {
			t.Errorf("GroupLabel(%q, %d) = %q, want %q", tt.group, tt.standing, got, tt.want)
		}
	}
	for i := range 2 * maxGroups {
		m.GroupLabel("r", fmt.Sprint("abandoned ", i), QuietGroup)
	}
	for i := range 2 * maxGroups {
		m.AutoClaimed("r", fmt.Sprint(i), 1, 0, false)
	}
	// Quiet groups have taken their share of the places, and Other needs none.
	if got, want := testutil.CollectAndCount(m.claimed), maxGroups+1; got != want {
		t.Errorf("%d series, want %d", got, want)
	}
}

func TestCommands(t *testing.T) {
	c := newCommands()
	get := c.Admit("get")
	get.Observe(3, 200*time.Microsecond)
	get.Observe(1, time.Minute)
	get.Count(2)
	if c.Lookup([]byte("get")) != get || c.Lookup([]byte("set")) != nil || c.Admit("\xff") != c.Other() {
		t.Error("only get should have counters of its own")
	}
	text, err := testutil.CollectAndFormat(c, expfmt.TypeTextPlain, "weir_commands_total", "weir_command_duration_seconds")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		`weir_commands_total{command="get"} 6`,
		`_bucket{command="get",le="0.0001"} 0`,
		`_bucket{command="get",le="0.00025"} 3`,
		`_bucket{command="get",le="+Inf"} 4`,
		`_sum{command="get"} 60.0006`,
	} {
		if !strings.Contains(string(text), line+"\n") {
			t.Errorf("no %s in\n%s", line, text)
		}
	}
	for i := range 2 * maxCommands {
		c.Admit(fmt.Sprint(i))
	}
	if got := testutil.CollectAndCount(c, "weir_commands_total"); got != maxCommands+1 {
		t.Errorf("%d series, want %d", got, maxCommands+1)
	}
}

func TestRankingFindsTheBusiestAndForgets(t *testing.T) {
	var r ranking[int]
	now := time.Now()
	for i := 1; i <= 10_000; i++ {
		if r.add(i, 1, now); i > 5000 && i%10 == 0 {
			r.add(-1, 1, now)
		}
	}
	if got := r.sorted(now); len(got) != maxTracked || got[0].Item != -1 || got[0].Count != 500 {
		t.Errorf("%d places, led by %+v", len(got), got[0])
	}
	if got := r.sorted(now.Add(2 * halfLife)); len(got) != 1 || got[0].Count != 125 {
		t.Errorf("after two half-lives: %+v", got)
	}
}
