package upstream

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// NoTouch is a server's answer to CLIENT NO-TOUCH ON, which keeps a connection's
// reads from counting as uses of their keys under LRU and LFU eviction.
type NoTouch uint8

// The answers.
const (
	NoTouchMissing NoTouch = iota // it came with Redis 7.2
	NoTouchDenied
	NoTouchOn
)

// NoTouch says whether the connections of [Node.Client] have it. It fails only if the server does not answer.
func (n *Node) NoTouch(ctx context.Context) (NoTouch, error) {
	s := n.current.Load()
	answer, err := s.askNoTouch(ctx, s.client(0).Process)
	if denied := s.noTouchDenied.Load(); answer == NoTouchOn && denied != nil && time.Since(*denied) < connLifetime {
		return NoTouchDenied, nil // connections from before it was granted may still be open
	}
	return answer, err
}

func (s *server) askNoTouch(ctx context.Context, process func(context.Context, redis.Cmder) error) (NoTouch, error) {
	if known := s.facts.Load().capabilities; known.Known && !known.AutoSeq {
		return NoTouchMissing, nil // Redis 6.2 would put the attempt in its ACL LOG
	}
	err := process(ctx, redis.NewStatusCmd(ctx, "CLIENT", "NO-TOUCH", "ON"))
	switch reply, refused := refusal(err); {
	case err == nil:
		return NoTouchOn, nil
	case !refused:
		return NoTouchMissing, err
	case strings.HasPrefix(reply, "NOPERM"):
		s.noTouchDenied.Store(new(time.Now()))
		return NoTouchDenied, nil
	}
	return NoTouchMissing, nil
}
