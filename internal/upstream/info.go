package upstream

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"
)

// infoRetry is the pause after INFO has been denied, which a weir that only serves need not
// be allowed. Redis folds denials that are under a minute apart into one line of its ACL LOG.
const infoRetry = 45 * time.Second

// askInfo reads the default sections, since Redis 6.2 takes no list of them.
// A refusal is no [Denial]: no rule depends on the answer.
func (p *prober) askInfo(ctx context.Context, f *facts) error {
	if time.Since(p.infoDenied) < infoRetry {
		f.status.InfoDenied = true
		return nil
	}
	text, err := p.client.Info(ctx).Result()
	switch reply, refused := refusal(err); {
	case err == nil:
		f.takeInfo(text)
	case !refused:
		return err
	case strings.HasPrefix(reply, "NOPERM"):
		p.infoDenied, f.status.InfoDenied = time.Now(), true
	}
	return nil
}

// takeInfo expects no field: managed services leave many out.
func (f *facts) takeInfo(text string) {
	info := make(map[string]string)
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	number := func(name string) (int64, bool) {
		n, err := strconv.ParseInt(info[name], 10, 64)
		return max(0, n), err == nil && n >= 0
	}

	s := &f.status
	f.runID = info["run_id"]
	s.Promoted = info["second_repl_offset"] != "-1"
	if seconds, ok := number("uptime_in_seconds"); ok {
		s.Started = time.Now().Add(-time.Duration(seconds+1) * time.Second)
	}
	s.Loading, s.LoadingKnown = info["loading"] == "1", info["loading"] != ""
	s.Memory.Policy = EvictionPolicy(info["maxmemory_policy"])
	used, hasUsed := number("used_memory")
	limit, hasLimit := number("maxmemory")
	if buffers, _ := number("mem_not_counted_for_evict"); hasUsed && hasLimit {
		s.Memory.Known, s.Memory.Used, s.Memory.Max = true, max(0, used-buffers), limit
		dataset, _ := number("used_memory_dataset")
		s.Memory.Dataset = min(dataset, s.Memory.Used)
	}
}

// A tenure is a time in which one process has served its data in one role.
type tenure struct {
	since time.Time // zero if none is under way
	runID string
	role  Role
}

// follow takes in a probe's facts, and returns when the tenure began. What
// a probe could not learn, as while a script keeps Redis busy, ends none.
func (t *tenure) follow(f *facts) time.Time {
	if f.status.Loading || f.down && t.runID == "" || // with no run ID, any outage may have been a restart
		differs(t.runID, f.runID) || differs(t.role, f.status.Role) {
		*t = tenure{}
	}
	t.runID, t.role = cmp.Or(f.runID, t.runID), cmp.Or(f.status.Role, t.role)
	if t.since.IsZero() && !f.down && !f.status.Loading {
		t.since = time.Now()
	}
	return t.since
}

// differs reports whether two values are both known, and not the same.
func differs[T comparable](a, b T) bool {
	var unknown T
	return a != unknown && b != unknown && a != b
}
