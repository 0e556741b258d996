package keyspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/internal/upstream"
	"weir/rules"
)

// usualDatabases is how many databases Redis has by default.
const usualDatabases = 16

// The errors of [Locate] that say there is no such stream.
var (
	ErrNoKey      = errors.New("no such key")
	ErrNotStream  = errors.New("the key is not a stream")
	ErrNoDatabase = errors.New("no such database, or it is empty")
)

var errNoPrimary = errors.New("no primary has been found")

// Locate finds the primary that holds a stream, and inspects the stream there.
func Locate(ctx context.Context, u *upstream.Upstream, p *Pacer, set *rules.Set, db int, key string) (*Stream, error) {
	return locate(ctx, u, p, set, db, key, false)
}

// LocateToWrite is like [Locate], but for a key that does not exist it returns an empty stream, on the primary that would hold it.
func LocateToWrite(ctx context.Context, u *upstream.Upstream, p *Pacer, set *rules.Set, db int, key string) (*Stream, error) {
	return locate(ctx, u, p, set, db, key, true)
}

func locate(ctx context.Context, u *upstream.Upstream, p *Pacer, set *rules.Set, db int, key string, mayBeNew bool) (*Stream, error) {
	var failure error // of the first primary that may hold the key
	var otherwise error
	for _, node := range u.Primaries() {
		s := &Stream{DB: &Database{node, db, p}, Key: key, Rule: set.Match([]byte(key), db)}
		err := s.inspectByName(ctx, set, mayBeNew)
		switch {
		case err == nil || mayBeNew && CauseOf(err) == Deleted:
			return s, nil
		case errors.Is(err, ErrNoDatabase):
			otherwise = err
		case CauseOf(err) == Deleted:
			return nil, ErrNoKey
		case CauseOf(err) == Retyped:
			return nil, ErrNotStream
		case CauseOf(err) != Moved:
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", node.Addr(), err))
		case strings.HasPrefix(err.Error(), "MOVED"):
			otherwise = cmp.Or(otherwise, errors.New("no known primary holds the key's slot; try again shortly"))
		default: // to follow ASK would take ASKING, which weir's user need not have
			return nil, errors.New("the key's slot is moving to another node; try again when it has moved")
		}
	}
	return nil, cmp.Or(failure, otherwise, errNoPrimary)
}

func (s *Stream) inspectByName(ctx context.Context, set *rules.Set, mayBeNew bool) error {
	d := s.DB
	if d.Node.Down() {
		return errors.New(d.Node.Status().Error)
	}
	if d.Index >= usualDatabases && !mayBeNew { // a Node keeps a client for every number that it is asked for
		indexes, err := databasesOf(ctx, d.Node, d.Pacer, set)
		if err != nil {
			return err
		}
		if !slices.Contains(indexes, d.Index) {
			return ErrNoDatabase
		}
	}
	err := s.Inspect(ctx)
	if upstream.IsNoSuchDatabase(err) {
		return ErrNoDatabase
	}
	return err
}
