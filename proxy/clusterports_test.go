package proxy

import "testing"

// Overlapping weirs may be of different versions, and may have seen different nodes come and go.
func TestAPassedOnPortFollowsFromTheNodesAddress(t *testing.T) {
	for _, owners := range []map[int]string{{}, {7100: "10.0.0.7:6379", 7101: "10.0.0.8:6379"}} {
		p := clusterPorts{cluster: Cluster{FirstPort: 7100, LastPort: 7199}, template: Listener{ReusePort: true}, owners: owners}
		for node, want := range map[string]int{"10.0.0.1:6379": 7155, "10.0.0.2:6379": 7197} {
			if got := p.candidates(node); got[0] != want || len(got) != 100 {
				t.Errorf("%s may get %v, want the whole range from %d on", node, got, want)
			}
		}
	}
}
