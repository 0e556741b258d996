package redistest

import (
	"fmt"
	"net"
	"strconv"
	"testing"
)

// MasterName is what the Sentinels call the primary that they watch.
const MasterName = "main"

// Sentinels are Sentinel processes that watch one primary.
type Sentinels []*Server

// StartSentinels starts n Sentinels and returns once they know each other. Start the replicas first.
// They give a primary up after a second of silence. args are extra flags for each.
func StartSentinels(t testing.TB, n int, primary *Server, args ...string) Sentinels {
	t.Helper()
	return startSentinels(t, nil, n, primary, args)
}

// StartTLSSentinels is StartSentinels with TLS on every link, as for StartTLS.
func StartTLSSentinels(t testing.TB, ca *CA, n int, primary *Server) Sentinels {
	t.Helper()
	return startSentinels(t, ca, n, primary, []string{"--tls-replication", "yes"})
}

func startSentinels(t testing.TB, ca *CA, n int, primary *Server, args []string) Sentinels {
	t.Helper()
	conf := fmt.Sprintf(`sentinel monitor %[1]s 127.0.0.1 %[2]d %[3]d
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, MasterName, primary.Port, n/2+1)
	sentinels := make(Sentinels, n)
	for i := range sentinels {
		sentinels[i] = ca.start(t, conf, append([]string{"--sentinel"}, args...))
	}
	for _, s := range sentinels {
		client := s.Client(t)
		Eventually(t, "the Sentinels to meet", func() bool {
			state, err := client.Do(t.Context(), "SENTINEL", "MASTER", MasterName).Result()
			must(t, err)
			fields, _ := state.(map[any]any)
			return fields["num-other-sentinels"] == strconv.Itoa(n-1)
		})
	}
	return sentinels
}

// Addrs returns the Sentinels' addresses.
func (ss Sentinels) Addrs() []string { return addrs(ss) }

// Failover has the first Sentinel start a failover. It does not wait for the end.
func (ss Sentinels) Failover(t testing.TB) {
	t.Helper()
	client := ss[0].Client(t)
	Eventually(t, "Sentinel to find a replica fit for promotion", func() bool {
		return client.Do(t.Context(), "SENTINEL", "FAILOVER", MasterName).Err() == nil
	})
}

// Primary returns the address that the first Sentinel gives for the primary.
func (ss Sentinels) Primary(t testing.TB) string {
	t.Helper()
	client := ss[0].Client(t)
	defer client.Close()
	addr, err := client.Do(t.Context(), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
	must(t, err)
	return net.JoinHostPort(addr[0], addr[1])
}

func addrs(servers []*Server) []string {
	all := make([]string, len(servers))
	for i, s := range servers {
		all[i] = s.Addr
	}
	return all
}
