package e2e

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"weir/internal/redistest"
)

func tlsBlock(cert redistest.Certificate, caSetting string, ca *redistest.CA) string {
	return fmt.Sprintf("tls {\ncert_file = %q\nkey_file = %q\n%s = %q\n}\n", cert.CertFile, cert.KeyFile, caSetting, ca.File)
}

// dialTLS leaves the handshake to the first command.
func dialTLS(t *testing.T, addr string, config *tls.Config) *conn {
	t.Helper()
	config.ServerName = "localhost"
	return newConn(tls.Client(dial(t, addr).Conn, config))
}

func overwrite(t *testing.T, path, with string) {
	t.Helper()
	text, err := os.ReadFile(with)
	must(t, err)
	must(t, os.WriteFile(path, text, 0o600))
}

func TestTLSOnBothSides(t *testing.T) {
	t.Parallel()
	front, back := redistest.NewCA(t), redistest.NewCA(t)
	w := startWeir(t, setup{
		listen:   tlsBlock(front.Issue(t, "weir"), "client_ca_file", front),
		upstream: address(redistest.StartTLS(t, back).Addr) + tlsBlock(back.Issue(t, "weir"), "ca_file", back),
	})

	for name, c := range map[string]*conn{
		"no certificate":           dialTLS(t, w.addr, front.ClientConfig()),
		"a stranger's certificate": dialTLS(t, w.addr, front.ClientConfig(back.Issue(t, "app"))),
		"no TLS":                   dial(t, w.addr),
	} {
		if reply, err := c.try("SET intruder 1"); err == nil && !strings.HasPrefix(reply, "-") {
			t.Errorf("a client with %s got %q", name, reply)
		}
	}

	c := dialTLS(t, w.addr, front.ClientConfig(front.Issue(t, "app")))
	c.want(t, "EXISTS intruder", integer(0))
	c.wantCapped(t, "capped")
	large := strings.Repeat("x", 1<<20)
	if bulk(c.want(t, "ECHO "+large, "$")) != large {
		t.Error("a value of many TLS records came back changed")
	}

	must(t, c.send("XADD capped * f v"))
	must(t, c.Conn.(*tls.Conn).CloseWrite())
	if reply, err := c.receive(); bulk(reply) == "" {
		t.Errorf("XADD, then a half-close: %q, %v; want the ID", reply, err)
	}
}

func TestReloadPicksUpRenewedCertificates(t *testing.T) {
	t.Parallel()
	ca, nextCA := redistest.NewCA(t), redistest.NewCA(t)
	server := redistest.StartTLS(t, ca)
	served, presented := ca.Issue(t, "first"), ca.Issue(t, "weir")
	w := startWeir(t, setup{
		listen:   tlsBlock(served, "client_ca_file", ca),
		upstream: address(server.Addr) + tlsBlock(presented, "ca_file", ca),
	})
	app := ca.Issue(t, "app")
	servedName := func() string {
		c := dialTLS(t, w.addr, ca.ClientConfig(app))
		defer c.Close()
		secured := c.Conn.(*tls.Conn)
		must(t, secured.Handshake())
		return secured.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	open := dialTLS(t, w.addr, ca.ClientConfig(app))
	open.wantCapped(t, "capped:1")

	// Redis moves to another authority for its clients, and turns weir's certificate away.
	must(t, server.Client(t).ConfigSet(t.Context(), "tls-ca-cert-file", nextCA.File).Err())
	if reply, _ := dialTLS(t, w.addr, ca.ClientConfig(app)).try("PING"); reply == "+PONG\r\n" {
		t.Fatal("Redis still accepts the old certificate")
	}

	renewed, reissued := ca.Issue(t, "second"), nextCA.Issue(t, "weir")
	overwrite(t, served.CertFile, renewed.CertFile)
	if err := w.reload(t); err == nil || servedName() != "first" {
		t.Fatalf("with the certificate renewed and not yet its key: reload = %v, serving %q", err, servedName())
	}

	overwrite(t, served.KeyFile, renewed.KeyFile)
	overwrite(t, presented.CertFile, reissued.CertFile)
	overwrite(t, presented.KeyFile, reissued.KeyFile)
	must(t, w.Signal(syscall.SIGHUP))
	redistest.Eventually(t, "the renewed certificate", func() bool { return servedName() == "second" })
	dialTLS(t, w.addr, ca.ClientConfig(app)).wantCapped(t, "capped:2")
	open.wantCapped(t, "capped:3")
}

func TestStalledHandshakesHoldUpNoOne(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	w := startWeir(t, setup{
		listen:   tlsBlock(ca.Issue(t, "weir"), "client_ca_file", ca),
		upstream: address(redistest.Start(t).Addr),
		rest:     cappedRule + `drain_timeout = "5s"`,
	})
	for i := range 100 { // waiting for these in turn would outlast any patience
		if c := dial(t, w.addr); i%2 == 0 {
			_, err := c.Write([]byte{22, 3, 1, 2, 0, 1}) // the start of a ClientHello
			must(t, err)
		}
	}
	c := dialTLS(t, w.addr, ca.ClientConfig(ca.Issue(t, "app")))
	c.wantCapped(t, "capped")

	must(t, w.Signal(syscall.SIGTERM))
	must(t, w.Wait())
	if strings.Contains(w.Log(), "WARN") {
		t.Error("the handshakes held up the drain until its timeout")
	}
}

func TestClientsNeverInheritWeirsCertificateLogin(t *testing.T) {
	t.Parallel()
	ca := redistest.NewCA(t)
	server := redistest.StartTLS(t, ca, "--requirepass", "root")
	direct := server.Client(t)
	must(t, direct.Do(t.Context(), "ACL", "SETUSER", "weir", "on", "+@all", "~*").Err())
	want := "-NOAUTH"
	if direct.ConfigSet(t.Context(), "tls-auth-clients-user", "CN").Err() == nil {
		want = "certificate"
	}

	w := startWeir(t, setup{upstream: address(server.Addr) + tlsBlock(ca.Issue(t, "weir"), "ca_file", ca)})
	if reply := dial(t, w.addr).want(t, "XADD capped * f v", "-"); !strings.Contains(reply+w.Log(), want) {
		t.Errorf("XADD = %q, want an error about %q", reply, want)
	}
	if size, err := direct.DBSize(t.Context()).Result(); size != 0 || err != nil {
		t.Errorf("DBSIZE = %d, %v; want nothing written", size, err)
	}
}
