package ceiling

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"weir/internal/upstream"
)

// ask has a stream's length read. Each database has at most one goroutine for that, which sends what has gathered in one pipeline.
func (t *Table) ask(s *Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	queue, running := t.queues[s.database]
	t.queues[s.database] = append(queue, s)
	if !running {
		t.workers.Go(func() { t.serve(s.database) })
	}
}

func (t *Table) serve(d database) {
	for streams := t.next(d); len(streams) > 0; streams = t.next(d) {
		keys, answered := make([]string, len(streams)), make([]int64, len(streams))
		for i, s := range streams {
			keys[i], answered[i] = s.key, s.beforeAsking(t.clock())
		}
		began := t.clock()
		replies := d.lengths(t.ctx, keys)
		t.noteSilence(d, replies[0].isSilent() && t.clock()-began > maxWait/2)
		for i, s := range streams {
			r := replies[i]
			rule := s.learn(r.outcome(), r.length, answered[i], t.clock())
			t.noteReply(rule.Name, s, r)
		}
	}
}

// next takes a database's queue. If that is empty, its goroutine must end.
func (t *Table) next(d database) []*Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	streams := t.queues[d]
	t.queues[d] = nil
	if len(streams) == 0 {
		delete(t.queues, d)
	}
	return streams
}

func (t *Table) noteSilence(d database, silent bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if silent {
		t.silent[d] = true
	} else {
		delete(t.silent, d)
	}
}

// isSilent keeps a pipeline to many streams from waiting for each in turn.
func (t *Table) isSilent(d database) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.silent[d]
}

// A reply is what XLEN gave for one key.
type reply struct {
	length int64
	err    error
}

// code returns the first word of an error reply; empty for anything else.
func (r reply) code() string {
	refusal, ok := errors.AsType[redis.Error](r.err)
	if !ok {
		return ""
	}
	code, _, _ := strings.Cut(refusal.Error(), " ")
	return code
}

func (r reply) isSilent() bool { return r.err != nil && r.code() == "" }

func (r reply) outcome() outcome {
	switch r.code() {
	case "MOVED", "ASK", "TRYAGAIN", "REDIRECT", "CLUSTERDOWN", "MASTERDOWN", "LOADING", "BUSY", "WRONGTYPE":
		return elsewhere
	}
	switch {
	case r.err == nil:
		return counted
	case r.isSilent():
		return unanswered
	case upstream.IsNoSuchDatabase(r.err):
		return elsewhere
	}
	return failed
}

// lengths returns a reply for each of the keys, of which there is at least one.
func (d database) lengths(ctx context.Context, keys []string) []reply {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	replies := d.xlen(ctx, keys, false)
	if replies[0].isSilent() { // the connection may have been a dead one
		replies = d.xlen(ctx, keys, false)
	}

	// A node that imports a slot takes the XADDs that follow ASKING, and redirects all else.
	var moved []string
	for i, r := range replies {
		if r.code() == "MOVED" {
			moved = append(moved, keys[i])
		}
	}
	if len(moved) > 0 {
		imported := d.xlen(ctx, moved, true)
		for i, r := range replies {
			if r.code() == "MOVED" {
				replies[i], imported = imported[0], imported[1:]
			}
		}
	}
	return replies
}

func (d database) xlen(ctx context.Context, keys []string, asking bool) []reply {
	pipe, commands := d.node.Client(d.index).Pipeline(), make([]*redis.Cmd, len(keys))
	for i, key := range keys {
		if asking {
			pipe.Do(ctx, "ASKING")
		}
		commands[i] = pipe.Do(ctx, "XLEN", key)
	}
	_, err := pipe.Exec(ctx)
	replies := make([]reply, len(keys))
	for i, c := range commands {
		replies[i].length, replies[i].err = c.Int64()
		if c.Err() == nil && c.Val() == nil && err != nil { // a refused login or SELECT is no command's own error
			replies[i].err = err
		}
	}
	return replies
}
