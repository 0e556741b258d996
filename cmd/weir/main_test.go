package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/rogpeppe/go-internal/testscript"

	"weir/internal/redistest"
	"weir/internal/scripttest"
)

func TestMain(m *testing.M) {
	packagedConfig = "etc/weir/proxy.hcl" // within each script's own folder
	testscript.Main(m, map[string]func(){"weir": main})
}

// TestScripts runs testdata/script. Beside testscript's own commands, a script has:
//
//	exits N PROGRAM...    runs a program, which must exit with status N
//	redis [FLAG...]       starts a server, and sets $REDIS to its address
//	redis-do COMMAND...   sends that server a command, and prints the reply
//
// $UNUSED is an address at which nothing listens. [has:COMMAND] tests for a Redis command, and
// [exact-minid] for a server that takes "MINID =".
func TestScripts(t *testing.T) {
	sample := redistest.Start(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			unused, err := redistest.FreeAddr()
			env.Setenv("UNUSED", unused)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return err
		},
		Condition: func(condition string) (bool, error) {
			if condition == "exact-minid" {
				return sample.TakesExactMinID(t), nil
			}
			var command string
			if _, err := fmt.Sscanf(condition, "has:%s", &command); err != nil {
				return false, fmt.Errorf("unknown condition %q", condition)
			}
			return sample.Has(t, command), nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    scripttest.Exits,
			"redis":    scriptRedis,
			"redis-do": scriptRedisDo,
		},
	})
}

func scriptRedis(ts *testscript.TestScript, _ bool, flags []string) {
	server, err := redistest.Launch(flags...)
	ts.Check(err)
	ts.Defer(server.Close)
	ts.Setenv("REDIS", server.Addr)
}

func scriptRedisDo(ts *testscript.TestScript, _ bool, words []string) {
	if ts.Getenv("REDIS") == "" {
		ts.Fatalf("no server was started") // go-redis would dial its default address
	}
	client := redis.NewClient(&redis.Options{Addr: ts.Getenv("REDIS")})
	defer client.Close()
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	reply, err := client.Do(context.Background(), args...).Result()
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), reply)
}
