package compattest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"

	"weir/internal/redistest"
)

// A weir is a running `weir run`, with the addresses of its first listener and of its admin port.
type weir struct {
	*redistest.Weir
	addr, admin string
	kept        *http.Transport // holds a connection to the admin port, which outlasts the port in a drain
}

// startWeir adds a listener and an admin port to the given blocks, and runs them.
func startWeir(t *testing.T, blocks string) weir {
	t.Helper()
	w := weir{addr: freeAddr(t), admin: freeAddr(t), kept: new(http.Transport)}
	t.Cleanup(w.kept.CloseIdleConnections)
	w.Weir = redistest.StartWeir(t, fmt.Sprintf(`
listen { address = %q }
admin {
  address      = %q
  username     = "ops"
  password     = "secret"
  allow_reload = true
}
%s`, w.addr, w.admin, blocks))
	return w
}

// editConfig replaces some text in weir's configuration file.
func (w weir) editConfig(t *testing.T, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(w.ConfigPath)
	must(t, err)
	before, after, found := strings.Cut(string(text), old)
	if !found {
		t.Fatalf("the configuration has no %q", old)
	}
	must(t, os.WriteFile(w.ConfigPath, []byte(before+replacement+after), 0o600))
}

// dial returns a client that sends nothing of its own accord, and never reconnects.
func dial(t *testing.T, addr string) redis.Conn {
	t.Helper()
	conn, err := redis.Dial("tcp", addr, redis.DialReadTimeout(patience))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

type response struct {
	status      int
	contentType string
	body        []byte
}

// ask sends the admin port a request, with its login.
func (w weir) ask(t *testing.T, method, target string) response {
	t.Helper()
	r, err := requestVia(w.kept, method, "http://ops:secret@"+w.admin+target)
	must(t, err)
	return r
}

func isReady(admin string) bool {
	r, err := request("GET", "http://"+admin+"/-/ready")
	return err == nil && r.status == http.StatusOK
}

func request(method, url string) (response, error) {
	return requestVia(&http.Transport{DisableKeepAlives: true}, method, url)
}

func requestVia(transport *http.Transport, method, url string) (response, error) {
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		return response{}, err
	}
	client := http.Client{Timeout: patience, Transport: transport}
	r, err := client.Do(req)
	if err != nil {
		return response{}, err
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	return response{r.StatusCode, r.Header.Get("Content-Type"), body}, err
}
