package compattest

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gomodule/redigo/redis"

	"weir/internal/redistest"
)

// Each scenario leaves a weir in a state that shows some of its metrics and status fields.
var scenarios = []func(*testing.T) weir{busy, untroubled, lacking, slow, reloaded, turningAway, cutOff, failedOver, bypassed, draining}

const (
	fastSweeper = "sweeper { interval = \"200ms\" }\n"
	oneRule     = "rule \"all\" {\nmatch = \"*\"\nmaxlen = 1000\n}\n"
)

// send sends commands one by one, whose words are separated by spaces. Many are meant to fail, so the replies are
// dropped: what counts is what weir reports afterwards.
func send(conn redis.Conn, commands ...string) {
	for _, command := range commands {
		words := strings.Fields(command)
		_, _ = conn.Do(words[0], arguments(words[1:])...)
	}
}

// busy meets every action, obstacle and kind of loss.
func busy(t *testing.T) weir {
	server := startSeeded(t)
	do(t, server, "SET orders:text v")
	w := startWeir(t, upstream(server, "full")+fastSweeper+sharedRules(t))
	send(dial(t, w.addr), "CLIENT SETNAME producer", "XADD orders:1 MAXLEN 1 * f v")
	send(dial(t, w.addr),
		"XADD orders:1 * f v", "XADD orders:1 MAXLEN 500 * f v", "XADD orders:1 MAXLEN 0 * f v", "XADD logs:counter 1-2 f v",
		"XADD idle:1 * f v", "XADD audit:1 * f v", "XADD watched:1 * f v", "XADD uncovered:1 * f v", "XADD orders:1 * f",
		"XADD orders:text * f v",

		"XADD orders:lost 1-1 f v", "XADD orders:lost 1-2 f v", "XGROUP CREATE orders:lost g 0",
		"XREADGROUP GROUP g c STREAMS orders:lost >", "XDEL orders:lost 1-1 1-2",
		"XREADGROUP GROUP g c STREAMS orders:lost 0", "XCLAIM orders:lost g c 0 1-1", "XAUTOCLAIM orders:lost g c 0 0",
		"XAUTOCLAIM orders:lost no-such-group c 0 0",
	)
	return w
}

// untroubled has nothing to report.
func untroubled(t *testing.T) weir {
	return startWeir(t, address(redistest.Start(t).Addr)+fastSweeper+oneRule)
}

// lacking has suspended rules, and streams that it may not read.
func lacking(t *testing.T) weir {
	return startWeir(t, upstream(startSeeded(t), "limited")+fastSweeper+sharedRules(t))
}

// slow is still in its first sweep.
func slow(t *testing.T) weir {
	return startWeir(t, upstream(startSeeded(t), "full")+"sweeper { commands_per_second = 1 }\n"+sharedRules(t))
}

// reloaded has other rules than its last sweep went by, and too many streams to finish the next one soon.
func reloaded(t *testing.T) weir {
	server := redistest.Start(t)
	w := startWeir(t, address(server.Addr)+"sweeper {\ninterval = \"1h\"\ncommands_per_second = 20\n}\n"+oneRule)
	redistest.Eventually(t, "weir_sweep_last_success_timestamp_seconds to be set", func() bool {
		samples, err := redistest.Scrape(w.admin)
		must(t, err)
		return samples.Sum("weir_sweep_last_success_timestamp_seconds") > 0
	})
	for i := range 1000 {
		do(t, server, fmt.Sprintf("XADD s%d * f v", i))
	}
	w.editConfig(t, "maxlen = 1000", "maxlen = 2000")
	must(t, w.Signal(syscall.SIGHUP))
	return w
}

// turningAway closes connections for each reason that takes only a single server.
func turningAway(t *testing.T) weir {
	server, cert := redistest.Start(t), redistest.NewCA(t).Issue(t, "weir")
	denied, full, secure := freeAddr(t), freeAddr(t), freeAddr(t)
	w := startWeir(t, address(server.Addr)+fmt.Sprintf(`
listen {
  address = %q
  allow   = "192.0.2.0/24"
}
listen {
  address     = %q
  max_clients = 1
}
listen {
  address = %q
  tls {
    cert_file = %q
    key_file  = %q
  }
}`, denied, full, secure, cert.CertFile, cert.KeyFile))
	for _, addr := range []string{denied, full, full, secure} {
		send(dial(t, addr), "PING")
	}
	send(dial(t, w.addr), "QUIT")

	garbled, err := net.Dial("tcp", w.addr)
	must(t, err)
	t.Cleanup(func() { garbled.Close() })
	_, err = garbled.Write([]byte("*x\r\n"))
	must(t, err)

	do(t, server, "CLIENT KILL ID "+clientID(t, dial(t, w.addr)))
	breakLane(t, w, server)

	writer := dial(t, w.addr)
	send(writer, "SET k v")
	do(t, server, fmt.Sprintf("REPLICAOF 127.0.0.1 %d", redistest.Start(t).Port))
	send(writer, "SET k v")
	return w
}

// clientID returns Redis's ID for a client's own connection.
func clientID(t *testing.T, conn redis.Conn) string {
	id, err := redis.Int(conn.Do("CLIENT", "ID"))
	must(t, err)
	return strconv.Itoa(id)
}

// breakLane kills a shared connection while a producer's XADD is waiting on it.
func breakLane(t *testing.T, w weir, server *redistest.Server) {
	producer, direct := dial(t, w.addr), server.Client(t)
	other := dial(t, w.addr) // a lane opens only for clients that would share it
	own, lane := []string{clientID(t, producer), clientID(t, other)}, ""
	adding := regexp.MustCompile(`(?m)^id=(\d+) .* cmd=xadd `)
	redistest.Eventually(t, "an XADD to take a lane", func() bool {
		send(other, "XADD s * f v")
		send(producer, "XADD s * f v")
		for _, match := range adding.FindAllStringSubmatch(direct.ClientList(t.Context()).Val(), -1) {
			if !slices.Contains(own, match[1]) {
				lane = match[1]
			}
		}
		return lane != ""
	})
	do(t, server, "CLIENT PAUSE 60000 WRITE")
	must(t, producer.Send("XADD", "s", "*", "f", "v"))
	must(t, producer.Flush())
	awaitBlockedClient(t, server)
	do(t, server, "CLIENT KILL ID "+lane, "CLIENT UNPAUSE")
}

func awaitBlockedClient(t *testing.T, server *redistest.Server) {
	direct := server.Client(t)
	redistest.Eventually(t, "a command to wait in Redis", func() bool {
		return strings.Contains(direct.Info(t.Context(), "clients").Val(), "\nblocked_clients:1\r")
	})
}

// cutOff cannot reach its server.
func cutOff(t *testing.T) weir {
	w := startWeir(t, address(nowhere(t))+fastSweeper+sharedRules(t))
	send(dial(t, w.addr), "PING")
	return w
}

// failedOver has seen its Sentinel name another primary, and then stop.
func failedOver(t *testing.T) weir {
	first, second := redistest.Start(t), redistest.Start(t)
	sentinel := redistest.StartSentinels(t, 1, first)[0]
	w := startWeir(t, fmt.Sprintf("upstream {\nsentinel {\nmaster = %q\naddresses = %q\n}\n}\n", redistest.MasterName, sentinel.Addr))
	client := dial(t, w.addr)
	send(client, "PING")
	do(t, sentinel, "SENTINEL REMOVE "+redistest.MasterName, fmt.Sprintf("SENTINEL MONITOR %s 127.0.0.1 %d 1", redistest.MasterName, second.Port))
	_, _ = client.Receive() // returns when weir closes the connection
	sentinel.Kill()
	return w
}

// bypassed takes a cluster node for a single server.
func bypassed(t *testing.T) weir {
	return startWeir(t, address(redistest.Start(t, "--cluster-enabled", "yes").Addr))
}

// draining is in front of a cluster, has lost track of a connection, and waits for a transaction in order to stop.
func draining(t *testing.T) weir {
	node := redistest.StartCluster(t, 1).Nodes[0]
	port, err := redistest.FreePorts(2)
	must(t, err)
	w := startWeir(t, fmt.Sprintf(`drain_timeout = "10m"
upstream {
  cluster {
    seeds          = %q
    advertise_host = "127.0.0.1"
    ports          = "%d-%d"
  }
}`, node.Addr, port, port+1))
	send(dial(t, w.addr), "MULTI", "SUBSCRIBE channel", "EXEC")
	send(dial(t, w.addr), "PING")
	send(dial(t, w.addr), "MULTI")
	w.ask(t, "GET", "/-/ready")
	must(t, w.Signal(syscall.SIGTERM))
	return w
}
