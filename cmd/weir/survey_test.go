package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"

	"weir/config"
	"weir/internal/plan"
	"weir/internal/redistest"
	"weir/rules"
)

// messyFamilies are forms of keys, in which N is a number, W a word and U a UUID.
var messyFamilies = []struct {
	form    string
	streams int
	counter bool
}{
	{"tenant:N:events", 900, false}, {"tenant:W:audit", 500, false}, {"session:U", 600, false}, {"{W}:feed", 400, false},
	{"sensor.W.N.temp", 300, false}, {"orders:N", 16, false}, {"orders:N:dlq", 16, false}, {"aggregate-U", 100, true},
	{"bull:W:events", 8, false}, {"[prod] logs*:N", 60, false}, {`${env}:"q"\:W`, 60, false}, {"bin\xff\x1b[2j:N", 39, false},
	{"metadata:debezium:schema_history", 1, false},
}

// fillMessy returns each key's form. Every hundredth stream is long, and has a group that is behind.
func fillMessy(t *testing.T, client redis.UniversalClient) map[string]int {
	random, pipe, forms := rand.New(rand.NewPCG(1, 0)), client.Pipeline(), make(map[string]int)
	weekAgo := time.Now().Add(-7 * 24 * time.Hour).UnixMilli()
	for f, family := range messyFamilies {
		for i := range family.streams {
			word := strings.Map(func(rune) rune { return 'a' + random.Int32N(26) }, "xxxxxxx")
			uuid := fmt.Sprintf("%08x-0000-4000-8000-%012x", random.Uint32(), random.Uint32())
			key := strings.NewReplacer("N", fmt.Sprint(i), "W", word, "U", uuid).Replace(family.form)
			forms[key] = f
			length, first := int64(1), weekAgo
			if i%100 == 99 {
				length = 1200
				pipe.XGroupCreateMkStream(t.Context(), key, "behind", "0")
			}
			if family.counter {
				first = 1
			}
			for n := range length {
				pipe.XAdd(t.Context(), &redis.XAddArgs{Stream: key, ID: fmt.Sprint(first + n), Values: []string{"f", "payload"}})
			}
		}
	}
	if _, err := pipe.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	return forms
}

// weirIn runs weir in a folder, and returns its output.
func weirIn(t *testing.T, dir string, args ...string) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "weir", args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	out, err := cmd.Output()
	const overstated = "note: The streams add up to more than Redis uses: this server's MEMORY USAGE overstates them.\n" // true of older ones
	if err != nil || strings.TrimPrefix(complaints.String(), overstated) != "" {
		t.Fatalf("weir %s: %v\n%s", args[0], err, &complaints)
	}
	return out
}

func fitsAScreen(t *testing.T, out []byte, lines int) {
	t.Helper()
	fits := bytes.Count(out, []byte("\n")) <= lines && utf8.Valid(out) && !bytes.ContainsAny(out, "\x1b")
	for line := range strings.Lines(string(out)) {
		fits = fits && utf8.RuneCountInString(line) <= 120
	}
	if !fits {
		t.Errorf("this is not plain text of at most %d lines and 120 columns:\n%s", lines, out)
	}
}

func TestFromAnUnknownRedisToAPlan(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (string, redis.UniversalClient){
		"standalone": func(t *testing.T) (string, redis.UniversalClient) {
			server := redistest.Start(t)
			return server.Addr, server.Client(t)
		},
		"cluster": func(t *testing.T) (string, redis.UniversalClient) {
			nodes := redistest.StartCluster(t, 3).Addrs()
			client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: nodes})
			t.Cleanup(func() { client.Close() })
			return nodes[1], client
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr, client := start(t)
			forms, dir := fillMessy(t, client), t.TempDir()
			fitsAScreen(t, weirIn(t, dir, "survey", "--url", "redis://"+addr), 24)
			path := filepath.Join(dir, "proxy.hcl")
			if err := os.WriteFile(path, weirIn(t, dir, "survey", "--url", "redis://"+addr, "--draft"), 0o600); err != nil {
				t.Fatal(err)
			}
			weirIn(t, dir, "check", "--connect")
			fitsAScreen(t, weirIn(t, dir, "plan"), 40)

			cfg, err := config.Load(path, config.Serving)
			if err != nil {
				t.Fatal(err)
			}
			checkDraft(t, cfg.Rules, forms)
			var p plan.Plan
			if err := json.Unmarshal(weirIn(t, dir, "plan", "--json"), &p); err != nil {
				t.Fatal(err)
			}
			if len(p.Streams) != len(forms) || len(forms) != 3000 || len(p.UnusedRules) > 0 {
				t.Errorf("the plan has %d of %d streams, and the unused rules %q", len(p.Streams), len(forms), p.UnusedRules)
			}
			if all := bytes.Count(weirIn(t, dir, "plan", "--all"), []byte("\n")); all < len(forms) {
				t.Errorf("--all gives %d lines", all)
			}
		})
	}
}

// checkDraft wants one rule for each family, and one family for each rule.
func checkDraft(t *testing.T, set *rules.Set, forms map[string]int) {
	t.Helper()
	ruleOf, formOf := make(map[int]*rules.Rule), make(map[*rules.Rule]int)
	for key, form := range forms {
		rule := set.Match([]byte(key), 0)
		if _, seen := formOf[rule]; !seen && ruleOf[form] == nil {
			ruleOf[form], formOf[rule] = rule, form
		}
		if rule == nil || ruleOf[form] != rule {
			t.Fatalf("%q gets %+v, and its family %+v", key, rule, ruleOf[form])
		}
	}
	for form, rule := range ruleOf {
		family := messyFamilies[form]
		sound := rule.Mode == rules.Observe && rule.MaxLen == 1000 && (rule.MaxAge == 0) == family.counter && rule.ProtectUnacked == (family.streams >= 100)
		if strings.Contains(family.form, "debezium") {
			sound = rule.Exempt
		}
		if !sound {
			t.Errorf("%q gets %+v", family.form, rule)
		}
	}
}
