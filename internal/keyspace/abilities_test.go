package keyspace

import (
	"strings"
	"testing"

	"weir/rules"
)

// The probes send UNLINK to this key.
func TestAbsentKeyPassesOverStarsThatAreText(t *testing.T) {
	set := rules.NewSet([]rules.Rule{{MaxLen: 1, Match: []string{`plain`, `escaped\*`, `class[*]`, `\[eu\]:*`}}})
	if key := absentKey(set); !strings.HasPrefix(key, "[eu]:weir-probe-") {
		t.Errorf("the key is %q", key)
	}
}
