package proxy

import (
	"bytes"
	"slices"
	"time"

	"weir/internal/loss"
	"weir/internal/traffic"
	"weir/proxy/internal/pairing"
	"weir/resp"
	"weir/rules"
)

// A readCache remembers a client's last XREADGROUP, since a consumer sends the same one again and again.
type readCache struct {
	raw    []byte
	detail *pairing.Detail
}

func (c *readCache) classify(r *resp.Request) (pairing.Kind, *pairing.Detail) {
	const longest = 2048
	if c.detail != nil && bytes.Equal(r.Raw, c.raw) {
		return pairing.XReadGroup, c.detail
	}
	kind, detail := pairing.Classify(pairing.XReadGroup, r)
	if len(r.Raw) <= longest {
		c.raw, c.detail = append(c.raw[:0], r.Raw...), detail
	}
	return kind, detail
}

// A groupReporter tells the sweeper which of a client's requests may deliver or finish entries, or move
// a group. It does so before they are sent, so that the sweeper knows which replies to wait for.
type groupReporter struct {
	traffic *traffic.Table // nil if nothing is noted
	reader  *traffic.Reader

	// The latest of a run of like reads.
	read    *pairing.Read
	db      int
	request uint64

	// A run of XACKs for one group.
	acking traffic.Consumer
	acked  int64
}

func (g *groupReporter) noteRead(read *pairing.Read, db int, request uint64, now time.Duration) {
	if read != g.read || db != g.db {
		g.flush(now)
	}
	g.read, g.db, g.request = read, db, request
}

func (g *groupReporter) flush(now time.Duration) {
	if g.read != nil && g.traffic != nil {
		for _, key := range g.read.Keys {
			g.traffic.Ask(consumerOf(g.read, key, g.db), g.reader, g.request, started.Add(now))
		}
	}
	g.read = nil
	g.flushAcks()
}

// noteAck notes the XACK or XACKDEL r.
func (g *groupReporter) noteAck(r *resp.Request, db int) {
	if g.traffic == nil || len(r.Args) < 4 || len(r.Args[1])+len(r.Args[2]) > 2*traffic.MaxKeyLen {
		return
	}
	if db != g.acking.DB || string(r.Args[1]) != g.acking.Key.Name || string(r.Args[2]) != g.acking.Group {
		g.flushAcks()
		g.acking = traffic.Consumer{Key: traffic.Key{DB: db, Name: string(r.Args[1])}, Group: string(r.Args[2])}
	}
	firstID := 3
	if i := slices.IndexFunc(r.Args[3:min(5, len(r.Args))], func(arg []byte) bool { return pairing.IsWord(arg, "ids") }); i >= 0 {
		firstID += i + 2 // XACKDEL has an option, IDS and a number first
	}
	g.acked += int64(max(0, r.Argc-firstID))
}

func (g *groupReporter) flushAcks() {
	if g.acked > 0 {
		g.traffic.Ack(g.acking, g.acked)
		g.acked = 0
	}
}

// noteGroup notes the XGROUP r.
func (g *groupReporter) noteGroup(r *resp.Request, db int, now time.Duration) {
	if g.traffic == nil || len(r.Args) < 4 {
		return
	}
	group := traffic.Consumer{Key: traffic.Key{DB: db, Name: string(r.Args[2])}, Group: string(r.Args[3])}
	switch {
	case pairing.IsWord(r.Args[1], "destroy"):
		g.traffic.Destroy(group, started.Add(now))
	case len(r.Args) < 5:
	case pairing.IsWord(r.Args[1], "setid"):
		to, _ := rules.ParseID(string(r.Args[4])) // "-" is the lowest too
		if pairing.IsWord(r.Args[4], "$", "+") {
			to = traffic.End
		}
		g.traffic.Move(group, to, started.Add(now))
	case !pairing.IsWord(r.Args[1], "create"):
	case pairing.IsWord(r.Args[4], "$"):
		g.traffic.Create(group, loss.AtEnd, started.Add(now))
	case pairing.IsWord(r.Args[4], "0", "0-0"):
		g.traffic.Create(group, loss.AtStart, started.Add(now))
	}
}

func consumerOf(read *pairing.Read, key string, db int) traffic.Consumer {
	return traffic.Consumer{Key: traffic.Key{DB: db, Name: key}, Group: read.Group, Name: read.Consumer}
}
