package upstream

import (
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
)

// load has a server answer LOADING until finish is called.
func load(t *testing.T, s *redistest.Server) (finish func()) {
	t.Helper()
	do(t, s, "EVAL", `for i = 1, 5000 do redis.call('SET', i, redis.sha1hex(i)) end return 0`, 0)
	do(t, s, "CONFIG", "SET", "key-load-delay", 5000, "loading-process-events-interval-bytes", 1024)
	client, reloaded := s.Client(t), make(chan error, 1)
	go func() { reloaded <- client.Do(t.Context(), "DEBUG", "RELOAD").Err() }()
	redistest.Eventually(t, "Redis to begin loading", func() bool {
		return strings.Contains(client.Info(t.Context(), "persistence").Val(), "\nloading:1")
	})
	return func() {
		do(t, s, "CONFIG", "SET", "key-load-delay", 0)
		must(t, <-reloaded)
	}
}

func TestLoadingIsNotUsable(t *testing.T) {
	t.Parallel()
	if !redistest.Start(t).Has(t, "spublish") {
		t.Skip("while it loads, Redis 6.2 answers only once for every 2 MB")
	}
	s := redistest.Start(t, "--enable-debug-command", "yes")
	u := run(t, Config{Address: s.Addr})
	before := u.node().Status().Since

	finish := load(t, s)
	if status := reprobe(t, u.node()); !status.Up || !status.Loading || u.Usable() {
		t.Errorf("Status = %+v, Usable = %t; want up, loading and not usable", status, u.Usable())
	}
	u.wantLogged(t, "Redis is up", 1)
	finish()
	if status := reprobe(t, u.node()); !u.Usable() || !status.Since.After(before) {
		t.Errorf("Status = %+v, want it usable since after %s", status, before)
	}
	u.wantLogged(t, "Redis is loading", 1)
	u.wantLogged(t, "Redis is up", 2)
}

func TestSinceMovesWithARestartOrAPromotion(t *testing.T) {
	t.Parallel()
	s, other := redistest.Start(t), redistest.Start(t)
	n := run(t, Config{Address: s.Addr}).node()
	last := n.Status()
	want := func(what string, moved, promoted bool) {
		t.Helper()
		status := reprobe(t, n)
		if status.Since.IsZero() || status.Since.After(last.Since) != moved || status.Promoted != promoted {
			t.Errorf("after %s: %+v; before: %+v", what, status, last)
		}
		last = status
	}
	do(t, s, "CLIENT", "KILL", "TYPE", "normal")
	want("a lost connection", false, false)
	must(t, s.Restart())
	want("a restart", true, false)
	do(t, s, "REPLICAOF", "127.0.0.1", other.Port)
	last = reprobe(t, n)
	do(t, s, "REPLICAOF", "NO", "ONE")
	want("a promotion", true, true)
}

func TestAnOutageEndsATenureOnlyWithoutARunID(t *testing.T) {
	for runID, ends := range map[string]bool{"": true, "a": false} {
		ten := tenure{since: time.Unix(1, 0), runID: runID}
		ten.follow(&facts{down: true})
		if since := ten.follow(&facts{runID: runID}); since.After(time.Unix(1, 0)) != ends {
			t.Errorf("run ID %q: since %s", runID, since)
		}
	}
}

func TestMemoryOfARealServer(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--maxmemory-policy", "allkeys-lru")
	u := run(t, Config{Address: s.Addr})
	if _, limited := u.MemoryRatio(); limited || u.node().Status().Memory.Eviction() != EvictsNothing {
		t.Errorf("with no maxmemory: %+v", u.node().Status().Memory)
	}
	do(t, s, "CONFIG", "SET", "maxmemory", "100mb")
	reprobe(t, u.node())
	memory := reprobe(t, u.node()).Memory
	if ratio, _ := u.MemoryRatio(); ratio <= 0 || memory.NearlyFull() || memory.Max != 100<<20 || memory.Eviction() != EvictsAny {
		t.Errorf("ratio %g of %+v", ratio, memory)
	}
	u.wantLogged(t, "Redis can evict streams", 1)
}

func TestInfoMayLackAnything(t *testing.T) {
	for info, want := range map[string]struct {
		eviction Eviction
		ratio    float64
	}{
		"":                              {EvictionUnknown, 0},
		"used_memory:1 maxmemory:0":     {EvictsNothing, 0},
		"used_memory:x maxmemory:-5":    {EvictionUnknown, 0},
		"maxmemory_policy:noeviction":   {EvictsNothing, 0},
		"maxmemory_policy:volatile-ttl": {EvictsWithTTL, 0},
		"maxmemory_policy:allkeys-lfu":  {EvictsAny, 0},
		"used_memory:95 mem_not_counted_for_evict:5 maxmemory:100 maxmemory_policy:new": {EvictionUnknown, 0.9},
	} {
		var f facts
		f.takeInfo(strings.ReplaceAll(info, " ", "\r\n"))
		s := f.status
		if ratio, _ := s.Memory.Ratio(); s.Memory.Eviction() != want.eviction || ratio != want.ratio || !s.Promoted || s.LoadingKnown {
			t.Errorf("%q: %+v, want %+v", info, s, want)
		}
	}
}

func TestDeniedInfoIsNoWarningAndIsSeldomAsked(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t)
	do(t, s, "ACL", "SETUSER", "weir", "on", ">hunter2", "+time", "+command")
	u := run(t, Config{Address: s.Addr, Username: "weir", Password: "hunter2"})
	reprobe(t, u.node())
	if status := reprobe(t, u.node()); !status.InfoDenied || status.Denied != nil || !status.Promoted || !u.Usable() {
		t.Errorf("Status = %+v, want only INFO unknown", status)
	}
	u.wantLogged(t, "level=WARN", 0)
	u.wantLogged(t, "may not run INFO", 1)
	if log, err := s.Client(t).ACLLog(t.Context(), 10).Result(); err != nil || len(log) != 1 || log[0].Count != 1 {
		t.Errorf("ACL LOG = %v, %v; want one denial", log, err)
	}
}
