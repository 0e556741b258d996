package keyspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"weir/internal/upstream"
	"weir/rules"
)

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// A Search looks for the streams that have a text in their name, on every primary and
// in every database. It opens none of them, so it does not change what Redis evicts.
type Search struct {
	Text  string // literal
	Rules *rules.Set
	Pacer *Pacer

	// It stops at the end of the page of keys in which it reaches either.
	Enough int
	Time   time.Duration
}

// Found is the result of one run of a [Search]. As with SCAN, a stream may come twice.
type Found struct {
	Streams  []*Stream // unopened; Bytes is 0 if there was no time to ask
	Failures []Failure // the servers and databases that were passed over
	Next     Cursor    // zero if the search has reached the end
}

// A Cursor is where a [Search] goes on. The zero Cursor is the start.
type Cursor struct {
	place
	scan uint64
}

const cursorFormat = "%d,%d,%q"

// String returns a text for [ParseCursor], which is empty for the zero Cursor.
func (c Cursor) String() string {
	if c == (Cursor{}) {
		return ""
	}
	return fmt.Sprintf(cursorFormat, c.db, c.scan, c.server)
}

// ParseCursor reads what [Cursor.String] wrote.
func ParseCursor(text string) (c Cursor, err error) {
	if text != "" {
		_, err = fmt.Sscanf(text, cursorFormat, &c.db, &c.scan, &c.server)
	}
	return c, err
}

// ErrStaleCursor says that a cursor's server is no longer a primary.
var ErrStaleCursor = errors.New("the primaries have changed")

// Run searches from a cursor. It fails only with [ErrStaleCursor].
func (s *Search) Run(ctx context.Context, u *upstream.Upstream, from Cursor) (*Found, error) {
	inTime, cancel := context.WithTimeout(ctx, s.Time)
	defer cancel()
	run, primaries := searchRun{Search: s, inTime: inTime}, u.Primaries()
	if from != (Cursor{}) {
		i := slices.IndexFunc(primaries, func(n *upstream.Node) bool { return n.Addr() == from.server })
		if i < 0 {
			return nil, ErrStaleCursor
		}
		primaries = primaries[i:]
	}
	if len(primaries) == 0 {
		run.Failures = []Failure{{Cause: Unreachable, Error: errNoPrimary.Error()}}
	}
	for _, node := range primaries {
		run.server(ctx, node, from)
		if run.Next != (Cursor{}) {
			break
		}
		from = Cursor{}
	}
	return &run.Found, nil
}

type searchRun struct {
	*Search
	Found
	inTime context.Context // bounds only the waits for the pacer, so no reply is given up half read
	begun  bool            // a run reads a page however late it is, so that the next one starts further on
}

func (r *searchRun) server(ctx context.Context, node *upstream.Node, from Cursor) {
	fail := func(db int, err error) {
		r.Failures = append(r.Failures, (&Database{Node: node}).Failure(Ref{DB: db}, err))
	}
	if node.Down() {
		fail(0, errors.New(node.Status().Error))
		return
	}
	if r.stopsAt(Cursor{place: place{server: node.Addr()}}) {
		return
	}
	indexes, err := databasesOf(ctx, node, r.Pacer, r.Rules)
	if err != nil {
		fail(0, err)
	}
	for _, index := range indexes {
		at := Cursor{place: place{node.Addr(), index}}
		if index < from.db {
			continue
		}
		if index == from.db {
			at.scan = from.scan
		}
		err := r.scan(ctx, &Database{node, index, r.Pacer}, at)
		if err != nil && !upstream.IsNoSuchDatabase(err) {
			fail(index, err)
		}
		if r.Next != (Cursor{}) || err != nil && CauseOf(err) == Unreachable {
			return
		}
	}
}

// stopsAt ends the run there if it has found enough, or has no time for another command.
func (r *searchRun) stopsAt(at Cursor) bool {
	if r.begun && (len(r.Streams) >= r.Enough || r.Pacer.wait(r.inTime) != nil) {
		r.Next = at
	}
	return r.Next != Cursor{}
}

func (r *searchRun) scan(ctx context.Context, d *Database, at Cursor) error {
	pattern := "*" + globEscaper.Replace(r.Text) + "*"
	count := min(scanCount, 100*r.Pacer.batch()) // on a small budget, a whole page would take long to pay for
	for !r.stopsAt(at) {
		r.begun = true
		reply, err := d.do(ctx, "SCAN", at.scan, "MATCH", pattern, "COUNT", count, "TYPE", "stream")
		if err != nil {
			return err
		}
		if len(reply.words) == 0 {
			return badReply{errors.New("SCAN gave no cursor")}
		}
		if _, err := fmt.Sscan(reply.words[0], &at.scan); err != nil {
			return badReply{fmt.Errorf("SCAN's cursor: %w", err)}
		}
		if err := r.add(ctx, d, reply.words[1:]); err != nil || at.scan == 0 {
			return err
		}
		r.Pacer.chargeWork(int64(count) * workPerKey)
	}
	return nil
}

func (r *searchRun) add(ctx context.Context, d *Database, keys []string) (err error) {
	for batch := range slices.Chunk(keys, r.Pacer.batch()) {
		var commands []command
		for _, key := range batch {
			commands = append(commands, command{"MEMORY", "USAGE", key})
		}
		var sizes []summary
		if err == nil && r.Pacer.wait(r.inTime) == nil {
			sizes, err = d.ask(ctx, commands...)
		}
		for i, key := range batch {
			s := &Stream{DB: d, Key: key, Rule: r.Rules.Match([]byte(key), d.Index), Unopened: true}
			if i < len(sizes) {
				s.Bytes = sizes[i].number()
			}
			r.Streams = append(r.Streams, s)
		}
	}
	return err
}
