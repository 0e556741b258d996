package admin

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/internal/archive"
	"weir/internal/keyspace"
	"weir/internal/metrics"
	"weir/internal/retention"
	"weir/internal/sweep"
)

func wantSummary(t *testing.T, v verdict, summary string) {
	t.Helper()
	if v.Summary != summary {
		t.Errorf("got %v, want %q", v, summary)
	}
}

func TestVerdictFollowsTheStore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "archive")
	store := &archive.Archive{Store: archive.Dir(dir), Patience: time.Minute}
	opts := healthyOptions(startUpstream(t))
	opts.ArchiveError = func() error { return store.Try(t.Context()) }
	archiving(&opts, "orders")
	s := listen(t, opts)

	if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantVerdicts(t, s, "critical ok ok", "weir cannot write to the archive in "+dir)
	wantSummary(t, s.status(time.Now()).Verdicts.Retention, "The archive fails")
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, `"archive_error":"cannot write to`)

	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	wantVerdicts(t, s, "ok ok ok", "may be waiting to be archived")
}

func TestAStoreThatNoEnforcedRuleUsesIsNoTrouble(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	opts.ArchiveError = func() error { return errors.New("cannot write to the archive") }
	for _, rule := range []string{"", "trial"} {
		archiving(&opts, rule)
		v := listen(t, opts).status(time.Now()).Verdicts.Retention
		if v.Level != fine || strings.Contains(v.Findings[0].Text, "archive") {
			t.Errorf("with archive on rule %q: %v", rule, v)
		}
	}
}

func TestVerdictOnAStreamThatWaitsForTheArchive(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	archiving(&opts, "orders")
	named := sweep.Stream{Ref: keyspace.Ref{Key: "orders:1", Rule: "orders"}, Excess: 1402, Obstacle: retention.Unarchived}
	for text, listed := range map[string][]sweep.Stream{
		"orders has 2 streams over its limit: the archive fails or is behind":         nil,
		"orders:1 has 1,402 entries too many: its oldest entries have yet to be arch": {named},
	} {
		report := cleanSweep()
		report.Rules[1].OverLimit, report.OverLimit = map[retention.Obstacle]int64{retention.Unarchived: 2}, listed
		opts.LastSweep = func() *sweep.Report { return report }
		wantVerdicts(t, listen(t, opts), "warning ok ok", text)
	}
}

func TestVerdictOnEntriesWithNoCopy(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	archiving(&opts, "orders")
	counters := metrics.NewSweep(opts.Metrics)
	counters.ExpectArchiving("orders")
	s := listen(t, opts)
	counters.Archived.WithLabelValues("orders").Add(5)
	wantVerdicts(t, s, "ok ok ok", "")

	counters.Unarchived.WithLabelValues("orders").Add(1402)
	wantVerdicts(t, s, "ok critical ok", "rule orders dropped 1,402 entries")
	wantSummary(t, s.status(time.Now()).Verdicts.Loss, "Entries went with no copy")
	call(t, s, "GET /api/v1/status").want(t, http.StatusOK, `"recently_unarchived_entries":1402`)

	for i := range maxSamples {
		s.history.add(sample{opts.Metrics.Snapshot(), time.Now().Add(time.Duration(i+1) * sampleEvery)})
	}
	wantVerdicts(t, s, "ok ok ok", "")
}
