package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"weir/internal/budget"
	"weir/internal/keyspace"
	"weir/internal/plan"
)

const (
	maxLookups    = 2                // requests that ask Redis at once
	lookupTimeout = 25 * time.Second // with the wait for a turn; the page waits a little longer

	maxSearchLen  = 1024
	searchTime    = 2 * time.Second
	enoughStreams = 1000
)

// lookups serves the routes that put questions to Redis. They share one budget, apart from the sweeper's.
type lookups struct {
	*Server
	pacer *keyspace.Pacer
	turns chan struct{}
}

func newLookups(s *Server) *lookups {
	return &lookups{s, keyspace.NewPacer(s.opts.CommandsPerSecond), make(chan struct{}, maxLookups)}
}

// inTurn bounds how many requests run at once, and for how long.
func (l *lookups) inTurn(next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), lookupTimeout)
		defer cancel()
		select {
		case l.turns <- struct{}{}:
			defer func() { <-l.turns }()
			next(w, r.WithContext(ctx))
		case <-ctx.Done():
			reply(w, http.StatusServiceUnavailable, "weir is busy with other questions to Redis. Try again.")
		}
	})
}

func (l *lookups) serveStream(w http.ResponseWriter, r *http.Request) {
	key, db, ok := askedKey(w, r)
	if !ok {
		return
	}
	var budgets *budget.Table
	if l.opts.Budgets != nil {
		budgets = l.opts.Budgets()
	}
	inspection, err := plan.Inspect(r.Context(), l.opts.Upstream, l.opts.Rules(), l.pacer, budgets, db, key)
	switch {
	case err == nil:
		l.replyJSON(w, inspection)
	case errors.Is(err, keyspace.ErrNoKey), errors.Is(err, keyspace.ErrNotStream), errors.Is(err, keyspace.ErrNoDatabase):
		reply(w, http.StatusNotFound, err.Error())
	default:
		reply(w, http.StatusBadGateway, "Cannot inspect "+err.Error())
	}
}

// foundStreams is the body of /api/v1/streams. Its fields are described in docs/appendix.md.
type foundStreams struct {
	Streams  []foundStream `json:"streams"`
	Complete bool          `json:"complete"`
	Next     string        `json:"next,omitempty"`
	Failures []failureRow  `json:"failures"`
}

type foundStream struct {
	streamRef
	Bytes int64 `json:"bytes,omitempty"`
}

func (l *lookups) serveSearch(w http.ResponseWriter, r *http.Request) {
	query, ok := queryOf(w, r)
	if !ok {
		return
	}
	if len(query.Get("q")) > maxSearchLen {
		reply(w, http.StatusBadRequest, "The text is too long. Search for a part of it.")
		return
	}
	from, err := keyspace.ParseCursor(query.Get("cursor"))
	if err != nil {
		reply(w, http.StatusBadRequest, "The cursor must be the next of an earlier reply.")
		return
	}
	search := keyspace.Search{Text: query.Get("q"), Rules: l.opts.Rules(), Pacer: l.pacer, Enough: enoughStreams, Time: searchTime}
	found, err := search.Run(r.Context(), l.opts.Upstream, from)
	if err != nil {
		reply(w, http.StatusConflict, "The search cannot go on: "+err.Error()+". Start it again.")
		return
	}
	next := found.Next.String()
	l.replyJSON(w, foundStreams{
		Streams:  convert(found.Streams, func(s *keyspace.Stream) foundStream { return foundStream{newStreamRef(s.Ref().Clipped()), s.Bytes} }),
		Complete: next == "" && len(found.Failures) == 0,
		Next:     next,
		Failures: convert(found.Failures, newFailureRow),
	})
}
