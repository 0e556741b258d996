package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A stream is the test's own record of one key, made only of the replies that its clients got.
// The key is also the name of its rule, so that weir's series for a rule are the stream's alone.
type stream struct {
	key string

	// writing is held across each batch of XADDs. Whoever else holds it sees the stream stand still.
	writing sync.Mutex

	mu      sync.Mutex
	added   []string        // IDs, in order
	deleted map[string]bool // by XDEL
	groups  []*group
}

// A group is the record of one consumer group. Its stream's mu guards the maps.
type group struct {
	*stream
	name     string
	given    map[string]bool
	finished map[string]bool
	skipped  map[string]bool // passed over by SETID while they were in the stream
}

func newStream(key string) *stream { return &stream{key: key, deleted: map[string]bool{}} }

// newGroup creates a group through c, before the stream's first entry.
func (s *stream) newGroup(t *testing.T, c *conn, name string) *group {
	t.Helper()
	c.want(t, fmt.Sprintf("XGROUP CREATE %s %s $ MKSTREAM", s.key, name), "+OK")
	g := &group{stream: s, name: name, given: map[string]bool{}, finished: map[string]bool{}, skipped: map[string]bool{}}
	s.groups = append(s.groups, g)
	return g
}

// keyField is an entry's one field. Its value is the stream's key.
const keyField = "in"

// xadds returns n XADDs, which have options before the ID.
func (s *stream) xadds(n int, options string) []string {
	return slices.Repeat([]string{fmt.Sprintf("XADD %s %s * %s %[1]s", s.key, options, keyField)}, n)
}

// entries returns the IDs of a stream's entries that have a body in a reply, whatever the reply's shape and protocol.
func (s *stream) entries(reply string) (ids []string) {
	lines := strings.Split(reply, "\r\n") // ..., ID, *2, $2, in, $N, key, ...
	for i, line := range lines {
		if line == keyField && lines[i+2] == s.key {
			ids = append(ids, lines[i-3])
		}
	}
	return ids
}

// noteAdded records the replies to XADDs, and ignores any other.
func (s *stream) noteAdded(replies []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, reply := range replies {
		if id := bulk(reply); id != "" {
			s.added = append(s.added, id)
		}
	}
}

// noteGiven records the entries in replies to XREADGROUP, and returns their IDs.
func (g *group) noteGiven(replies []string) []string {
	ids := g.entries(strings.Join(replies, ""))
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range ids {
		g.given[id] = true
	}
	return ids
}

func (g *group) noteFinished(ids []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range ids {
		g.finished[id] = true
	}
}

// finishedBut reports whether every group has finished the n entries that come before the newest n.
func (s *stream) finishedBut(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.added[max(0, len(s.added)-2*n):max(0, len(s.added)-n)] {
		if slices.ContainsFunc(s.groups, func(g *group) bool { return !g.finished[id] }) {
			return false
		}
	}
	return true
}

// A truth is what became of the entries that have left a stream, for one group.
type truth struct {
	lost    int // removed by a trim, and never given to the group
	dropped int // never given either, but skipped by SETID or removed by XDEL
	read    int // removed by a trim after the group was given them

	first, last string // the IDs of those that are lost
}

// truths compares the record with what Redis still holds. The stream's clients must have stopped.
func (s *stream) truths(t *testing.T, direct *conn) map[*group]truth {
	t.Helper()
	held := map[string]bool{}
	for _, id := range s.entries(direct.want(t, "XRANGE "+s.key+" - +", "*")) {
		held[id] = true
	}
	all := map[*group]truth{}
	for _, g := range s.groups {
		var sum truth
		for _, id := range s.added {
			switch {
			case g.given[id]:
				if !held[id] && !s.deleted[id] {
					sum.read++
				}
			case g.skipped[id] || s.deleted[id]:
				sum.dropped++
			case !held[id]:
				sum.lost++
				sum.first, sum.last = cmp.Or(sum.first, id), id
			}
		}
		all[g] = sum
	}
	return all
}
