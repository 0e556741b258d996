package keyspace

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// The clock here is synctest's, so nothing depends on the machine's speed.
func TestHalfSharesTheBudget(t *testing.T) {
	for name, c := range map[string]struct {
		halfCost, wholeCost int // of each command; 0 sends none
		half, whole         int // thousands spent in ten seconds
	}{
		"the whole alone":     {0, 1, 0, 10},
		"the half alone":      {1, 0, 5, 0},
		"both":                {1, 1, 5, 5},
		"dear commands there": {200, 1, 5, 5},
		"dear commands here":  {1, 200, 5, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			whole := NewPacer(1000)
			var spent [2]int
			var wg sync.WaitGroup
			for i, p := range []*Pacer{whole.Half(), whole} {
				wg.Go(func() {
					for cost := []int{c.halfCost, c.wholeCost}[i]; cost > 0 && p.wait(ctx) == nil; spent[i] += cost {
						p.charge(cost)
					}
				})
			}
			wg.Wait()
			equal(t, name, [2]int{(spent[0] + 500) / 1000, (spent[1] + 500) / 1000}, [2]int{c.half, c.whole})
		})
	}
}

func TestLentBudgetComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		whole := NewPacer(1000)
		half := whole.Half()
		thousandsIn10s := func() (spent int) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			for ; half.wait(ctx) == nil; spent++ {
				half.charge(1)
			}
			return (spent + 500) / 1000
		}
		reclaim := whole.Lend(half)
		equal(t, "lent", thousandsIn10s(), 10)
		reclaim()
		equal(t, "reclaimed", thousandsIn10s(), 5)
	})
}
