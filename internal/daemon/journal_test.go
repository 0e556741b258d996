package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

func TestJournalIsReopenedOnSIGHUP(t *testing.T) {
	server := redistest.Start(t)
	r := start(t, configFor(server.Addr)+"sweeper {\ninterval = \"10ms\"\njournal = \"journal.jsonl\"\n}\n"+rule("s", "maxlen = 1"))
	path, direct := filepath.Join(filepath.Dir(r.path), "journal.jsonl"), server.Client(t)
	trim := func(key string) {
		for range 2 {
			must(t, direct.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Err())
		}
		redistest.Eventually(t, "the line about "+key, func() bool {
			text, _ := os.ReadFile(path)
			return strings.Contains(string(text), `"key":"`+key+`"`)
		})
	}
	trim("s1")
	must(t, os.Rename(path, path+".1"))
	r.rewrite("not a configuration")
	r.reload <- syscall.SIGHUP
	redistest.Eventually(t, "the new file", func() bool { _, err := os.Stat(path); return err == nil })
	trim("s2")
}
