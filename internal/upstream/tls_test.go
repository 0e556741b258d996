package upstream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir/internal/redistest"
)

func TestTLS(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	s, cert := redistest.StartTLS(t, ca), ca.Issue(t, "weir")

	u := run(t, Config{Address: s.Addr, TLS: fixed(ca.ClientConfig(cert))})
	conn, _ := dial(t, u.node())
	if secured, ok := conn.(*tls.Conn); !ok || !secured.ConnectionState().HandshakeComplete || !u.Up() {
		t.Errorf("%T to %+v, want a finished handshake", conn, u.node().Status())
	}
	wantReply(t, conn, "PING", "+PONG")

	misnamed := ca.ClientConfig(cert)
	misnamed.ServerName = "other.test"
	for want, config := range map[string]*tls.Config{
		"unknown authority": redistest.NewCA(t).ClientConfig(cert),
		"not other.test":    misnamed,
		"":                  ca.ClientConfig(), // the server's alert races with its reset
	} {
		if status := run(t, Config{Address: s.Addr, TLS: fixed(config)}).node().Status(); status.Up || !strings.Contains(status.Error, want) {
			t.Errorf("Status = %+v, want down with %q", status, want)
		}
	}
}

func TestServerWithoutTLSIsBlamedOnTheHandshake(t *testing.T) {
	t.Parallel()
	s, secure := redistest.Start(t), fixed(redistest.NewCA(t).ClientConfig())
	s.Freeze() // else some servers answer, if the handshake's random bytes hold a line break
	var wg sync.WaitGroup
	for _, config := range []Config{
		{Address: s.Addr, TLS: secure},
		{Seeds: []string{s.Addr}, TLS: secure},
		{Sentinel: &Sentinel{Master: "main", Addresses: []string{s.Addr}, TLS: secure}},
	} {
		wg.Go(func() { // each waits out a timeout, so not in turn
			t.Run("", func(t *testing.T) {
				u := run(t, config)
				got := fmt.Sprint(u.DiscoveryError())
				if u.Topology() == Standalone {
					got = u.node().Status().Error
				}
				if !strings.Contains(got, "TLS handshake") || !strings.Contains(got, fixSilentTLS) {
					t.Errorf("%s: %q, want the handshake and its fix", u.Topology(), got)
				}
			})
		})
	}
	wg.Wait()
}

func TestCertificateThatLogsInCarriesNoClients(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	s := redistest.StartTLS(t, ca, "--requirepass", "root")
	do(t, s, "ACL", "SETUSER", "admin", "on", "+@all", "~*")
	do(t, s, "ACL", "SETUSER", "writer", "on", "+xadd", "~*")
	logsIn := s.Client(t).ConfigSet(t.Context(), "tls-auth-clients-user", "CN").Err() == nil

	var current atomic.Pointer[tls.Config]
	current.Store(ca.ClientConfig(ca.Issue(t, "nobody")))
	n := run(t, Config{Address: s.Addr, Password: "root", TLS: current.Load}).node()

	for _, name := range []string{"admin", "nobody", "writer", "nobody"} {
		current.Store(ca.ClientConfig(ca.Issue(t, name))) // not even the first dial after a renewal may slip through
		if !logsIn || name == "nobody" {
			conn, _ := dial(t, n)
			wantReply(t, conn, "XADD s * f v", "-NOAUTH")
		} else if _, _, err := n.Dial(t.Context()); !errors.Is(err, ErrCertificateLogin) || n.Status().Error != err.Error() {
			t.Errorf("as %s: Dial = %v with %+v, want ErrCertificateLogin", name, err, n.Status())
		}
	}
}

func TestUncheckedCertificateCarriesNoClients(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	u := run(t, Config{Address: redistest.StartTLS(t, ca).Addr, TLS: fixed(ca.ClientConfig(ca.Issue(t, "weir")))})
	u.stop()
	if err := u.node().current.Load().admit(t.Context(), "another certificate"); !errors.Is(err, errUnverified) {
		t.Errorf("admit = %v, want %v", err, errUnverified)
	}
}

func TestBusyServerKeepsTheCertificatesLastCheck(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	s := redistest.StartTLS(t, ca, "--lua-time-limit", "10")
	config := Config{Address: s.Addr, TLS: fixed(ca.ClientConfig(ca.Issue(t, "weir")))}
	n := run(t, config).node()
	looping, _ := dial(t, n)
	_, err := io.WriteString(looping, "EVAL \"while true do end\" 0\r\n")
	must(t, err)
	redistest.Eventually(t, "the server to be busy", func() bool { return len(n.Status().Denied) > 0 })
	if denied := reprobe(t, n).Denied; len(denied) == 0 || !strings.Contains(denied[0].Fix, "script") {
		t.Errorf("Denied = %+v, want a fix that names the script", denied)
	}

	if _, _, err := run(t, config).node().Dial(t.Context()); !errors.Is(err, errUnverified) {
		t.Errorf("with no earlier check, Dial = %v; want %v", err, errUnverified)
	}
	conn, _ := dial(t, n)
	wantReply(t, conn, "SCRIPT KILL", "+OK")
}
