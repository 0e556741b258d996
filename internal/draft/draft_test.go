package draft

import (
	"crypto/tls"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/config"
	"weir/internal/family"
	"weir/internal/keyspace"
	"weir/internal/plan"
	"weir/rules"
)

func load(t *testing.T, text string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "proxy.hcl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path, config.Serving)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return c
}

func TestAnyNameSurvivesTheFile(t *testing.T) {
	pieces := []string{
		"a", "debezium", "rest", "7", ":", ":", "-", "$", "${", "%", "%{", "~}", "{", "}", `"`, `\`, "*", "?", "[", "]", "^", "(", "|", ",", "+", "!", "#", "/*",
		" ", "\n", "\r", "\t", "\x00", "\x1b", "\xff", "\u00e9", "e\u0301", "\u2028", "\ufeff", "\ufffd", "\U000e0001", "\U0001f600",
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		var keys []string
		var finder family.Finder
		for range 20 {
			var key string
			for range random.IntN(6) {
				key += pieces[random.IntN(len(pieces))]
			}
			keys = append(keys, key)
			finder.Add(key)
		}
		var survey plan.Survey
		var want []string
		for i, p := range finder.Patterns() {
			want = append(want, p.Glob)
			survey.Families = append(survey.Families, &plan.Family{
				Match: []string{p.Glob}, Order: i, Streams: 1, DeadGroups: 1, DeadNames: []keyspace.Name{keyspace.Name(keys[i%len(keys)])},
			})
		}
		slices.Reverse(survey.Families)
		text := File(&survey, config.Upstream{Address: "redis.internal:6379"}, nil)
		c := load(t, text)
		var got []string
		for _, r := range c.Rules.Rules()[1:] {
			got = append(got, r.Match...)
		}
		if diff := cmp.Diff(want, got); diff != "" || len(c.Warnings) > 0 || strings.ContainsAny(text, "\x00\x1b\r") {
			t.Fatalf("keys %q (-want +got):\n%s\n%v", keys, diff, c.Warnings)
		}
	}
}

func TestUpstreamSurvivesButForItsPasswords(t *testing.T) {
	t.Setenv(PasswordVariable, "")
	t.Setenv("WEIR_SENTINEL_PASSWORD", "")
	for _, u := range []config.Upstream{
		{Address: "127.0.0.1:6380", Username: `"${x}`},
		{Address: "localhost:9380"},
		{Address: "unix:/run/redis.sock"},
		{Address: "[::1]:6379", TLS: &tls.Config{ServerName: "redis.internal"}},
		{Address: "redis.internal:6379", TLS: &tls.Config{InsecureSkipVerify: true}},
		{Sentinel: &config.Sentinel{Master: "main", Addresses: []string{"127.0.0.1:6380", "s:2"}, Username: "watcher", Password: "hunter2"}},
		{Cluster: &config.Cluster{Seeds: []string{"127.0.0.1:7101"}}},
	} {
		u.Password = "hunter2"
		text := File(&plan.Survey{}, u, []string{"127.0.0.1:7205"})
		got := load(t, text).Upstream
		summary := func(u config.Upstream) []any {
			facts := []any{u.Address, u.Username}
			if u.TLS != nil {
				facts = append(facts, u.TLS.ServerName, u.TLS.InsecureSkipVerify)
			}
			if u.Sentinel != nil {
				facts = append(facts, u.Sentinel.Master, u.Sentinel.Addresses, u.Sentinel.Username)
			}
			if u.Cluster != nil {
				facts = append(facts, u.Cluster.Seeds)
			}
			return facts
		}
		if diff := cmp.Diff(summary(u), summary(got)); diff != "" || strings.Contains(text, "hunter2") || got.Cluster != nil && got.Cluster.FirstPort != 7300 {
			t.Errorf("(-want +got):\n%s\n%s", diff, text)
		}
	}
}

func TestLimits(t *testing.T) {
	for name, c := range map[string]struct {
		family plan.Family
		want   rules.Rule
	}{
		"most unread": {
			plan.Family{Streams: 3, Unopened: 2, IDs: plan.TimeIDs, MaxBytes: 3 << 20},
			rules.Rule{MaxBytes: 8 << 20, ProtectUnacked: true, HardMaxLen: 1_000_000},
		},
		"one unread": {
			plan.Family{Streams: 10, Unopened: 1, IDs: plan.TimeIDs, MaxBytes: 1 << 20, Groups: 9},
			rules.Rule{MaxLen: 1000, ProtectUnacked: true, HardMaxLen: 500_000},
		},
		"one unread, no group": {plan.Family{Streams: 10, Unopened: 1, IDs: plan.TimeIDs, MaxBytes: 1 << 20}, rules.Rule{MaxLen: 1000}},
		"old entries":          {plan.Family{Streams: 1, IDs: plan.TimeIDs, OldestAge: 365 * 86400}, rules.Rule{MaxLen: 1000, MaxAge: 730 * 24 * time.Hour}},
		"mixed IDs":            {plan.Family{Streams: 1, IDs: plan.MixedIDs, OldestAge: 60}, rules.Rule{MaxLen: 1000}},
		"capped":               {plan.Family{Streams: 1, Trimmed: 1}, rules.Rule{MaxLen: 1000, ProducerTrim: rules.Stricter}},
		"perhaps capped":       {plan.Family{Streams: 1, MayBeTrimmed: true}, rules.Rule{MaxLen: 1000, ProducerTrim: rules.Stricter}},
	} {
		c.family.Match = []string{"s:*"}
		c.want.Name, c.want.Match, c.want.Mode = "s", c.family.Match, rules.Observe
		text := File(&plan.Survey{Families: []*plan.Family{&c.family}}, config.Upstream{Address: "redis.internal:6379"}, nil)
		if says := strings.Contains(text, "leaves out 1 stream that"); says != (c.family.Unopened == 1) {
			t.Errorf("%s: the note on unread streams is missing or out of place:\n%s", name, text)
		}
		file := load(t, text)
		if diff := cmp.Diff(&c.want, file.Rules.Rules()[1]); diff != "" || len(file.Warnings) > 0 {
			t.Errorf("%s (-want +got):\n%s%v", name, diff, file.Warnings)
		}
	}
}
