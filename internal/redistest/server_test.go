package redistest

import (
	"net"
	"strings"
	"testing"
)

func TestRestartKeepsAddressAndFiles(t *testing.T) {
	s := Start(t, "--appendonly", "yes", "--appendfsync", "always", "--requirepass", "secret")
	must(t, s.Client(t).Set(t.Context(), "k", "v", 0).Err())
	s.Kill()
	if _, err := net.Dial("tcp", s.Addr); err == nil {
		t.Fatal("a killed server still listens")
	}
	must(t, s.Restart())
	if got, err := s.Client(t).Get(t.Context(), "k").Result(); got != "v" {
		t.Errorf("GET = %q, %v; want v", got, err)
	}
}

func TestRestartRefusesAPortThatAnotherTook(t *testing.T) {
	s := Start(t)
	s.Kill()
	other, err := net.Listen("tcp", s.Addr)
	must(t, err)
	defer other.Close()
	if err := s.Restart(); err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Errorf("Restart = %v, want the server's complaint about its port", err)
	}
}

func TestMissingServerIsAnError(t *testing.T) {
	t.Setenv("WEIR_TEST_SERVER", "")
	t.Setenv("PATH", t.TempDir())
	if _, err := Launch(); err == nil || !strings.Contains(err.Error(), "install one") {
		t.Errorf("Launch = %v, want advice to install a server", err)
	}
}

func TestHas(t *testing.T) {
	s := Start(t)
	if !s.Has(t, "xadd") || s.Has(t, "xnothing") {
		t.Error("want XADD and no XNOTHING")
	}
}

func TestReplicaIsInSync(t *testing.T) {
	primary := Start(t)
	must(t, primary.Client(t).Set(t.Context(), "k", "v", 0).Err())
	if got, err := StartReplica(t, primary).Client(t).Get(t.Context(), "k").Result(); got != "v" {
		t.Errorf("GET = %q, %v; want v", got, err)
	}
}
