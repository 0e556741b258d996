//go:build monitoring

package deploytest

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"
)

// TestTilesAreNotGreenOnAGuess gives a calm weir one doubt at a time, and reads the tiles after 20 minutes.
func TestTilesAreNotGreenOnAGuess(t *testing.T) {
	t.Parallel()
	type object = map[string]any
	const lastSweep = `weir_sweep_last_success_timestamp_seconds{job="j"}`
	calm := map[string]string{
		lastSweep:                           "0+60x20",
		`weir_upstream_up{job="j"}`:         "1x20",
		`weir_group_backlog_ratio{job="j"}`: "0x20",
		`weir_group_pending_ratio{job="j"}`: "0x20",
		`weir_unwatched_streams{job="j"}`:   "0x20",
	}
	tiles := []string{"Groups losing messages", "Groups in doubt", "Worst backlog", "Worst pending entry", "Streams over limit"}
	_, queries := readDashboard(t)

	var tests []object
	for _, tc := range []struct {
		series, values string
		unknown        []string // the others show 0
	}{
		{lastSweep, "0+60x20", nil},
		{lastSweep, "0+60x9 540x10", tiles},
		{`weir_unwatched_streams{job="j"}`, "2x20", tiles[:4]},
		{`weir_unbounded_findings_total{job="j"}`, "0x15 1x4", tiles[:2]},
		{`weir_unbounded_findings_total{job="j"}`, "_x16 1x4", tiles[:2]},
		{`weir_unbounded_findings_total{job="j"}`, "0x4 1x15", nil},
		{`weir_untracked_connections_total{job="j"}`, "0x15 1x4", tiles[:2]},
		{`weir_sweep_errors_total{job="j",reason="denied"}`, "0+1x20", tiles[:2]},
		{`weir_sweep_errors_total{job="j",reason="deleted"}`, "0+1x20", nil},
	} {
		all := maps.Clone(calm)
		all[tc.series] = tc.values
		var input, checks []object
		for series, values := range all {
			input = append(input, object{"series": series, "values": values})
		}
		for _, tile := range tiles {
			q := queries[slices.IndexFunc(queries, func(q panelQuery) bool { return q.panel == tile })]
			check := object{"expr": q.forJob("j"), "eval_time": "20m"}
			if !slices.Contains(tc.unknown, tile) {
				check["exp_samples"] = []object{{"labels": "{}", "value": 0}}
			}
			checks = append(checks, check)
		}
		tests = append(tests, object{"name": tc.series + " " + tc.values, "interval": "1m", "input_series": input, "promql_expr_test": checks})
	}

	file := t.TempDir() + "/tiles.yml"
	text, err := json.Marshal(object{"tests": tests})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("promtool", "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
