package retention

import (
	"math/rand/v2"
	"testing"
)

func TestLevelIsTheHighestThatFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		uses, budget := make([]Use, 1+random.IntN(6)), 1+random.Int64N(300)
		for i := range uses {
			uses[i].Entries = random.Int64N(100)
			uses[i].Fixed = random.Int64N(uses[i].Entries+1) * random.Int64N(2)
		}
		at := func(level int64) (sum int64) {
			for _, u := range uses {
				sum += u.At(level)
			}
			return sum
		}
		level, total := Level(budget, uses), at(100)
		switch {
		case total <= budget && at(level) != total:
			t.Fatalf("%v fit in %d, but the level %d cuts them", uses, budget, level)
		case total > budget && at(level+1) <= budget:
			t.Fatalf("%v would fit in %d above the level %d", uses, budget, level)
		case at(level) > budget && level > 1:
			t.Fatalf("%v do not fit in %d at the level %d", uses, budget, level)
		}
	}
}
