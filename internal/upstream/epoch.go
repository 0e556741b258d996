package upstream

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

var epochs atomic.Uint64

// A process is one run of Redis.
type process struct {
	id    string // empty until one has told it
	epoch uint64
}

// Epoch changes when the node's data may have gone back: it has restarted, or another server has taken
// its place. No two nodes share one. It has changed by the time that [Node.Client] gets a reply from
// the new process. If INFO is denied, only a failover that Sentinel announces changes it.
func (n *Node) Epoch() uint64 { return n.current.Load().process.Load().epoch }

// noteProcess is called for each new connection, since no connection outlives a process.
func (s *server) noteProcess(ctx context.Context, conn *redis.Conn) error {
	info := conn.InfoMap(ctx, "server")
	if _, refused := refusal(info.Err()); refused {
		return nil
	}
	if info.Err() != nil {
		return info.Err()
	}
	switch known, id := s.process.Load(), info.Item("Server", "run_id"); known.id {
	case id:
	case "":
		s.process.CompareAndSwap(known, &process{id, known.epoch})
	default:
		s.process.CompareAndSwap(known, &process{id, epochs.Add(1)})
	}
	return nil
}
