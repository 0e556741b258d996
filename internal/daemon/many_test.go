package daemon

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"weir/internal/redistest"
)

// manyRules returns n rules, of which the one named r7 is for the keys that start with "r7:".
func manyRules(n int, settings string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "rule \"r%d\" {\nmatch = \"r%[1]d:*\"\n%s\n}\n", i, settings)
	}
	return text.String()
}

func (r *running) series(rule string) int {
	r.t.Helper()
	_, body := r.request(http.MethodGet, "/metrics")
	return strings.Count(body, fmt.Sprintf("rule=%q", rule))
}

func TestUnusedRulesHaveFewSeriesAmongMany(t *testing.T) {
	server := redistest.Start(t)
	head := configFor(server.Addr) + "sweeper { interval = \"20ms\" }\n"
	swept := func(r *running) {
		redistest.Eventually(t, "a sweep", func() bool { return r.metric("weir_sweep_last_success_timestamp_seconds") > 0 })
	}
	few, many := start(t, head+manyRules(100, "maxlen = 100")), start(t, head+manyRules(101, "maxlen = 100"))
	swept(few)
	swept(many)
	equal(t, "series of an unused rule among many", many.series("r7"), 1)
	all := few.series("r7")

	fill(t, many.client(), "r7:s")
	many.awaitMetric(1, "weir_streams", "rule", "r7")
	must(t, server.Client(t).Del(t.Context(), "r7:s").Err())
	many.awaitMetric(0, "weir_streams", "rule", "r7")
	if used := many.series("r7"); used < 8 || used >= all {
		t.Errorf("%d series for an unused rule among few, and %d for one among many that has had XADDs", all, used)
	}
}

func TestReloadAsksAboutChangedRulesInBatches(t *testing.T) {
	const n, refusing = 450, "maxlen = 10\nprotect_unacked = true\nhard_maxlen = 20\non_full = \"refuse\""
	server := redistest.Start(t)
	keys := []string{"+@all", "resetkeys"}
	for i := range n {
		if i != 333 {
			keys = append(keys, fmt.Sprintf("~r%d:*", i))
		}
	}
	addUser(t, server, keys...)
	head := asUser(configFor(server.Addr)) + "sweeper {}\n"
	r := start(t, head+manyRules(n, "maxlen = 10"))

	for settings, cause := range map[string]string{"maxlen = 11": "the sweeper lacks access to", refusing: "may not read the length of"} {
		reasons := r.refuses(head+manyRules(n, settings), "")
		contains(t, reasons, `rule "r333" would be suspended`, cause, "~r333:*")
		equal(t, "rules refused", strings.Count(reasons, "would be suspended"), 1)
	}

	client := server.Client(t)
	must(t, client.ConfigResetStat(t.Context()).Err())
	r.reloads(head+strings.Replace(manyRules(n, "maxlen = 10"), "maxlen = 10", "maxlen = 11", 1), "")
	var trims int
	_, stats, _ := strings.Cut(client.Info(t.Context(), "commandstats").Val(), "cmdstat_xtrim:")
	if _, err := fmt.Sscanf(stats, "calls=%d", &trims); err != nil || trims > 10 {
		t.Errorf("%d probes for one changed rule: %v", trims, err)
	}
}
