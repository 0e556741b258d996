package sweep

import (
	"context"
	"sync"

	"weir/internal/keyspace"
	"weir/internal/upstream"
	"weir/rules"
)

// An abilityCache remembers what each primary lets the sweeper do, until the rules change or the next sweep begins.
type abilityCache struct{ byNode sync.Map }

type cachedAbilities struct {
	*keyspace.Abilities
	set *rules.Set
}

func (a *abilityCache) of(ctx context.Context, node *upstream.Node, pacer *keyspace.Pacer, set *rules.Set) (*keyspace.Abilities, error) {
	if known, ok := a.byNode.Load(node); ok && known.(cachedAbilities).set == set {
		return known.(cachedAbilities).Abilities, nil
	}
	found, err := keyspace.Learn(ctx, node, pacer, set)
	if err == nil {
		a.byNode.Store(node, cachedAbilities{found, set})
	}
	return found, err
}

func (a *abilityCache) forget() { a.byNode.Clear() }
