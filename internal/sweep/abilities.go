package sweep

import (
	"context"
	"sync"

	"weir/internal/keyspace"
	"weir/internal/upstream"
	"weir/rules"
)

// abilities remembers what each primary lets the sweeper do, until the rules change or the next sweep begins.
type abilities struct{ byNode sync.Map }

type learned struct {
	*keyspace.Abilities
	set *rules.Set
}

func (a *abilities) of(ctx context.Context, node *upstream.Node, pacer *keyspace.Pacer, set *rules.Set) (*keyspace.Abilities, error) {
	if known, ok := a.byNode.Load(node); ok && known.(learned).set == set {
		return known.(learned).Abilities, nil
	}
	found, err := keyspace.Learn(ctx, node, pacer, set)
	if err == nil {
		a.byNode.Store(node, learned{found, set})
	}
	return found, err
}

func (a *abilities) forget() { a.byNode.Clear() }
