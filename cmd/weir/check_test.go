package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"weir/config"
	"weir/internal/ceiling"
	"weir/internal/keyspace"
	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/rules"
)

func probedUpstream(t *testing.T, target config.Upstream) *upstream.Upstream {
	t.Helper()
	u, closeUpstream, err := connect(t.Context(), &config.Config{Upstream: target})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(closeUpstream)
	return u
}

func TestCheckTriesPatternsWithEscapesAndClasses(t *testing.T) {
	server := redistest.Start(t)
	err := server.Client(t).Do(t.Context(), "ACL", "SETUSER", "weir", "on", ">secret", "+@all", `~\[eu\]:*`, "~eu[0-9]:*").Err()
	if err != nil {
		t.Fatal(err)
	}
	u := probedUpstream(t, config.Upstream{Address: server.Addr, Username: "weir", Password: "secret"})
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

func TestCheckAsksAboutEachDatabaseOnce(t *testing.T) {
	server := redistest.Start(t)
	u := probedUpstream(t, config.Upstream{Address: server.Addr})
	missing := missingDatabases(t.Context(), u, slices.Repeat([]*rules.Rule{{Databases: []int{1, 16}}}, 5))
	if !maps.Equal(missing, map[int]bool{1: false, 16: true}) {
		t.Errorf("missing: %v", missing)
	}
	if stats := server.Client(t).Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_select:calls=2,") {
		t.Errorf("Redis did not get two SELECTs:\n%s", stats)
	}
}
