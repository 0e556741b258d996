package sweep

import (
	"cmp"
	"context"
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

func (s Scope) hasRule(rule *rules.Rule) bool {
	return len(s.Rules) == 0 || rule != nil && slices.Contains(s.Rules, rule.Name)
}

// A walk visits each stream in a scope once, on every primary and in every database.
type walk struct {
	set   *rules.Set
	scope Scope
	pacer *pacer

	// visit is given a stream, and the error if it could not be read. The error that it
	// returns is passed to fail. If Redis did not answer, the walk also leaves that server.
	visit func(context.Context, *database, *stream, error) error
	fail  func(Failure)

	exposed    bool // the server in hand has an [Exposure]
	incomplete bool // a database or a server was passed over
	seed       maphash.Seed
	seen       map[uint64]struct{} // SCAN may repeat a key, and a key may move to another node
	found      map[string]bool     // of the scope's keys
}

type streamKey struct {
	db  int
	key string
}

// run fails only if the context ends, or the pacer's check fails.
func (w *walk) run(ctx context.Context, u *upstream.Upstream) error {
	w.seed, w.seen, w.found = maphash.MakeSeed(), make(map[uint64]struct{}), make(map[string]bool)
	primaries := u.Primaries()
	if len(primaries) == 0 {
		w.incomplete = true
		w.fail(Failure{Cause: Unreachable, Error: "no primary has been found"})
	}
	for _, node := range primaries {
		if err := w.server(ctx, node); err != nil {
			return err
		}
	}
	for _, key := range w.scope.Keys {
		if !w.found[key] && !w.incomplete {
			w.fail(Failure{Ref: newRef(0, key, nil), Cause: Missing, Error: "no stream of this name is in scope"})
		}
	}
	return nil
}

func (w *walk) server(ctx context.Context, node *upstream.Node) error {
	exposure, err := ExposureOf(ctx, node)
	w.exposed = exposure != nil
	indexes, named := w.scope.Databases, len(w.scope.Databases) > 0
	if err == nil && !named {
		indexes, err = databasesOf(ctx, node, w.pacer, w.set)
	}
	if err != nil {
		return w.passOver(ctx, &database{node: node}, err)
	}
	for _, index := range indexes {
		d := &database{node, index, w.pacer}
		err := w.scan(ctx, d)
		if err == nil || causeOf(err) == Denied && !w.covers(index) || upstream.IsNoSuchDatabase(err) && !named {
			continue
		}
		if fix, denied := databaseDenied(err, index); denied {
			err = fmt.Errorf("%w; %s", err, fix)
		}
		if stop := w.passOver(ctx, d, err); stop != nil || causeOf(err) == Unreachable {
			return stop
		}
	}
	return nil
}

// passOver reports a database that cannot be walked, unless the whole walk is to stop.
func (w *walk) passOver(ctx context.Context, d *database, err error) error {
	if ctx.Err() != nil || errors.Is(err, errRulesChanged) {
		return cmp.Or(ctx.Err(), err)
	}
	w.incomplete = true
	w.fail(d.failure(Ref{DB: d.index}, err))
	return nil
}

func (w *walk) covers(db int) bool {
	return slices.ContainsFunc(w.set.Rules(), func(r *rules.Rule) bool {
		return !r.Exempt && r.Covers(db) && w.scope.hasRule(r)
	})
}

// scan has no MATCH: it would save Redis little, and streams without a rule are counted too.
func (w *walk) scan(ctx context.Context, d *database) error {
	if len(w.scope.Keys) > 0 {
		return w.inspect(ctx, d, w.scope.Keys)
	}
	for cursor := "0"; ; {
		reply, err := d.do(ctx, "SCAN", cursor, "COUNT", scanCount, "TYPE", "stream")
		if err != nil {
			return err
		}
		if len(reply.words) == 0 {
			return errors.New("SCAN gave no cursor")
		}
		w.pacer.charge(scanCount)
		if err := w.inspect(ctx, d, reply.words[1:]); err != nil {
			return err
		}
		if cursor = reply.words[0]; cursor == "0" {
			return nil
		}
	}
}

func (w *walk) inspect(ctx context.Context, d *database, keys []string) error {
	var streams []*stream
	for _, key := range keys {
		if rule := w.set.Match([]byte(key), d.index); w.scope.hasRule(rule) {
			s := &stream{key: key, rule: rule}
			s.unopened = w.exposed && !s.limited() && len(w.scope.Keys) == 0
			streams = append(streams, s)
		}
	}
	for batch := range slices.Chunk(streams, w.pacer.batch) {
		err := d.inspect(ctx, batch, func(s *stream, err error) error { return w.inspected(ctx, d, s, err) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) inspected(ctx context.Context, d *database, s *stream, err error) error {
	hash := maphash.Comparable(w.seed, streamKey{d.index, s.key})
	if _, repeated := w.seen[hash]; repeated {
		return nil
	}
	named, absent := len(w.scope.Keys) > 0, err != nil && causeOf(err).Routine()
	if named && absent {
		return nil // it was only looked for here
	}
	if named {
		w.found[s.key] = true
	}
	if !absent {
		w.seen[hash] = struct{}{}
	}
	switch err := w.visit(ctx, d, s, err); {
	case err == nil:
	case causeOf(err) == Unreachable:
		return err
	case s.limited() || named: // weir's user need not have access to any other
		w.fail(d.failure(newRef(d.index, s.key, s.rule), err))
	}
	return nil
}
