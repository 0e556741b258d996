package main

import (
	"strings"
	"testing"

	"weir/rules"
)

func TestExplainEscapesWhatATerminalWouldActOn(t *testing.T) {
	set := rules.NewSet([]rules.Rule{{Name: "all", Match: []string{"\x1b*"}, MaxLen: 5}})
	args := [][]byte{[]byte("XADD"), []byte("\x1b[2J\xff"), []byte("*"), []byte("a b\n\u202e"), []byte("größe")}
	var out strings.Builder
	explain(&out, set, args, 0)
	for _, want := range []string{
		`key:      "\x1b[2J\xff" in database 0`,
		`rule:     all (match "\x1b*")`,
		`sends:    XADD "\x1b[2J\xff" MAXLEN ~ 5 * "a b\n\u202e" größe`,
	} {
		if !strings.Contains(out.String(), want+"\n") {
			t.Errorf("no line %s in:\n%s", want, &out)
		}
	}
}
