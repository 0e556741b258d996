package sweep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/internal/traffic"
)

// assessGroups says how near the stream's groups are to losing what they have yet to read, and to acknowledge.
func (v *visit) assessGroups(ctx context.Context) ([]Backlog, error) {
	s, ref := v.stream, v.stream.Ref()
	if len(s.Groups) == 0 {
		return nil, nil
	}
	c := &keyspace.Counter{Stream: s, Pages: 1}
	unread, err := c.Backlogs(ctx, v.able.SkipsGaps)
	if err != nil {
		return nil, err
	}
	unacknowledged, err := c.PendingBacklogs(ctx, v.looked)
	if err != nil {
		return nil, err
	}
	state, err := c.WithoutRecords(ctx)
	if err != nil {
		return nil, err
	}
	backlogs := make([]Backlog, len(s.Groups))
	for i, g := range s.Groups {
		backlogs[i] = Backlog{
			Ref: ref, Group: keyspace.Name(g.Name), Unread: unread[i].Entries, Pending: g.Pending,
			Ratio: retention.Risk(s.Rule, state, unread[i], v.now), PendingRatio: retention.Risk(s.Rule, state, unacknowledged[i], v.now),
		}
	}
	return backlogs, nil
}

// freshBacklogs are what prompt visits have found since the last sweep began, for up to [maxRecords] streams.
type freshBacklogs struct {
	mu      sync.Mutex
	streams map[traffic.Key]assessment
}

type assessment struct {
	at       time.Time
	backlogs []Backlog // the worst few
}

// note takes in a visit's backlogs. Those of a sweep's visit, which its report will have, only replace older ones.
func (f *freshBacklogs) note(key traffic.Key, backlogs []Backlog, prompt bool) {
	var r Report
	for _, b := range backlogs {
		r.addBacklog(b)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.streams[key]; known || prompt && len(f.streams) < maxRecords {
		f.streams[key] = assessment{time.Now(), r.NearLoss}
	}
}

// endSweep forgets what the sweep's report makes needless.
func (f *freshBacklogs) endSweep(began time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.streams, func(_ traffic.Key, a assessment) bool { return a.at.Before(began) })
}

// Backlogs returns the report's NearLoss as later visits have found it. A group of the
// report that has since been found to be clear is at the end, with ratios of zero.
func (w *Sweeper) Backlogs(report *Report) []Backlog {
	w.fresh.mu.Lock()
	defer w.fresh.mu.Unlock()
	var now Report
	var outdated []Backlog
	for _, b := range report.NearLoss {
		if _, newer := w.fresh.streams[traffic.Key{DB: b.DB, Name: string(b.Key)}]; newer {
			outdated = append(outdated, Backlog{Ref: b.Ref, Group: b.Group})
		} else {
			now.addBacklog(b)
		}
	}
	for _, a := range w.fresh.streams {
		for _, b := range a.backlogs {
			now.addBacklog(b)
		}
	}
	slices.SortFunc(now.NearLoss, func(a, b Backlog) int { // so that the page does not shuffle equals
		return cmp.Or(cmp.Compare(b.Worst(), a.Worst()), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Group, b.Group))
	})
	return append(now.NearLoss, outdated...)
}
