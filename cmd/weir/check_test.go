package main

import (
	"log/slog"
	"sync"
	"testing"

	"weir/internal/ceiling"
	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

func probedUpstream(t *testing.T, config upstream.Config) *upstream.Upstream {
	u := upstream.New(config, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { u.Run(t.Context()) })
	t.Cleanup(running.Wait)
	<-u.Probed()
	return u
}

func TestCheckTriesPatternsWithEscapesAndClasses(t *testing.T) {
	server := redistest.Start(t)
	err := server.Client(t).Do(t.Context(), "ACL", "SETUSER", "weir", "on", ">secret", "+@all", `~\[eu\]:*`, "~eu[0-9]:*").Err()
	if err != nil {
		t.Fatal(err)
	}
	u := probedUpstream(t, upstream.Config{Address: server.Addr, Username: "weir", Password: "secret"})
	for pattern, denied := range map[string]bool{`\[eu\]:*`: false, "eu[0-9]:*": false, `\[us\]:*`: true, "us[0-9]:*": true} {
		set := rules.NewSet([]rules.Rule{{Name: "r", Match: []string{pattern}, MaxLen: 1, HardMaxLen: 2, OnFull: rules.Refuse}})
		if problems := keyspace.Check(t.Context(), u, set); len(problems) > 0 != denied {
			t.Errorf("%s: the sweeper lacks %v", pattern, problems)
		}
		if lacks, _ := ceiling.Check(t.Context(), u, set.Rules()); len(lacks) > 0 != denied {
			t.Errorf("%s: the ceiling lacks %v", pattern, lacks)
		}
	}
}
