package compattest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"weir/internal/redistest"
	"weir/internal/scripttest"
)

// TestCommands runs each release's commands.txtar. Beside testscript's own commands, it has:
//
//	exits N PROGRAM...    runs a program, which must exit with status N
//	redis COMMAND...      sends the script's server a command, and prints the reply
//	ready                 waits until the weir whose admin port is $ADMIN is ready
//
// $REDIS is the server's address, and $NOWHERE one at which nothing listens.
func TestCommands(t *testing.T) {
	t.Parallel()
	for _, r := range releases(t) {
		t.Run(string(r), func(t *testing.T) {
			binary, server, admin := redistest.WeirBinary(t), redistest.Start(t), freeAddr(t)
			client := server.Client(t)
			variables := []string{
				"PATH=" + filepath.Dir(binary) + string(filepath.ListSeparator) + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
				"REDIS=" + server.Addr, "NOWHERE=" + nowhere(t), "ADMIN=" + admin,
			}
			testscript.Run(t, testscript.Params{
				Files: []string{r.path("commands.txtar")},
				Setup: func(env *testscript.Env) error {
					env.Vars = append(env.Vars, variables...)
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"exits": scripttest.Exits,
					"redis": func(ts *testscript.TestScript, _ bool, words []string) {
						reply, err := client.Do(t.Context(), arguments(words)...).Result()
						ts.Check(err)
						fmt.Fprintln(ts.Stdout(), reply)
					},
					"ready": func(ts *testscript.TestScript, _ bool, _ []string) {
						if !await(func() bool { return isReady(admin) }) {
							ts.Fatalf("weir did not become ready")
						}
					},
				},
			})
		})
	}
}
