package sweep

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/internal/retention"
	"weir/internal/traffic"
	"weir/rules"
)

func names(keys []traffic.Key) (list []string) {
	for _, key := range keys {
		list = append(list, key.Name)
	}
	return list
}

func writes(entries map[string]int64) map[traffic.Key]*traffic.Writes {
	all := make(map[traffic.Key]*traffic.Writes)
	for name, n := range entries {
		all[traffic.Key{Name: name}] = &traffic.Writes{Entries: n}
	}
	return all
}

func TestTheMostUrgentStreamComesFirst(t *testing.T) {
	s, now := newSchedule(), time.Now()
	set := setOf(rules.Rule{Match: []string{"exempt"}, Exempt: true}, rules.Rule{MaxLen: 1000})
	s.note(writes(map[string]int64{"slow": 99, "busy": 100, "busier": 500, "exempt": 500}), set, now)
	equal(t, "due", names(s.due(now)), []string{"busier", "busy"})

	key := traffic.Key{Name: "busier"}
	r, _, _ := s.tryBegin(key, now)
	s.note(writes(map[string]int64{"slow": 2, "busier": 500}), set, now)
	equal(t, "due during a visit", names(s.due(now)), []string{"slow", "busy"})
	s.end(key, r, &nextVisit{room: retention.RoomIfFull(r.rule)})
	equal(t, "due in its pause", names(s.due(now)), []string{"slow", "busy"})
	equal(t, "due after it", names(s.due(now.Add(shortestPause))), []string{"busier", "slow", "busy"})
}

func TestAHoldInTheWaySlowsTheVisits(t *testing.T) {
	s, key := newSchedule(), traffic.Key{Name: "s"}
	var pauses []time.Duration
	for _, futile := range []bool{false, true, true, true, true, true, false} {
		r := s.begin(key)
		r.visited = time.Now().Add(time.Hour) // so that the test's own speed plays no part
		s.end(key, r, &nextVisit{written: true, futile: futile})
		pauses = append(pauses, r.pause/time.Millisecond)
	}
	equal(t, "milliseconds", pauses, []time.Duration{200, 400, 800, 1600, 2000, 2000, 200})

	for next, want := range map[nextVisit]time.Duration{{held: true}: longestPause, {denied: true}: longestPause, {futile: true}: shortestPause} {
		s := newSchedule()
		r := s.begin(key)
		r.visited = time.Now().Add(-time.Minute)
		s.end(key, r, &next)
		equal(t, fmt.Sprintf("the pause after a long visit, %+v", next), r.pause, want)
	}
}

func TestAFailedVisitIsTriedAgainLessAndLessOften(t *testing.T) {
	s, key := newSchedule(), traffic.Key{Name: "s"}
	for _, ms := range []int{200, 400, 800, 1600, 2000} {
		r := s.begin(key)
		s.end(key, r, &nextVisit{written: true, failed: true, room: retention.Boundless})
		at := r.visited.Add(time.Duration(ms) * time.Millisecond)
		equal(t, fmt.Sprint("due just before and at ", ms, " ms"), []int{len(s.due(at.Add(-1))), len(s.due(at))}, []int{0, 1})
	}
}

func TestLooksForARateSlowDownButHoldUpNoVisit(t *testing.T) {
	s, key, rule := newSchedule(), traffic.Key{Name: "s"}, rules.Rule{MaxLen: 1000}
	var r *record
	for _, ms := range []int{200, 400, 800, 1600, 2000, 2000} {
		r = s.begin(key)
		s.end(key, r, &nextVisit{written: true, unrated: true, room: retention.RoomIfFull(&rule)})
		at := r.visited.Add(time.Duration(ms) * time.Millisecond)
		equal(t, fmt.Sprint("due just before and at ", ms, " ms"), []int{len(s.due(at.Add(-1))), len(s.due(at))}, []int{0, 1})
	}
	s.note(writes(map[string]int64{"s": 500}), setOf(rule), r.visited)
	equal(t, "due after XADDs", names(s.due(r.visited.Add(shortestPause))), []string{"s"})
}

func TestTheFirstGroupWaitsForOthersUnderProtectUnacked(t *testing.T) {
	s, now := newSchedule(), time.Now()
	set := setOf(rules.Rule{Match: []string{"protected"}, MaxLen: 1, ProtectUnacked: true}, rules.Rule{MaxLen: 1})
	s.note(map[traffic.Key]*traffic.Writes{{Name: "protected"}: {NewGroup: true}, {Name: "plain"}: {NewGroup: true}}, set, now)
	equal(t, "due at once", names(s.due(now)), []string{"plain"})
	equal(t, "due in the end", len(s.due(now.Add(groupGrace))), 2)
}

func TestRecordsAreBounded(t *testing.T) {
	s, now, set := newSchedule(), time.Now(), setOf(rules.Rule{MaxLen: 1000})
	busy := traffic.Key{Name: "busy"}
	s.end(busy, s.begin(busy), &nextVisit{written: true, room: retention.Room{Entries: 100, Bytes: 1, Seconds: 1}})
	long := traffic.Key{Name: strings.Repeat("k", traffic.MaxKeyLen+1)}
	s.end(long, s.begin(long), &nextVisit{written: true})
	equal(t, "records beside a long key", len(s.records), 1)

	for round := range 10 {
		slow := make(map[string]int64)
		for i := range maxRecords / 3 {
			slow[fmt.Sprint(round, ":", i)] = 1
		}
		s.note(writes(slow), set, now)
		within(t, "records", int64(len(s.records)), 1, maxRecords)
	}
	equal(t, "due", names(s.due(now.Add(time.Minute))), []string{"busy"})

	s.endSweep()
	s.note(writes(map[string]int64{"busy": 1}), set, now)
	s.endSweep()
	equal(t, "records after a sweep's time with one stream written", len(s.records), 1)
}
