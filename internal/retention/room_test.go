package retention

import (
	"fmt"
	"math"
	"testing"
	"time"

	"weir/rules"
)

var (
	never  = math.Inf(1)
	start  = time.Unix(1, 0)
	capped = Carried{MaxLen: 1000}
)

// trendOf returns the trend of a stream that was in these states, a second apart.
func trendOf(states ...Stream) (t Trend) {
	for i, s := range states {
		at := start.Add(time.Duration(i) * time.Second)
		t.Found(&s, capped, at)
		t.Left(&s, at)
	}
	return t
}

func TestRoom(t *testing.T) {
	full := Stream{Length: 1000, Bytes: 100_000, First: ago(time.Minute), Last: ago(0)}
	withGroups := func(lags ...int64) Stream {
		s := full
		for _, lag := range lags {
			s.Groups = append(s.Groups, Group{Delivered: ago(time.Second), Lag: lag})
		}
		return s
	}
	growing, trimmed := Trend{writes: 50, growth: 50}, Trend{writes: 50}
	for name, c := range map[string]struct {
		rule   rules.Rule
		stream Stream
		trend  Trend
		want   Room
	}{
		"XADD holds maxlen":              {rules.Rule{MaxLen: 1000}, full, trimmed, Boundless},
		"a script passes it":             {rules.Rule{MaxLen: 1000}, full, growing, Room{never, never, 2}},
		"a hold keeps it off XADD":       {rules.Rule{MaxLen: 1000, ProtectUnacked: true}, withGroups(900), Trend{}, Room{100, never, never}},
		"less than a node frees nothing": {rules.Rule{MaxLen: 10, ProtectUnacked: true}, full, growing, Room{Spare, never, 2}},
		"large entries fill one each":    {rules.Rule{MaxLen: 10, ProtectUnacked: true}, Stream{Length: 10, Nodes: 10}, growing, Room{1, never, 0.02}},
		"an exact rule":                  {rules.Rule{MaxLen: 10, ProtectUnacked: true, Exact: true}, full, growing, Room{1, never, 0.02}},
		"far below":                      {rules.Rule{MaxLen: 1_000_000, ProtectUnacked: true}, full, growing, Room{1_001_500, never, 20_030}},
		"max_bytes":                      {rules.Rule{MaxBytes: 100_000}, full, growing, Room{100, 10_000, 2}},
		"the group that lags most":       {rules.Rule{MaxLen: 1000}, withGroups(0, 500), trimmed, Room{250, never, 5}},
		"one that is overtaken":          {rules.Rule{MaxLen: 1000}, withGroups(0, 1000), trimmed, Room{500, never, 10}},
		"others trim it":                 {rules.Rule{}, withGroups(0), Trend{writes: 50, trimmedTo: 400}, Room{200, never, 4}},
		"a lag from the IDs":             {rules.Rule{MaxLen: 1000}, withGroups(Unknown), Trend{}, Room{492, never, never}},
		"a group under a ceiling":        {rules.Rule{ProtectUnacked: true, HardMaxLen: 1000}, withGroups(800), trimmed, Room{100, never, 2}},
		"max_age":                        {rules.Rule{MaxAge: 100 * time.Second}, full, growing, Room{never, never, 50}},
		"max_age, and no writer":         {rules.Rule{MaxAge: 100 * time.Second}, full, Trend{}, Boundless},
	} {
		equal(t, name, RoomOf(&c.rule, &c.stream, c.trend, rules.Server{Now: now}), c.want)
	}
	equal(t, "unseen", RoomIfFull(&rules.Rule{MaxLen: 5, MaxBytes: 1 << 30, MaxAge: time.Minute}), Room{Spare, 256 << 10, 6})
	equal(t, "unseen, and exact", RoomIfFull(&rules.Rule{MaxLen: 50, Exact: true}), Room{5, never, never})
	equal(t, "unseen, with no bound", RoomIfFull(&rules.Rule{ExpireIdle: time.Hour}), Boundless)
	equal(t, "used", Room{100, 1000, 10}.Used(50, 2000, time.Second), 2)
}

func TestTrend(t *testing.T) {
	state := func(length, added int64, first, last uint64) Stream {
		return Stream{Length: length, Added: added, First: rules.ID{Ms: first}, Last: rules.ID{Ms: last}}
	}
	for name, c := range map[string]struct {
		next           Stream
		writes, growth float64
	}{
		"standing still":          {state(100, 100, 1, 100), 0, 0},
		"growing":                 {state(150, 150, 1, 150), 50, 50},
		"trimmed by XADD":         {state(100, 150, 51, 150), 50, 0},
		"no counter":              {state(100, Unknown, 51, 150), 51, 0},
		"no counter, all are new": {state(100, Unknown, 500, 600), 500, 0},
		"recreated":               {state(1, 1, 1, 1), 0, 0},
	} {
		got := trendOf(state(100, 100, 1, 100), c.next)
		equal(t, name, []float64{got.writes, got.growth}, []float64{c.writes, c.growth})
	}

	for length, growth := range map[int64]float64{1099: 0, 1100: 100} {
		got := trendOf(state(1000, 1000, 1, 1000), state(length, 2000, 900, 2000))
		equal(t, fmt.Sprint("growth from maxlen to ", length), got.growth, growth)
	}
	equal(t, "growth from maxlen, with nothing trimmed", trendOf(state(1000, 1000, 1, 1000), state(1020, 1020, 1, 1020)).growth, 20)

	// 900 entries fill the stream in a second, and 1,000 more pass through it in a half-life.
	for name, c := range map[string]struct {
		sentFilling, sentFull int64
		growth                float64
	}{
		"one proxy":                    {900, 1000, 0},
		"three proxies":                {300, 333, 450},
		"the proxy, and then a script": {900, 1, 450},
		"no proxy":                     {0, 0, 450},
		"a script, and then the proxy": {0, 1000, 450},
	} {
		var trend Trend
		low, filled, full := state(100, 100, 1, 100), state(1000, 1000, 1, 1000), state(1000, 2000, 1001, 2000)
		trend.Left(&low, start)
		trend.Found(&filled, Carried{MaxLen: 1000, Sent: c.sentFilling}, start.Add(time.Second))
		trend.Left(&filled, start.Add(time.Second))
		trend.Found(&full, Carried{MaxLen: 1000, Sent: c.sentFull}, start.Add(time.Second+halfLife))
		equal(t, "growth once it is full, written through "+name, trend.growth, c.growth)
	}

	var shared Trend
	before, after := state(1000, 1000, 1, 1000), state(1000, 4000, 3001, 4000)
	shared.Left(&before, start)
	shared.Found(&after, Carried{MaxLen: 1000, Sent: 1000}, start.Add(time.Second))
	equal(t, "growth of a full stream that three proxies write", shared.growth, 0)

	grown := state(200, 200, 1, 200)
	paused := trendOf(state(100, 100, 1, 100), grown)
	equal(t, "an older look", paused.Found(&Stream{Length: 1000}, capped, start), false)
	equal(t, "written in a pause", paused.Found(&grown, capped, start.Add(time.Second+halfLife)), false)
	equal(t, "the rate after it", paused.growth, 50)
}

func TestSeemsBusy(t *testing.T) {
	for last, want := range map[rules.ID][2]bool{
		ago(time.Second): {true, true}, ago(time.Minute): {false, false}, ago(-time.Hour): {false, false}, {Ms: 7}: {false, true},
	} {
		s := Stream{Last: last}
		equal(t, last.String(), [2]bool{s.SeemsBusy(false, now), s.SeemsBusy(true, now)}, want)
	}
}
