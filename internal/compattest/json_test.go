package compattest

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"weir/internal/redistest"
)

// fixedWords are the JSON fields whose values scripts compare.
var fixedWords = []string{"action", "cause", "kind", "level", "mode", "obstacle", "producer_trim", "references", "role", "state", "topology"}

// addJSON adds the path and type of every value in a document, and the words in its fixedWords fields.
func (f facts) addJSON(t *testing.T, document string, text []byte) {
	t.Helper()
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		t.Fatalf("%s is not JSON: %v\n%s", document, err, text)
	}
	var walk func(path, field string, value any)
	walk = func(path, field string, value any) {
		f.add("%s%s %s", document, path, jsonType(value))
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				walk(path+"."+name, name, member)
			}
		case []any:
			for _, element := range value {
				walk(path+"[]", field, element)
			}
		case string:
			if slices.Contains(fixedWords, field) {
				f.add("%s: some %s is %q", document, field, value)
			}
		}
	}
	walk("", "", root)
}

func jsonType(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case float64:
		return "number"
	case bool:
		return "boolean"
	case string:
		if _, err := time.Parse(time.RFC3339, value); err == nil {
			return "time"
		}
		return "string"
	default:
		return "null"
	}
}

func TestPlanAndSweepJSON(t *testing.T) {
	t.Parallel()
	server, found := startSeeded(t), facts{}
	for _, command := range []string{"plan", "sweep"} {
		found.addJSON(t, command, printed(t, upstream(server, "full"), command))
		found.addJSON(t, command, printed(t, upstream(server, "full"), command, "--key", "absent"))
		found.addJSON(t, command, printed(t, upstream(server, "limited"), command))
	}
	checkAll(t, "plan-sweep.txt", found)
}

// printed returns what a command prints with --json under the shared rules, even if it ends with status 1.
func printed(t *testing.T, upstreamBlock string, args ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "proxy.hcl")
	must(t, os.WriteFile(path, []byte(upstreamBlock+sharedRules(t)), 0o600))
	cmd := exec.CommandContext(t.Context(), redistest.WeirBinary(t), append(args, "--json", "--config", path)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok {
		must(t, err)
	} else if exit.ExitCode() != 1 || len(out) == 0 {
		t.Fatalf("weir %v: %v\n%s", args, err, exit.Stderr)
	}
	return out
}
