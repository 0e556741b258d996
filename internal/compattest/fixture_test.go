package compattest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
)

const patience = 20 * time.Second // only a failure waits it out

// await is redistest.Eventually for callers that report the failure themselves.
func await(cond func() bool) bool {
	for deadline := time.Now().Add(patience); !cond(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := redistest.FreeAddr()
	must(t, err)
	return addr
}

// nowhere returns an address at which nothing listens. Unlike a free port, no other process can take it.
func nowhere(t *testing.T) string { return "unix:" + filepath.Join(redistest.SocketDir(t), "absent") }

func arguments(words []string) []any {
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	return args
}

// do sends a server commands, whose words are separated by spaces. Each must succeed.
func do(t *testing.T, server *redistest.Server, commands ...string) {
	t.Helper()
	client := server.Client(t)
	for _, command := range commands {
		if err := client.Do(t.Context(), arguments(strings.Fields(command))...).Err(); err != nil {
			t.Fatalf("%q: %v", command, err)
		}
	}
}

func sharedRules(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/rules.hcl")
	must(t, err)
	return string(text)
}

// address returns the upstream block for a server that takes no login.
func address(addr string) string { return fmt.Sprintf("upstream { address = %q }\n", addr) }

// upstream returns the upstream block for a server from startSeeded, and one of its users.
func upstream(server *redistest.Server, user string) string {
	return fmt.Sprintf("upstream {\naddress = %q\nusername = %q\npassword = \"secret\"\n}\n", server.Addr, user)
}

// startSeeded starts a server with a stream in each state that weir reports under the shared rules. Its user
// "full" may do anything, and "limited" may neither read the clock nor touch most keys. The names that
// end in \xff are not UTF-8, which brings out the base64 fields.
func startSeeded(t *testing.T) *redistest.Server {
	t.Helper()
	server := redistest.Start(t)
	commands := []string{
		"ACL SETUSER full on >secret ~* +@all",
		"ACL SETUSER limited on >secret ~orders:* ~logs:* +@all -time",
		"XADD idle:expired 1700000000000-0 f v",
		"XADD logs:counter 1-1 f v",
	}
	for _, key := range []string{"orders:\xff", "jobs:\xff", "jobs:no-groups", "watched:1", "audit:1", "uncovered:\xff"} {
		for i := range 10 {
			commands = append(commands, fmt.Sprintf("XADD %s 1700000000000-%d f v", key, i))
		}
	}
	for _, key := range []string{"orders:\xff", "jobs:\xff"} {
		commands = append(commands, "XGROUP CREATE "+key+" group\xff 0", "XREADGROUP GROUP group\xff c COUNT 1 STREAMS "+key+" >")
	}
	do(t, server, commands...)
	return server
}
