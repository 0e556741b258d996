package proxy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"weir/config"
)

func TestAdviceOnALoosenedClauseWorks(t *testing.T) {
	r := newRig(t)
	load := func(blocks string) {
		t.Helper()
		path := filepath.Join(t.TempDir(), "proxy.hcl")
		text := fmt.Sprintf("listen { address = %q }\nupstream { address = %q }\nsweeper {}\n%s", r.addr, r.redis.Addr, blocks)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := config.Load(path, config.Serving)
		if err != nil {
			t.Fatalf("%s\n%v", text, err)
		}
		r.SetRules(c.Rules)
	}
	rule := func(name string, settings ...string) string {
		return fmt.Sprintf("rule %q {\nmatch = [\"s\"]\n%s\n}\n", name, strings.Join(settings, "\n"))
	}
	w := r.dial()
	lengthAfter := func(clause string) string {
		w.do("DEL s")
		r.direct().do("XADD s 1-0 f v", "XADD s 2-0 f v", "XADD s 3-0 f v")
		w.do("XADD s " + clause + " * f v")
		return w.do("XLEN s")
	}
	setting := regexp.MustCompile(`(producer_trim|exempt) = ("\w+"|true)`)

	const stricter, keep, exempt = `producer_trim = "stricter"`, `producer_trim = "keep"`, "exempt = true"
	for _, tt := range []struct{ limits, producerTrim, clause, advice string }{
		{"maxlen = 100", "", "MAXLEN 2", stricter},
		{"maxlen = 100\ndatabases = [0]", "", "MAXLEN 2", stricter},
		{"maxlen = 100", "", "MINID 3", keep},
		{"maxlen = 100", stricter, "MINID 3", keep},
		{`minid = "1-0"`, "", "MINID 3", stricter},
		{`max_age = "1h"`, "", "MAXLEN 2", keep},
		{`max_bytes = "1MiB"`, "", "MAXLEN 2", stricter},
		{"maxlen = 100\nprotect_unacked = true", "", "MAXLEN 2", exempt},
		{"maxlen = 100\nprotect_unacked = true\nhard_maxlen = 500", "", "MINID 3", exempt},
	} {
		load(rule("r", tt.limits, tt.producerTrim))
		logged := len(r.logs.String())
		if got := lengthAfter(tt.clause); got != ":4" {
			t.Errorf("%s under %q leaves %s entries", tt.clause, tt.limits, got)
		}
		advice := setting.FindAllString(strings.ReplaceAll(r.logs.String()[logged:], `\"`, `"`), -1)
		if len(advice) != 1 || advice[0] != tt.advice {
			t.Errorf("%s under %q: the advice is %q, want %s", tt.clause, tt.limits, advice, tt.advice)
			continue
		}
		if advice[0] == exempt {
			load(rule("ahead", exempt) + rule("r", tt.limits))
		} else {
			load(rule("r", tt.limits, advice[0]))
		}
		if got := lengthAfter(tt.clause); got != ":2" {
			t.Errorf("%s under %q with %s leaves %s entries", tt.clause, tt.limits, advice[0], got)
		}
	}
}
