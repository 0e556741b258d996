//go:build monitoring

package deploytest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"weir/internal/redistest"
)

// background prepares a program that is interrupted when the test ends. start runs it.
func background(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 20 * time.Second
	return cmd
}

func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	log := new(strings.Builder)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cmd.Wait(); t.Failed() {
			t.Logf("%s: %v\n%s", cmd.Path, err, log)
		}
	})
}

// A promServer is the base URL of a running Prometheus.
type promServer string

// startPrometheus scrapes target as the job "demo", unless the target's series name
// their own job, and evaluates weir's alert rules.
func startPrometheus(t *testing.T, target string) promServer {
	t.Helper()
	dir := t.TempDir()
	alerts, err := filepath.Abs(alertsFile)
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Appendf(nil, `
global: { scrape_interval: 1s, evaluation_interval: 1s }
rule_files: [%q]
scrape_configs:
  - { job_name: demo, honor_labels: true, static_configs: [targets: [%q]] }
`, alerts, target)
	if err := os.WriteFile(dir+"/prometheus.yml", config, 0o600); err != nil {
		t.Fatal(err)
	}
	addr, err := redistest.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	start(t, background(t, "prometheus", "--config.file", dir+"/prometheus.yml", "--storage.tsdb.path", dir+"/data",
		"--web.listen-address", addr, "--log.level=warn"))

	p := promServer("http://" + addr)
	redistest.Eventually(t, "Prometheus to scrape "+target, func() bool {
		up, err := p.try("count_over_time(up[1m]) >= 3 and up == 1", model.Now())
		return err == nil && len(up) > 0
	})
	return p
}

func (p promServer) try(expr string, at model.Time) (model.Vector, error) {
	resp, err := http.PostForm(string(p)+"/api/v1/query", url.Values{"query": {expr}, "time": {at.String()}})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result model.Vector }
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", resp.Status, reply.Error)
	}
	return reply.Data.Result, nil
}

func (p promServer) query(t *testing.T, expr string, at model.Time) model.Vector {
	t.Helper()
	result, err := p.try(expr, at)
	if err != nil {
		t.Fatalf("%s: %v", expr, err)
	}
	return result
}
