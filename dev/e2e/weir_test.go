package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"weir/internal/redistest"
)

// limit is what cappedRule keeps. The rule is exact, so that one XADD that misses it shows.
const limit = 5

var cappedRule = rule("capped", fmt.Sprintf("maxlen = %d\nexact = true", limit))

// rule covers the keys that begin with its name.
func rule(name, settings string) string {
	return fmt.Sprintf("rule %q {\nmatch = \"%s*\"\n%s\n}\n", name, name, settings)
}

// A setup is a configuration file in parts.
type setup struct {
	addr     string // to listen on; a free port if empty
	admin    string // likewise
	listen   string // more of the listen block
	upstream string // the upstream block's body
	rest     string // rules and other blocks; cappedRule if empty
}

func address(addr string) string { return fmt.Sprintf("address = %q\n", addr) }

func list(items []string) string { return `["` + strings.Join(items, `", "`) + `"]` }

func (s setup) hcl() string {
	return fmt.Sprintf("listen {\n%s%s\n}\nupstream {\n%s\n}\nadmin {\n%sallow_reload = true\n}\n%s",
		address(s.addr), s.listen, s.upstream, address(s.admin), s.rest)
}

func (s setup) withDefaults(t *testing.T) setup {
	t.Helper()
	for _, addr := range []*string{&s.addr, &s.admin} {
		if *addr == "" {
			*addr = freeAddr(t)
		}
	}
	if s.rest == "" {
		s.rest = cappedRule
	}
	return s
}

// A weir is a running `weir run` and the setup that it was given.
type weir struct {
	*redistest.Weir
	setup
}

func startWeir(t *testing.T, s setup) *weir {
	t.Helper()
	s = s.withDefaults(t)
	return &weir{redistest.StartWeir(t, s.hcl()), s}
}

// reload writes the setup as it is now and has weir read it. An error is weir's refusal.
func (w *weir) reload(t *testing.T) error {
	t.Helper()
	must(t, os.WriteFile(w.ConfigPath, []byte(w.hcl()), 0o600))
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+w.admin+"/-/reload", "", nil)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return nil
}

// command runs another subcommand on the same configuration, and returns its standard output.
func (w *weir) command(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), redistest.WeirBinary(t), append(args, "--config", w.ConfigPath)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("weir %s: %v\n%s", args[0], err, out)
	}
	return out
}

// status returns the body of /api/v1/status.
func (w *weir) status(t *testing.T) string {
	t.Helper()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + w.admin + "/api/v1/status")
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func (w *weir) metric(t *testing.T, name string, labelPairs ...string) float64 {
	t.Helper()
	samples, err := redistest.Scrape(w.admin)
	must(t, err)
	return samples.Sum(name, labelPairs...)
}

func (w *weir) awaitMetric(t *testing.T, want float64, name string, labelPairs ...string) {
	t.Helper()
	redistest.Eventually(t, fmt.Sprint(name, labelPairs, " to be ", want), func() bool {
		return w.metric(t, name, labelPairs...) == want
	})
}

// awaitLog waits for a line that has all the parts.
func (w *weir) awaitLog(t *testing.T, parts ...string) {
	t.Helper()
	redistest.Eventually(t, fmt.Sprintf("weir to log %q", parts), func() bool {
	lines:
		for line := range strings.Lines(w.Log()) {
			for _, part := range parts {
				if !strings.Contains(line, part) {
					continue lines
				}
			}
			return true
		}
		return false
	})
}

func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := redistest.FreeAddr()
	must(t, err)
	return addr
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
