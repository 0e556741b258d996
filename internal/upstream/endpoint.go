package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	dialTimeout    = 5 * time.Second  // with name resolution and the TLS handshake
	commandTimeout = 10 * time.Second // for weir's own commands, unless their context ends sooner
	connLifetime   = time.Minute      // of weir's own connections, so that they follow a name that moved
)

// A server without TLS takes a handshake for the start of a command, and waits for the rest.
const fixSilentTLS = "check that the server uses TLS on this port"

var errHandshake = errors.New("TLS handshake")

// An endpoint is an address and what it takes to talk to it.
type endpoint struct {
	addr     string
	hostname func() string // the name that the server announces, if any; may be nil
	account  *account
	tls      func() *tls.Config
}

func (u *Upstream) endpoint(addr string) endpoint {
	return endpoint{addr: addr, account: u.account, tls: u.config.TLS}
}

func (u *Upstream) sentinel(addr string) endpoint {
	return endpoint{addr: addr, account: u.sentinelAccount, tls: u.config.Sentinel.TLS}
}

// dial also returns the client certificate on offer, or "".
func (e endpoint) dial(ctx context.Context) (conn net.Conn, certificate string, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	network, addr := "tcp", e.addr
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
	}
	conn, err = new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil || e.tls == nil {
		return conn, "", err
	}

	config := e.tls().Clone()
	config.ServerName = cmp.Or(config.ServerName, e.serverName())
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, "", fmt.Errorf("%w with %s: %w", errHandshake, e.addr, err)
	}
	if len(config.Certificates) > 0 {
		certificate = string(config.Certificates[0].Certificate[0])
	}
	return secured, certificate, nil
}

func (e endpoint) serverName() string {
	host, _, _ := net.SplitHostPort(e.addr)
	if e.hostname != nil {
		return cmp.Or(e.hostname(), host)
	}
	return host
}

// options describe a client that logs in as weir, never retries, and sends no command
// of its own that an ACL would have to allow.
func (e endpoint) options(db int) *redis.Options {
	return &redis.Options{
		Addr: e.addr,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, _, err := e.dial(ctx)
			return conn, err
		},
		CredentialsProvider: func() (username, password string) {
			l := e.account.current.Load()
			return l.username, l.password
		},
		AuthEmptyPassword:     true, // if there is a username
		DB:                    db,
		Protocol:              2,
		DisableIdentity:       true,
		MaxRetries:            -1,
		DialerRetries:         1,
		ReadTimeout:           commandTimeout,
		ContextTimeoutEnabled: true,
		PoolSize:              32,
		PipelinePoolSize:      -1,
		ConnMaxLifetime:       connLifetime,
	}
}

func (e endpoint) newClient(options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	client.AddHook(renewer{e})
	return client
}

// connect returns a client and the function that closes it. It is closed too when ctx ends,
// which is the only way to interrupt a read.
func (e endpoint) connect(ctx context.Context, options *redis.Options) (client *redis.Client, hangUp func()) {
	client = e.newClient(options)
	stop := context.AfterFunc(ctx, func() { client.Close() })
	return client, func() {
		stop()
		client.Close()
	}
}

// refusal returns Redis's error reply, if err is one, less the arguments that it may echo.
func refusal(err error) (reply string, ok bool) {
	refused, ok := errors.AsType[redis.Error](err)
	if !ok {
		return "", false
	}
	reply, _, _ = strings.Cut(refused.Error(), ", with args beginning with")
	return reply, true
}

// describe returns text for err that cannot hold a password.
func describe(err error) string {
	if reply, ok := refusal(err); ok {
		return reply
	}
	return err.Error()
}

// IsNoSuchDatabase reports whether err is a server's refusal to select a database that it does not have.
func IsNoSuchDatabase(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "out of range") || strings.Contains(err.Error(), "cluster mode"))
}

// describeFirst is describe for a command that may have had to dial.
// On a timeout, go-redis does not say how far the dial got.
func (e endpoint) describeFirst(err error) string {
	if e.tls != nil && isTimeout(err) {
		return "no answer in time, perhaps to the TLS handshake; " + fixSilentTLS
	}
	return describe(err)
}

// fields reads a map as RESP2 sends it: keys and values in turn.
func fields(reply any) map[string]any {
	list, _ := reply.([]any)
	byName := make(map[string]any, len(list)/2)
	for ; len(list) >= 2; list = list[2:] {
		if name, ok := list[0].(string); ok {
			byName[name] = list[1]
		}
	}
	return byName
}

type debugLogger struct{ log *slog.Logger }

func (l debugLogger) Printf(ctx context.Context, format string, args ...any) {
	if l.log.Enabled(ctx, slog.LevelDebug) {
		l.log.DebugContext(ctx, "go-redis", "detail", fmt.Sprintf(format, args...))
	}
}
