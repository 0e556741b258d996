package proxy

import (
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
	"weir/proxy/internal/sock"
)

const (
	drainPoll    = 25 * time.Millisecond
	unblockPause = 400 * time.Millisecond // at most, between attempts on one read

	unblockTimeout = time.Second // for each round of questions to a server

	// hangUpAfter is how long a read that cannot be unblocked has to end by itself.
	// On a busy stream, where hanging up could cross an entry, it will have.
	hangUpAfter = time.Second

	quit = "*1\r\n$4\r\nQUIT\r\n"
)

// newcomerGrace is how long a client is served in any case. One that connects for a
// few commands would otherwise be as good as refused. Tests change it.
var newcomerGrace = 500 * time.Millisecond

var errUnlisted = errors.New("CLIENT LIST does not show weir's address, as behind NAT or on a Unix socket")

// A drain retires the sessions: each forwarder stops between transactions, and each relay once every
// request has its reply. A blocked read may never have one, so the drain releases it.
//
// Closing its connection, even by half, is not safe: Redis may hand it an entry in the same round of its
// event loop, and then drops the reply. So weir finds the connection in CLIENT LIST, sends QUIT behind the
// read, and repeats CLIENT UNBLOCK until Redis closes. The relay drops the UNBLOCKED errors and QUIT's OK, and
// passes on anything else: Redis 6.2 and 7.0 give that error to a read that CLIENT PAUSE holds, and run it later all the same.
type drain struct {
	server  *Server
	blocked map[*session]*blockedRead
	failLog rate.Sometimes
}

type blockedRead struct {
	since  time.Duration
	next   time.Duration // of the attempts to unblock it
	id     string        // Redis's for the connection; empty until known
	missed bool          // CLIENT LIST has once not had it, as happens when the read has just ended
	stuck  bool          // it cannot be unblocked
}

// drain returns when ctx ends.
func (s *Server) drain(ctx context.Context) {
	d := drain{server: s, blocked: make(map[*session]*blockedRead), failLog: rate.Sometimes{First: 1}}
	for ctx.Err() == nil {
		d.step(ctx, uptime())
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
		}
	}
}

func (d *drain) step(ctx context.Context, now time.Duration) {
	byNode := make(map[*upstream.Node][]*session)
	for _, s := range d.server.sessionsWhere(func(s *session) bool { return now-s.began >= newcomerGrace }) {
		s.retire(closedDrain)
		if !s.sealed.Load() || s.hungUp.Load() {
			continue
		}
		switch kind, read := s.tracker.LastRead(), d.blocked[s]; {
		case kind == pairing.NoLastRead:
		case read == nil: // most reads do not block, and have ended by the next step
			d.blocked[s] = &blockedRead{since: now}
		case now < read.next:
		case !read.stuck:
			read.next = now + min(now-read.since, unblockPause)
			byNode[s.node] = append(byNode[s.node], s)
		case kind == pairing.KeepingRead && now-read.since >= hangUpAfter:
			sock.CloseWrite(sock.Bare(s.own.Conn)) // a reply that Redis has sent still arrives
		}
	}
	for node, sessions := range byNode {
		if err := d.unblock(ctx, node.Client(0), sessions); isDenial(err) {
			d.giveUp(err, "give weir's Redis user a working login, +client|list and +client|unblock", sessions...)
		}
	}
}

// unblock leaves a read that has not blocked yet to a later step.
func (d *drain) unblock(ctx context.Context, client *redis.Client, sessions []*session) error {
	ctx, cancel := context.WithTimeout(ctx, unblockTimeout)
	defer cancel()
	if err := d.identify(ctx, client, sessions); err != nil {
		return err
	}
	pipe := client.Pipeline()
	for _, s := range sessions {
		if id := d.blocked[s].id; id != "" {
			pipe.Do(ctx, "CLIENT", "UNBLOCK", id, "ERROR") // TIMEOUT would crash some servers while they are paused
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

// identify finds the IDs that are not known yet, and sends QUIT behind each read that gets one.
func (d *drain) identify(ctx context.Context, client *redis.Client, sessions []*session) error {
	unknown := slices.DeleteFunc(slices.Clone(sessions), func(s *session) bool { return d.blocked[s].id != "" })
	if len(unknown) == 0 {
		return nil
	}
	list, err := client.ClientList(ctx).Result()
	if err != nil {
		return err
	}
	ids := idsByAddress(list)
	for _, s := range unknown {
		read := d.blocked[s]
		read.id = ids[s.own.LocalAddr().String()]
		switch {
		case read.id != "":
			s.tracker.Release()
			_, _ = io.WriteString(s.own.Conn, quit) // if that fails, so does the relay's read
		case read.missed:
			d.giveUp(errUnlisted, "reach Redis over TCP with no NAT, or have consumers block for less than drain_timeout", s)
		default:
			read.missed = true
		}
	}
	return nil
}

// isDenial reports whether err will last, unlike BUSY or a timeout.
func isDenial(err error) bool {
	return redis.IsAuthError(err) || redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown") || redis.HasErrorPrefix(err, "Unknown")
}

var listedClient = regexp.MustCompile(`(?m)^id=(\d+) addr=(\S+) `)

func idsByAddress(list string) map[string]string {
	ids := make(map[string]string)
	for _, match := range listedClient.FindAllStringSubmatch(list, -1) {
		ids[match[2]] = match[1]
	}
	return ids
}

func (d *drain) giveUp(cause error, fix string, sessions ...*session) {
	for _, s := range sessions {
		d.blocked[s].stuck = true
	}
	d.failLog.Do(func() {
		d.server.log.Warn("cannot unblock waiting consumers, so the drain takes longer", "error", cause, "fix", fix)
	})
}
