package admin

import (
	"fmt"
	"testing"
	"time"

	"weir/rules"
)

func TestUnusedRulesHaveNoGraphAmongMany(t *testing.T) {
	u := startUpstream(t)
	for n, wantIdle := range map[int]bool{100: true, 101: false} {
		list := make([]rules.Rule, n)
		for i := range list {
			list[i].Name = fmt.Sprint(i)
		}
		opts, set := healthyOptions(u), rules.NewSet(list)
		opts.Rules = func() *rules.Set { return set }
		s := listen(t, opts)
		opts.Metrics.XAdds(&list[1]).Add(rules.Added, 1, 1)
		s.history.add(sample{opts.Metrics.Snapshot(), time.Now()})

		st := s.status(time.Now())
		if idle, used := st.Rules[0].Graph.XAdds, st.Rules[1].Graph.XAdds; idle == nil || len(idle) > 0 != wantIdle || len(used) == 0 {
			t.Errorf("among %d rules, an unused one has the graph %v and a used one %v", n, idle, used)
		}
	}
}
