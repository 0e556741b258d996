package keyspace

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"weir/internal/upstream"
	"weir/rules"
)

const scanCount = 1000

// A Scope narrows a sweep or a plan. An empty list leaves all in.
type Scope struct {
	Rules     []string // streams for which one of these rules wins
	Keys      []string // whole names, not patterns
	Databases []int
}

// HasRule reports whether the streams of a rule, which may be nil, are in scope.
func (s Scope) HasRule(rule *rules.Rule) bool {
	return len(s.Rules) == 0 || rule != nil && slices.Contains(s.Rules, rule.Name)
}

// A Walk finds each stream in a scope once, on every primary and in every database, and inspects it.
type Walk struct {
	Rules func() *rules.Set
	Scope Scope
	Pacer *Pacer

	// Wary leaves unopened any stream that Redis might then evict later than it would have, even if a rule limits it.
	Wary bool

	// Name, if it is set, is given the keys in place of Each. No stream is inspected, and a key may come twice.
	Name func(key string)

	// Each is given a stream, and the error if it could not be read. The error that it
	// returns is passed to Fail. If Redis did not answer, the walk also leaves that server.
	Each func(context.Context, *Stream, error) error
	Fail func(Failure)

	cursors map[place]string // of the scans that are under way or have failed

	exposure *Exposure // of the server in hand
	complete bool
	seed     maphash.Seed
	seen     map[keyHash]struct{} // SCAN may repeat a key, and a key may move to another node
	found    map[string]bool      // of the scope's keys
}

// A place is a database of a server.
type place struct {
	server string
	db     int
}

// Run reports whether no database or server was passed over. It fails only if ctx ends.
// It may be called again, and then goes on where a failure stopped it.
func (w *Walk) Run(ctx context.Context, u *upstream.Upstream) (complete bool, err error) {
	w.seed, w.seen, w.found = maphash.MakeSeed(), make(map[keyHash]struct{}), make(map[string]bool)
	defer func() { w.seen = nil }()
	if w.cursors == nil {
		w.cursors = make(map[place]string)
	}
	primaries := u.Primaries()
	w.complete = len(primaries) > 0
	if !w.complete {
		w.Fail(Failure{Cause: Unreachable, Error: errNoPrimary.Error()})
	}
	for _, node := range primaries {
		if err := w.server(ctx, node); err != nil {
			return false, err
		}
	}
	for _, key := range w.Scope.Keys {
		if !w.found[key] && w.complete {
			w.Fail(Failure{Ref: NewRef(0, key, nil), Cause: Missing, Error: "no stream of this name is in scope"})
		}
	}
	return w.complete, nil
}

func (w *Walk) server(ctx context.Context, node *upstream.Node) error {
	exposure, err := ExposureOf(ctx, node)
	w.exposure = exposure
	indexes, named := w.Scope.Databases, len(w.Scope.Databases) > 0
	if err == nil && !named {
		indexes, err = databasesOf(ctx, node, w.Pacer, w.Rules())
	}
	if err != nil {
		return w.passOver(ctx, &Database{Node: node}, err)
	}
	for _, index := range indexes {
		d := &Database{node, index, w.Pacer}
		err := w.scan(ctx, d)
		if upstream.IsNoSuchDatabase(err) && !named {
			break // nor is there a higher one
		}
		if err == nil || CauseOf(err) == Denied && !w.covers(index) {
			continue
		}
		if fix, denied := databaseDenied(err, index); denied {
			err = fmt.Errorf("%w; %s", err, fix)
		}
		if stop := w.passOver(ctx, d, err); stop != nil || CauseOf(err) == Unreachable {
			return stop
		}
	}
	return nil
}

// passOver reports a database that cannot be walked, unless the whole walk is to stop.
func (w *Walk) passOver(ctx context.Context, d *Database, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	w.complete = false
	w.Fail(d.Failure(Ref{DB: d.Index}, err))
	return nil
}

func (w *Walk) covers(db int) bool {
	return slices.ContainsFunc(w.Rules().Rules(), func(r *rules.Rule) bool {
		return !r.Exempt && r.Covers(db) && w.Scope.HasRule(r)
	})
}

// scan has no MATCH: it would save Redis little, and streams without a rule are counted too.
// After a failure it goes on from there, and then from the start, which passes quickly over what has been seen.
func (w *Walk) scan(ctx context.Context, d *Database) error {
	if len(w.Scope.Keys) > 0 {
		return w.inspect(ctx, d, w.Scope.Keys)
	}
	at := place{d.Node.Addr(), d.Index}
	for fromStart := false; !fromStart; {
		fromStart = w.cursors[at] == ""
		for more := true; more; more = w.cursors[at] != "" {
			keys, err := w.nextPage(ctx, d, at)
			if err == nil {
				err = w.inspect(ctx, d, keys)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// nextPage returns the streams among the next keys, and moves the cursor on.
func (w *Walk) nextPage(ctx context.Context, d *Database, at place) ([]string, error) {
	reply, err := d.do(ctx, "SCAN", cmp.Or(w.cursors[at], "0"), "COUNT", scanCount, "TYPE", "stream")
	if err != nil {
		return nil, err
	}
	if len(reply.words) == 0 {
		return nil, errors.New("SCAN gave no cursor")
	}
	cursor, keys := reply.words[0], reply.words[1:]
	if cursor == "0" { // a short page, as a rule
		delete(w.cursors, at)
		return keys, nil
	}
	w.cursors[at] = cursor
	w.Pacer.chargeWork(int64(max(0, scanCount-len(keys))) * workPerKey) // the streams pay for being inspected
	return keys, nil
}

func (w *Walk) inspect(ctx context.Context, d *Database, keys []string) error {
	if w.Name != nil {
		w.Pacer.chargeWork(int64(len(keys)) * workPerKey)
		for _, key := range keys {
			w.Name(key)
		}
		return nil
	}
	var streams []*Stream
	set := w.Rules()
	for _, key := range keys {
		_, repeated := w.seen[w.hash(d, key)]
		if rule := set.Match([]byte(key), d.Index); !repeated && w.Scope.HasRule(rule) {
			s := &Stream{DB: d, Key: key, Rule: rule}
			s.Unopened = w.exposure != nil && (w.Wary || !s.Limited()) && len(w.Scope.Keys) == 0
			streams = append(streams, s)
		}
	}
	for batch := range slices.Chunk(streams, w.Pacer.batch()) {
		if w.Wary && w.exposure != nil {
			if err := d.openUnevictable(ctx, batch); err != nil {
				return err
			}
		}
		err := d.inspect(ctx, batch, func(s *Stream, err error) error { return w.inspected(ctx, s, err) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Walk) inspected(ctx context.Context, s *Stream, err error) error {
	hash := w.hash(s.DB, s.Key)
	if _, repeated := w.seen[hash]; repeated {
		return nil
	}
	named, absent := len(w.Scope.Keys) > 0, err != nil && CauseOf(err).Routine()
	if named && absent {
		return nil // it was only looked for here
	}
	if named {
		w.found[s.Key] = true
	}
	if !absent {
		w.seen[hash] = struct{}{}
	}
	switch err := w.Each(ctx, s, err); {
	case err == nil:
	case CauseOf(err) == Unreachable:
		return err
	case s.Limited() || named: // weir's user need not have access to any other
		w.Fail(s.DB.Failure(s.Ref(), err))
	}
	return nil
}

// A keyHash is in bytes since a map pads a uint64 to twice its size, and a walk may see millions.
type keyHash [8]byte

func (w *Walk) hash(d *Database, key string) (h keyHash) {
	binary.NativeEndian.PutUint64(h[:], maphash.String(w.seed, key)+uint64(d.Index))
	return h
}
