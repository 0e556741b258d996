package admin

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir/internal/keyspace"
	"weir/internal/loss"
	"weir/internal/metrics"
	"weir/internal/redistest"
	"weir/internal/retention"
	"weir/internal/sweep"
	"weir/internal/upstream"
	"weir/rules"
)

// wantVerdicts checks the levels of retention, loss and Redis, and that some finding has the text.
func wantVerdicts(t *testing.T, s *Server, levels, text string) {
	t.Helper()
	r := call(t, s, "GET /api/v1/status")
	r.want(t, http.StatusOK, "")
	v := decode[struct {
		Verdicts map[string]struct {
			Level    string
			Findings []struct{ Text string }
		}
	}](t, r.body).Verdicts
	if got := v["retention"].Level + " " + v["loss"].Level + " " + v["redis"].Level; got != levels || !strings.Contains(fmt.Sprint(v), text) {
		t.Errorf("got %v, want %s and %q", v, levels, text)
	}
}

func TestVerdicts(t *testing.T) {
	swept := func(edit func(*sweep.Report)) func(*Options) {
		return func(o *Options) {
			report := cleanSweep()
			edit(report)
			o.LastSweep = func() *sweep.Report { return report }
		}
	}
	over := func(rule int, obstacle retention.Obstacle) func(*Options) {
		return swept(func(r *sweep.Report) { r.Rules[rule].OverLimit = map[retention.Obstacle]int64{obstacle: 2} })
	}
	behind := func(rule string, ratio float64) func(*Options) {
		return swept(func(r *sweep.Report) {
			r.NearLoss = []sweep.Backlog{{Ref: keyspace.Ref{Key: "orders:1", Rule: rule}, Group: "billing", Ratio: ratio}}
		})
	}
	crowdedOut := func(rule string) func(*Options) {
		return func(o *Options) {
			metrics.NewSweep(o.Metrics).Publish([]metrics.RuleState{
				{Rule: rule, Backlog: map[string]float64{"audit": 0.1, "billing": 0.95, "shipping": 0.5}},
			})
		}
	}
	found := func(age time.Duration, l metrics.Loss) func(*Options) {
		return func(o *Options) {
			l.Time, l.Stream, l.Group, l.Count = time.Now().Add(-age), "orders:1", "billing", 1402
			o.Metrics.Activity.RecordLoss(l)
		}
	}
	lost := func(age time.Duration) func(*Options) { return found(age, metrics.Loss{Kind: metrics.Unread}) }

	u := startUpstream(t)
	for _, tc := range []struct {
		name         string
		edit         func(*Options)
		levels, text string
	}{
		{"all is well", func(*Options) {}, "ok ok ok", "3 streams under 3 enforced rules"},
		{"no sweeper", func(o *Options) { o.LastSweep = nil }, "unknown unknown ok", "does not sweep"},
		{"no sweep yet", func(o *Options) { o.LastSweep = func() *sweep.Report { return nil } }, "unknown unknown ok", "first sweep"},
		{"incomplete sweep", swept(func(r *sweep.Report) { r.Complete = false }), "unknown unknown ok", "did not reach"},
		{"failed stream", swept(func(r *sweep.Report) { r.Failed = 1 }), "unknown unknown ok", "1 failure"},
		{"routine race", swept(func(r *sweep.Report) { r.Skipped = 1 }), "ok ok ok", ""},
		{"rules newer than the sweep", func(o *Options) { o.RulesSince = time.Now }, "unknown unknown ok", "rules have changed"},
		{"trim failed", over(1, retention.Errored), "critical ok ok", "orders has 2 streams over"},
		{"counter IDs", over(4, retention.IDsNotTime), "critical ok ok", "not times"},
		{"protected excess", over(2, retention.Unacked), "warning ok ok", "jobs has 2 streams over"},
		{"no groups", over(2, retention.NoGroups), "warning ok ok", "until there is a group"},
		{"observed excess", over(3, retention.Observing), "ok ok ok", ""},
		{"enforced since the sweep", over(1, retention.Observing), "warning ok ok", "only observed"},
		{"suspended, and no sweeper", func(o *Options) {
			o.LastSweep, o.Suspended = nil, func() map[string]string { return map[string]string{"events": "grant TIME"} }
		}, "critical unknown ok", "events is suspended: grant TIME"},
		{"no rules", func(o *Options) { o.Rules = func() *rules.Set { return rules.NewSet(nil) } }, "warning ok ok", "No rule trims"},
		{"refused reload", func(o *Options) { o.Metrics.ReloadSuccessful.Set(0) }, "warning ok ok", "reload was refused"},
		{"a little behind", behind("orders", 0.79), "ok ok ok", ""},
		{"far behind", behind("orders", 0.8), "ok warning ok", "billing is behind on orders:1 by 80%"},
		{"wholly behind", behind("orders", 1), "ok critical ok", "by 100%"},
		{"behind a limit that is only observed", behind("trial", 1), "ok ok ok", ""},
		{"behind, and crowded out of the report", crowdedOut("orders"), "ok warning ok", "billing is behind on a stream by 95%"},
		{"crowded out, and only observed", crowdedOut("trial"), "ok ok ok", ""},
		{"loss now", lost(0), "ok critical ok", "billing lost 1,402 entries of orders:1"},
		{"loss that may have ended", func(o *Options) {
			lost(3 * time.Minute)(o)
			lost(45 * time.Second)(o)
		}, "ok critical ok", "first were found 3 minutes ago, and the last 4"},
		{"a proven loss before a larger bound", func(o *Options) {
			lost(9 * time.Minute)(o)
			o.Metrics.Activity.RecordLoss(metrics.Loss{Time: time.Now(), Kind: metrics.Vanished, Group: "audit", Entries: loss.Entries{Count: 9999}})
		}, "ok warning ok", "{warning [{Group billing lost 1,402"},
		{"recent loss", lost(9 * time.Minute), "ok warning ok", "The last went 9 minutes ago"},
		{"caught up since", func(o *Options) {
			lost(0)(o)
			o.Metrics.Activity.RecordRecovery(0, "orders:1", "billing")
		}, "ok warning ok", "has caught up since"},
		{"loss before weir started", found(0, metrics.Loss{Kind: metrics.Unread, Earlier: true}), "ok warning ok", "when weir first looked"},
		{"trimmed while pending", found(0, metrics.Loss{Kind: metrics.Pending}), "ok critical ok", "before acknowledging"},
		{"unaccounted", found(0, metrics.Loss{Kind: metrics.Unaccounted}), "ok unknown ok", "up to 1,402 entries"},
		{"unbounded", found(0, metrics.Loss{Kind: metrics.Unbounded}), "ok unknown ok", "any number"},
		{"vanished", found(0, metrics.Loss{Kind: metrics.Vanished, Why: string(loss.GroupGone)}), "ok warning ok", "to finish, and the group was destroyed"},
		{"pending near the limit", swept(func(r *sweep.Report) {
			r.NearLoss = []sweep.Backlog{{Ref: keyspace.Ref{Key: "orders:1", Rule: "orders"}, Group: "billing", PendingRatio: 0.9}}
		}), "ok warning ok", "has not acknowledged an entry of orders:1 that is 90%"},
		{"unwatched streams", swept(func(r *sweep.Report) { r.Unwatched = 2 }), "ok unknown ok", "does not watch 2 streams"},
		{"full journal", func(o *Options) { o.JournalError = func() error { return syscall.ENOSPC } }, "ok warning ok", "no space left"},
		{"old loss", lost(11 * time.Minute), "ok ok ok", ""},
		{"draining", func(o *Options) { o.Ready = func() bool { return false } }, "ok ok warning", "draining"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			opts := healthyOptions(u)
			tc.edit(&opts)
			wantVerdicts(t, listen(t, opts), tc.levels, tc.text)
		})
	}
}

func TestASweepIsStaleAfterTwoCycles(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	for took, want := range map[time.Duration]string{time.Second: "3 minutes ago; the next is overdue", time.Hour: "none over its limit"} {
		report := cleanSweep()
		report.Finished = report.Started.Add(took)
		opts.LastSweep = func() *sweep.Report { return report }
		v := listen(t, opts).status(report.Finished.Add(3 * time.Minute)).Verdicts
		if !strings.Contains(v.Retention.Findings[0].Text, want) || v.Loss.Level != v.Retention.Level {
			t.Errorf("after a sweep that took %s: %v, want %q", took, v, want)
		}
	}
}

func TestVerdictsFollowRecentTraffic(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	s := listen(t, opts)
	opts.Metrics.XAdds(testRules.Rules()[1]).Add(rules.Skipped, 3, 0)
	opts.Metrics.Untracked.Inc()
	opts.Metrics.XAdds(testRules.Rules()[1]).Failed("WRONGTYPE")
	wantVerdicts(t, s, "warning unknown ok", "applied to 3 XADDs")
	opts.Metrics.XAdds(testRules.Rules()[1]).Failed("OOM")
	wantVerdicts(t, s, "warning unknown critical", "refused 1 XADD at maxmemory")

	for i := range maxSamples {
		s.history.add(sample{opts.Metrics.Snapshot(), time.Now().Add(time.Duration(i+1) * sampleEvery)})
	}
	wantVerdicts(t, s, "ok ok ok", "")
}

func TestVerdictsFollowRedis(t *testing.T) {
	server := redistest.Start(t)
	u := probed(t, upstream.Config{Address: server.Addr})
	s := listen(t, healthyOptions(u))

	if err := server.Client(t).Do(t.Context(), "ACL", "SETUSER", "default", "-time").Err(); err != nil {
		t.Fatal(err)
	}
	redistest.Eventually(t, "the denial", func() bool { return len(u.Nodes()[0].Status().Denied) > 0 })
	wantVerdicts(t, s, "ok ok warning", "TIME")

	server.Kill()
	redistest.Eventually(t, "the outage", func() bool { return !u.Up() })
	wantVerdicts(t, s, "unknown unknown critical", server.Addr+" is down")

	noCluster := probed(t, upstream.Config{Seeds: []string{server.Addr}})
	s = listen(t, healthyOptions(noCluster))
	wantVerdicts(t, s, "unknown unknown critical", server.Addr)
	call(t, s, "GET /api/v1/explain?key=events:1&db=2").want(t, http.StatusOK, "clock is not known")
}
