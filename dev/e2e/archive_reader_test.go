package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

// An entry is comparable, and equal to another only if all their bytes are.
type entry struct{ id, fields string }

func newEntry(id string, fields []string) entry { return entry{id, fmt.Sprintf("%q", fields)} }

func (e entry) String() string { return fmt.Sprintf("%s %.80s", e.id, e.fields) }

// entriesOf reads the reply to an XRANGE. go-redis's own type would lose the fields' order and repeats.
func entriesOf(t *testing.T, xrange *redis.Cmd) (entries []entry) {
	t.Helper()
	reply, err := xrange.Slice()
	must(t, err)
	for _, item := range reply {
		pair := item.([]any)
		var fields []string
		for _, field := range pair[1].([]any) {
			fields = append(fields, field.(string))
		}
		entries = append(entries, newEntry(pair[0].(string), fields))
	}
	return entries
}

func inRedis(t *testing.T, client *redis.Client, key string) []entry {
	t.Helper()
	return entriesOf(t, client.Do(t.Context(), "XRANGE", key, "-", "+"))
}

// fill adds an entry for each list of fields, and returns those entries.
func fill(t *testing.T, client *redis.Client, key string, lists ...[]string) (entries []entry) {
	t.Helper()
	pipeline := client.Pipeline()
	for _, fields := range lists {
		pipeline.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: fields})
	}
	replies, err := pipeline.Exec(t.Context())
	must(t, err)
	for i, reply := range replies {
		entries = append(entries, newEntry(reply.(*redis.StringCmd).Val(), lists[i]))
	}
	return entries
}

func numbered(n int) (lists [][]string) {
	for i := range n {
		lists = append(lists, []string{"n", fmt.Sprint(i)})
	}
	return lists
}

func wantEntries(t *testing.T, what string, got, want []entry) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: entry %d is %s, want %s", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d entries, want %d", what, len(got), len(want))
	}
}

func awaitLength(t *testing.T, client *redis.Client, key string, least, most int64) {
	t.Helper()
	redistest.Eventually(t, fmt.Sprintf("%s to have %d to %d entries", key, least, most), func() bool {
		length, err := client.XLen(t.Context(), key).Result()
		return err == nil && least <= length && length <= most
	})
}

func dirArchive(dir string) string {
	return fmt.Sprintf("archive {\ndir = %q\nflush_after = \"0s\"\n}\n", dir)
}

// A cli runs weir's other commands on one configuration.
type cli struct {
	config string
	env    []string // more variables; those of AWS are not inherited
}

func newCLI(t *testing.T, s setup) cli {
	t.Helper()
	path := filepath.Join(t.TempDir(), "proxy.hcl")
	must(t, os.WriteFile(path, []byte(s.withDefaults(t).hcl()), 0o600))
	return cli{config: path}
}

// want runs a command, and checks its exit status.
func (c cli) want(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), redistest.WeirBinary(t), append([]string{"--config", c.config}, args...)...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AWS_") })
	cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0"}, c.env)
	var out, complaint strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &complaint
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("weir %.60q ended with %d, want %d:\n%.1000s\n%s", args, got, status, &out, &complaint)
	}
	return out.String(), complaint.String()
}

// cat returns what `weir archive cat` gives, which must find nothing wrong.
func (c cli) cat(t *testing.T, key string, flags ...string) []entry {
	t.Helper()
	out, _ := c.want(t, 0, slices.Concat([]string{"archive", "cat"}, flags, []string{"--", key})...)
	return parseLines(t, key, out)
}

// parseLines follows the format in docs/appendix.md, and shares no code with the product.
func parseLines(t *testing.T, key, text string) (entries []entry) {
	t.Helper()
	for line := range strings.Lines(text) {
		var l struct {
			Key, ID    string
			KeyBytes   []byte `json:"key_base64"`
			Fields     []string
			FieldBytes [][]byte `json:"fields_base64"`
		}
		must(t, json.Unmarshal([]byte(line), &l))
		if got := l.Key + string(l.KeyBytes); got != key {
			t.Fatalf("entry %s has the key %.60q, want %.60q", l.ID, got, key)
		}
		for _, field := range l.FieldBytes {
			l.Fields = append(l.Fields, string(field))
		}
		entries = append(entries, newEntry(l.ID, l.Fields))
	}
	return entries
}
