package admin

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/redistest"
)

func TestProbesAndMetrics(t *testing.T) {
	var ready atomic.Bool
	opts := healthyOptions(startUpstream(t))
	opts.Ready = ready.Load
	opts.Metrics.Clients.Set(3)
	s := listen(t, opts)

	call(t, s, "GET /-/healthy").want(t, http.StatusOK, "healthy")
	call(t, s, "GET /-/ready").want(t, http.StatusServiceUnavailable, "not ready")
	ready.Store(true)
	call(t, s, "GET /-/ready").want(t, http.StatusOK, "is ready")
	call(t, s, "GET /metrics").want(t, http.StatusOK, "\nweir_client_connections 3\n")
	call(t, s, "GET /other").want(t, http.StatusNotFound, "")
}

func TestAccess(t *testing.T) {
	open := []string{"GET /metrics", "GET /-/healthy", "GET /-/ready"}
	guarded := []string{"GET /", "GET /page/main.js", "GET /api/v1/status", "GET /api/v1/explain?key=k", "POST /-/reload",
		"GET /api/v1/stream?key=k", "GET /api/v1/streams?q=k"}
	login := func(username, password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth(username, password) }
	}
	host := func(name string) func(*http.Request) { return func(r *http.Request) { r.Host = name } }
	const local, everywhere = "127.0.0.1:0", "0.0.0.0:0"

	u := startUpstream(t)
	if err := u.Primaries()[0].Client(0).Do(t.Context(), "XADD", "k", "*", "f", "v").Err(); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		name, address string
		credentials   bool
		edit          func(*http.Request)
		code          int
		text          string
	}{
		{"loopback", local, false, host("127.0.0.1:9380"), http.StatusOK, ""},
		{"loopback by name", local, false, host("LocalHost"), http.StatusOK, ""},
		{"loopback by IPv6 address", local, false, host("[::1]:9380"), http.StatusOK, ""},
		{"loopback by a rebound name", local, false, host("localhost.example:9380"), http.StatusForbidden, "Set username and password"},
		{"loopback with credentials", local, true, host("localhost"), http.StatusUnauthorized, "username and password"},
		{"beyond loopback", everywhere, false, host("localhost"), http.StatusForbidden, "beyond loopback"},
		{"beyond loopback with an empty login", everywhere, false, login("", ""), http.StatusForbidden, "Set username and password"},
		{"no login", everywhere, true, host("localhost"), http.StatusUnauthorized, ""},
		{"wrong password", everywhere, true, login("admin", "secre"), http.StatusUnauthorized, ""},
		{"wrong user", everywhere, true, login("root", "secret"), http.StatusUnauthorized, ""},
		{"right login", everywhere, true, login("admin", "secret"), http.StatusOK, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			opts := healthyOptions(u)
			opts.Address = tc.address
			if tc.credentials {
				opts.Username, opts.Password = "admin", "secret"
			}
			s := listen(t, opts)
			for _, request := range open {
				call(t, s, request, tc.edit).want(t, http.StatusOK, "")
			}
			for _, request := range guarded {
				r := call(t, s, request, tc.edit)
				r.want(t, tc.code, tc.text)
				if challenged := r.header.Get("WWW-Authenticate") != ""; challenged != (tc.code == http.StatusUnauthorized) {
					t.Errorf("%s: challenged = %t", request, challenged)
				}
			}
		})
	}
}

func TestReload(t *testing.T) {
	u := startUpstream(t)
	for _, tc := range []struct {
		name, request, header string
		failure               error
		code                  int
		text, did             string
	}{
		{"plain", "POST /-/reload", "", nil, http.StatusOK, "Reloaded", "reload"},
		{"forced", "POST /-/reload?force=true", "", nil, http.StatusOK, "Reloaded", "force"},
		{"not forced", "POST /-/reload?force=false", "", nil, http.StatusOK, "Reloaded", "reload"},
		{"unclear force", "POST /-/reload?force=maybe", "", nil, http.StatusBadRequest, "true or false", ""},
		{"refused", "POST /-/reload", "", errors.New("line 3 is wrong"), http.StatusInternalServerError, "line 3 is wrong", "reload"},
		{"by a link", "GET /-/reload", "", nil, http.StatusMethodNotAllowed, "", ""},
		{"from another site", "POST /-/reload", "Sec-Fetch-Site: cross-site", nil, http.StatusForbidden, "cross-origin", ""},
		{"from another port", "POST /-/reload", "Sec-Fetch-Site: same-site", nil, http.StatusForbidden, "cross-origin", ""},
		{"from another origin", "POST /-/reload", "Origin: http://other.example", nil, http.StatusForbidden, "cross-origin", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var did atomic.Value
			did.Store("")
			opts := healthyOptions(u)
			opts.Reload = func(force bool) error {
				did.Store(map[bool]string{false: "reload", true: "force"}[force])
				return tc.failure
			}
			call(t, listen(t, opts), tc.request, func(r *http.Request) {
				if key, value, ok := strings.Cut(tc.header, ": "); ok {
					r.Header.Set(key, value)
				}
			}).want(t, tc.code, tc.text)
			if did.Load() != tc.did {
				t.Errorf("did %q, want %q", did.Load(), tc.did)
			}
		})
	}

	opts := healthyOptions(u)
	opts.Reload = nil
	call(t, listen(t, opts), "POST /-/reload").want(t, http.StatusForbidden, "allow_reload")
}

func TestTLSFollowsARenewedCertificate(t *testing.T) {
	ca := redistest.NewCA(t)
	var config atomic.Pointer[tls.Config]
	opts := healthyOptions(startUpstream(t))
	opts.TLS = config.Load
	s := listen(t, opts)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: ca.ClientConfig(), DisableKeepAlives: true}}

	for _, subject := range []string{"first", "renewed"} {
		config.Store(&tls.Config{Certificates: []tls.Certificate{ca.Issue(t, subject).Certificate}})
		resp, err := client.Get("https://" + hostPort(s) + "/-/healthy")
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if got := resp.TLS.PeerCertificates[0].Subject.CommonName; resp.StatusCode != http.StatusOK || got != subject {
			t.Errorf("got %s from %q, want 200 from %q", resp.Status, got, subject)
		}
	}
	call(t, s, "GET /metrics").want(t, http.StatusBadRequest, "HTTPS")
}

func TestStalledClientsAreClosedAndHoldUpNoOne(t *testing.T) {
	t.Parallel()
	opts := healthyOptions(startUpstream(t))
	plain := listen(t, opts)
	opts.TLS = func() *tls.Config { return new(tls.Config) }
	encrypted := listen(t, opts)

	stall := func(s *Server, sent string) net.Conn {
		conn, err := net.Dial("tcp", hostPort(s))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		conn.SetDeadline(time.Now().Add(3 * readTimeout))
		if _, err := io.WriteString(conn, sent); err != nil {
			t.Fatal(err)
		}
		return conn
	}
	stalled := map[string]net.Conn{
		"handshake": stall(encrypted, ""),
		"header":    stall(plain, "GET /metrics HTTP/1.1\r\n"),
		"body":      stall(plain, "POST /-/reload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"),
	}
	call(t, plain, "GET /-/healthy").want(t, http.StatusOK, "healthy")
	for where, conn := range stalled {
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a client that stalls in the %s is kept", where)
		}
	}
}

func TestShutdownFreesTheAddress(t *testing.T) {
	opts := healthyOptions(startUpstream(t))
	s := listen(t, opts)
	opts.Address = s.Addr().String()
	if _, err := Listen(opts); err == nil || !strings.Contains(err.Error(), opts.Address) {
		t.Fatalf("listening on a taken address: %v", err)
	}
	if err := s.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	call(t, listen(t, opts), "GET /-/healthy").want(t, http.StatusOK, "healthy")
}

func TestShutdownAnswersAConnectionThatHasYetToAsk(t *testing.T) {
	s := listen(t, healthyOptions(startUpstream(t)))
	conn, err := net.Dial("tcp", hostPort(s))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	call(t, s, "GET /-/healthy").want(t, http.StatusOK, "healthy") // so the one before has been accepted
	stopped := make(chan error)
	go func() { stopped <- s.Shutdown(t.Context()) }()
	redistest.Eventually(t, "the port to close", func() bool {
		late, err := net.Dial("tcp", hostPort(s))
		return err != nil || late.Close() != nil
	})
	_, _ = io.WriteString(conn, "GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n\r\n")
	reply, _ := io.ReadAll(conn)
	if err := <-stopped; err != nil || !strings.HasPrefix(string(reply), "HTTP/1.1 200") {
		t.Errorf("got %q; error: %v", reply, err)
	}
}
