package upstream

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"weir/rules"
)

const (
	probeInterval  = time.Second
	probeTimeout   = 3 * time.Second  // a server that is silent for so long is down, and its clock is forgotten
	redialInterval = 10 * time.Second // follows a name that moved while the old server stays up
)

var (
	errSilent    = errors.New("no answer within " + probeTimeout.String())
	errSilentTLS = errors.New("no answer to the TLS handshake within " + probeTimeout.String() + "; " + fixSilentTLS)
)

// facts are the outcome of one probe. They never change once published.
type facts struct {
	status       Status
	down         bool
	clock        clock
	capabilities rules.Server // but for Now
	access       access
	runID        string // empty if unknown
	unfit        error  // why the server, though up, must carry no clients
}

// A prober questions one server over a connection that it keeps between probes.
type prober struct {
	server *server

	client       *redis.Client // nil when not connected
	hangUp       func()
	connected    time.Time
	login        *login // the account's when it connected
	access       access
	capabilities rules.Server // as learned on this connection

	infoDenied time.Time // when INFO last was
	tenure     tenure
}

// probe returns new facts. Those of a failure hold nothing that was known before, but Since.
func (p *prober) probe(ctx context.Context, suspected bool) *facts {
	f := p.findOut(ctx, suspected)
	f.status.Since = p.tenure.follow(f)
	return f
}

func (p *prober) findOut(ctx context.Context, suspected bool) *facts {
	kept := p.client != nil && !suspected && time.Since(p.connected) < redialInterval && p.login.term.Err() == nil
	f, err := p.attempt(ctx, !kept)
	if err != nil && kept && !isTimeout(err) {
		f, err = p.attempt(ctx, true) // perhaps only the connection was lost
	}
	if err == nil {
		return f
	}
	p.disconnect()
	switch {
	case isTimeout(err) && errors.Is(err, errHandshake):
		err = errSilentTLS
	case isTimeout(err):
		err = errSilent
	}
	return &facts{status: Status{Address: p.server.addr, Error: describe(err), Promoted: true}, down: true}
}

func (p *prober) attempt(ctx context.Context, redial bool) (*facts, error) {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if redial {
		access, err := p.server.checkAccess(limited, p.access)
		switch {
		case err == nil:
			p.connect(ctx, access)
		case p.client != nil && outOfConnections(err):
			// The clients that are connected still need the clock.
		default:
			return nil, err
		}
	}
	return p.ask(limited)
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

func outOfConnections(err error) bool {
	return errors.Is(err, errFull) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func (p *prober) connect(ctx context.Context, access access) {
	p.disconnect()
	options := p.server.options(0)
	options.ConnMaxLifetime = 0
	options.OnConnect = func(context.Context, *redis.Conn) error {
		p.capabilities = rules.Server{} // go-redis also reconnects unasked, maybe to another server
		return nil
	}
	p.client, p.hangUp = p.server.connect(ctx, options)
	p.connected, p.access, p.login = time.Now(), access, p.server.account.current.Load()
}

func (p *prober) disconnect() {
	if p.client != nil {
		p.hangUp()
		p.client = nil
	}
}

// ask fails only if the server does not answer. A refusal is an answer.
func (p *prober) ask(ctx context.Context) (*facts, error) {
	f := &facts{status: Status{Address: p.server.addr, Up: true, Promoted: true}, access: p.access}
	for _, question := range []struct {
		ask             func(context.Context, *facts) error
		command, permit string
	}{
		{p.askRole, "HELLO", "+hello"},
		{p.askClock, "TIME", "+time"},
		{p.askCapabilities, "COMMAND DOCS", "+command|docs"},
		{p.askInfo, "INFO", "+info"},
	} {
		err := question.ask(ctx, f)
		if err == nil {
			continue
		}
		reply, refused := refusal(err)
		if !refused {
			return nil, err
		}
		if isLoginFailure(reply) {
			f.status.Denied = []Denial{{
				What: "login: " + firstSentence(reply),
				Fix:  "set username and password in the upstream block to those of an enabled Redis user",
			}}
			break
		}
		var fix string
		switch code, _, _ := strings.Cut(reply, " "); code {
		case "NOPERM":
			fix = "let weir's Redis user run it: ACL SETUSER <user> " + question.permit
		case "BUSY":
			fix = "wait for the script to end, or kill it"
		default:
			fix = "make " + question.command + " available on this server"
		}
		f.status.Denied = append(f.status.Denied, Denial{What: question.command + ": " + firstSentence(reply), Fix: fix})
	}
	f.noteDefects()

	switch {
	case f.access.named:
		f.unfit = ErrCertificateLogin
	case f.status.Role == Replica && p.server.node.upstream.Topology() == Sentineled:
		f.unfit = errNotPrimary
	}
	if f.unfit != nil {
		f.status.Error = f.unfit.Error()
	}
	return f, nil
}

func isLoginFailure(reply string) bool {
	return strings.HasPrefix(reply, "NOAUTH") || strings.HasPrefix(reply, "WRONGPASS")
}

func firstSentence(reply string) string {
	sentence, _, _ := strings.Cut(reply, ". ")
	return strings.TrimSuffix(sentence, ".")
}

// askRole uses HELLO, which no ACL can deny.
func (p *prober) askRole(ctx context.Context, f *facts) error {
	reply, err := p.client.Do(ctx, "HELLO").Result()
	if err != nil {
		return err
	}
	hello := fields(reply)
	f.status.Server, _ = hello["server"].(string)
	f.status.Version, _ = hello["version"].(string)
	switch hello["role"] {
	case "master":
		f.status.Role = Primary
	case "replica":
		f.status.Role = Replica
	}
	if p.server.node.upstream.Topology() == Standalone {
		switch hello["mode"] {
		case "cluster":
			f.status.Part = Clustered
			f.status.Warning = "this is a cluster node: it tells clients the nodes' addresses, so they can bypass weir; use a cluster block in place of address"
		case "sentinel":
			f.status.Part = Sentineled
			f.status.Warning = "this is a Sentinel: it tells clients the primary's address, so they can bypass weir; use a sentinel block in place of address"
		}
	}
	return nil
}

func (p *prober) askClock(ctx context.Context, f *facts) error {
	reading, err := p.client.Time(ctx).Result()
	if err == nil {
		f.clock = clock{reading: reading, received: time.Now()}
	}
	return err
}

// askCapabilities reads XADD's own documentation, since version numbers mean different things on Redis and Valkey.
func (p *prober) askCapabilities(ctx context.Context, f *facts) error {
	if !p.capabilities.Known {
		docs, err := p.client.Do(ctx, "COMMAND", "DOCS", "XADD").Result()
		reply, _ := refusal(err)
		switch {
		case err == nil: // COMMAND DOCS and ms-* IDs both came with 7.0
			p.capabilities = rules.Server{
				Known:       true,
				AutoSeq:     true,
				References:  hasToken(docs, "ACKED"),
				Idempotency: hasToken(docs, "IDMP"),
			}
		case strings.HasPrefix(strings.ToLower(reply), "err unknown subcommand"):
			p.capabilities = rules.Server{Known: true}
		default:
			return err
		}
	}
	f.capabilities = p.capabilities
	return nil
}

// noteDefects goes by the version, since no command shows a defect without doing its harm.
// Later lines of Redis are not trusted with an exact MINID: a patch release may have 8.8's loader.
func (f *facts) noteDefects() {
	server, version := f.status.Server, f.status.Version
	f.capabilities.ExactMinID = server == "valkey" || server == "redis" && f.status.AtLeast(7, 0) && !f.status.AtLeast(7, 1)
	f.capabilities.AckedCrashes = server == "redis" && version == "8.2.0"
}

// hasToken looks for a keyword among a command's arguments, however deeply they nest.
func hasToken(docs any, token string) bool {
	parts, ok := docs.([]any)
	return ok && (fields(docs)["token"] == token ||
		slices.ContainsFunc(parts, func(part any) bool { return hasToken(part, token) }))
}
