package admin

import (
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/internal/metrics"
	"weir/rules"
)

func TestGraphHoldsBoundedRates(t *testing.T) {
	m := metrics.New()
	enforced, observed := m.XAdds(testRules.Rules()[1]), m.XAdds(testRules.Rules()[3])
	swept := metrics.NewSweep(m).Trimmed.WithLabelValues("orders")
	var h history
	now := time.Now()
	for range 2 * maxSamples {
		enforced.Add(rules.Added, 40, 0)
		enforced.Add(rules.Replaced, 10, 0)
		enforced.Add(rules.Kept, 5, 0)
		observed.Add(rules.Added, 1, 0)
		swept.Add(15)
		now = now.Add(sampleEvery)
		h.add(sample{m.Snapshot(), now})
	}
	steady := func(rate float64) []float64 { return slices.Repeat([]float64{rate}, maxSamples-1) }
	for rule, want := range map[string]graph{
		"orders": {XAdds: steady(11), Rewritten: steady(10), Swept: steady(3)},
		"trial":  {XAdds: steady(0.2), Rewritten: steady(0), Swept: steady(0)},
	} {
		if diff := cmp.Diff(want, graphOf(h.recent(), rule)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", rule, diff)
		}
	}
}

func TestUnknownIsNullAndNoneIsEmpty(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	call(t, listen(t, opts), "GET /api/v1/status").want(t, http.StatusOK, `"largest":[],"over_limit":[],"near_loss":[],"over_budget":[],"losses":[]`)
	opts.LastSweep = nil
	r := call(t, listen(t, opts), "GET /api/v1/status")
	r.want(t, http.StatusOK, `"largest":null,"over_limit":null,"near_loss":null,"over_budget":null,"losses":[]`)
	r.want(t, http.StatusOK, `"last_sweep":null`)
}

func TestUncoveredLeavesOutWhatNowHasARule(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	for _, key := range []string{"orders:1", "signups", "\xff", "\ufffd", `"\xff"`, "a\u202eb"} {
		opts.Metrics.Activity.RecordUncovered(0, []byte(key), 1, time.Now())
	}
	rows := decode[struct{ Uncovered []uncoveredRow }](t, call(t, listen(t, opts), "GET /api/v1/status").body).Uncovered
	got := convert(rows, func(r uncoveredRow) name { return r.Key })
	if want := []name{"signups", `"\xff"`, "\ufffd", `"\"\\xff\""`, `"a\u202eb"`}; !slices.Equal(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestExplain(t *testing.T) {
	s := listen(t, healthyOptions(startUpstream(t)))
	for _, tc := range []struct {
		key, db string
		code    int
		text    string
	}{
		{"orders:1", "", http.StatusOK, `"shadowed":[],"action":"added","clause":"MAXLEN ~ 100"`},
		{"orders:audit", "0", http.StatusOK, `"shadowed":["orders"],"action":"exempt"}`},
		{"jobs:1", "", http.StatusOK, `"action":"deferred"}`},
		{"trial:1", "", http.StatusOK, `"mode":"observe"`},
		{"events:1", "2", http.StatusOK, `"clause":"MINID ~ 1`},
		{"events:1", "1", http.StatusOK, `"rule":null,"shadowed":[],"action":"unmatched"`},
		{"", "", http.StatusOK, `"key":"\"\""`},
		{`"orders:\xff"`, "", http.StatusOK, `"name":"orders"`},
		{`"orders:`, "", http.StatusBadRequest, "whole quoted string"},
		{"k", "-1", http.StatusBadRequest, "0 or more"},
		{"k", "one", http.StatusBadRequest, "0 or more"},
	} {
		call(t, s, "GET /api/v1/explain?"+url.Values{"key": {tc.key}, "db": {tc.db}}.Encode()).want(t, tc.code, tc.text)
	}
	call(t, s, "GET /api/v1/explain").want(t, http.StatusBadRequest, "Name a key")
}

func TestManualNamesEveryJSONField(t *testing.T) {
	manual, err := os.ReadFile("../../docs/appendix.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range slices.Concat(jsonFields(reflect.TypeFor[status]()), jsonFields(reflect.TypeFor[explanation]())) {
		if !strings.Contains(string(manual), "`"+field+"`") {
			t.Errorf("docs/appendix.md lacks `%s`", field)
		}
	}
}

func jsonFields(t reflect.Type) (names []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return jsonFields(t.Elem())
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != "" {
				names = append(append(names, tag), jsonFields(field.Type)...)
			}
		}
	}
	return names
}
