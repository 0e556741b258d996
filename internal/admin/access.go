package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// access decides who may use the routes that show key names or change anything.
//
// It goes by the address that the port is bound to, never by the peer's: behind a
// service mesh or a reverse proxy, every peer looks local.
type access struct {
	username, password string
	loopback           bool
}

func newAccess(username, password string, bound net.Addr) access {
	tcp, ok := bound.(*net.TCPAddr)
	return access{username: username, password: password, loopback: ok && tcp.IP.IsLoopback()}
}

func (a access) hasCredentials() bool { return a.username != "" || a.password != "" }

func (a access) guard(next http.Handler) http.Handler {
	const fix = "Set username and password in the admin block, and restart weir."
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case a.hasCredentials() && a.loggedIn(r):
			next.ServeHTTP(w, r)
		case a.hasCredentials():
			// A challenge would leave the page's request hanging behind a login prompt, as if weir were silent.
			if r.Header.Get("X-Requested-With") != "fetch" {
				w.Header().Set("WWW-Authenticate", `Basic realm="weir", charset="UTF-8"`)
			}
			http.Error(w, "This needs the admin block's username and password.", http.StatusUnauthorized)
		case !a.loopback:
			http.Error(w, "The admin port listens beyond loopback and has no credentials, so it serves only "+
				"/metrics, /-/healthy and /-/ready. "+fix, http.StatusForbidden)
		case !localHost(r.Host):
			http.Error(w, "The admin port has no credentials, so it answers only to localhost or an IP address. "+fix,
				http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (a access) loggedIn(r *http.Request) bool {
	username, password, ok := r.BasicAuth()
	return ok && sameSecret(username, a.username)&sameSecret(password, a.password) == 1
}

// sameSecret compares digests, so that its time gives away neither content nor length.
func sameSecret(given, want string) int {
	g, w := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(want))
	return subtle.ConstantTimeCompare(g[:], w[:])
}

// localHost reports whether a Host header is one that an outside web page cannot have
// pointed at this machine by rebinding its own DNS name.
func localHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost")
}
