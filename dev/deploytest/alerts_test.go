//go:build monitoring

package deploytest

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestAlertRules(t *testing.T) {
	const unitTests = "../../deploy/prometheus/alerts_test.yml"
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", alertsFile}, {"test", "rules", unitTests}} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}

	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readFile(t, alertsFile), -1)
	if len(alerts) == 0 {
		t.Fatal("found no alerts")
	}
	for _, path := range []string{unitTests, "../../docs/monitoring.md"} {
		for _, alert := range alerts {
			if !strings.Contains(readFile(t, path), alert[1]) {
				t.Errorf("%s lacks %s", path, alert[1])
			}
		}
	}
}
