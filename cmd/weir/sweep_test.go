package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"weir/internal/redistest"
)

// keepOneConfig writes a configuration that keeps one entry of each stream s*, and returns its path.
func keepOneConfig(t *testing.T, server *redistest.Server) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "proxy.hcl")
	hcl := fmt.Sprintf("upstream {\naddress = %q\n}\nrule \"r\" {\nmatch = \"s*\"\nmaxlen = 1\nexact = true\n}\n", server.Addr)
	if err := os.WriteFile(path, []byte(hcl), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A script cannot hold these bytes. Made valid UTF-8, the first key would name the second.
func TestSweepTakesABinaryKeyAsItIs(t *testing.T) {
	server := redistest.Start(t)
	client := server.Client(t)
	want := map[string]int64{"s\xff": 1, "s\ufffd": 2}
	for key := range want {
		for range 2 {
			if err := client.Do(t.Context(), "XADD", key, "*", "f", "v").Err(); err != nil {
				t.Fatal(err)
			}
		}
	}
	// TestMain has put this program on PATH as weir.
	if out, err := exec.Command("weir", "sweep", "--config", keepOneConfig(t, server), "--key", "s\xff").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for key, length := range want {
		if got := client.XLen(t.Context(), key).Val(); got != length {
			t.Errorf("%q has %d entries, want %d", key, got, length)
		}
	}
}
