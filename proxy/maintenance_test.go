package proxy

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"weir/internal/redistest"
	"weir/internal/upstream"
	"weir/proxy/internal/pairing"
)

// A cloud is a fake server that has CLIENT MAINT_NOTIFICATIONS. To a connection that has
// turned them on, it sends MOVING and SMIGRATED ahead of each reply to GET, except at
// the address that they name. It answers "ECHO text" with text as it is, one byte at a time.
type cloud struct {
	addr      string
	elsewhere net.Listener // the address in its pushes
	asked     atomic.Int64 // times that it was told ON
	visited   atomic.Bool  // a client has sent GET to the other address
}

func startCloud(t *testing.T) *cloud {
	listen := func() net.Listener {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return ln
	}
	ln, c := listen(), &cloud{elsewhere: listen()}
	c.addr = ln.Addr().String()
	var serving sync.WaitGroup
	for _, ln := range []net.Listener{ln, c.elsewhere} {
		serving.Go(func() {
			for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
				serving.Go(func() { c.serve(conn) })
			}
		})
	}
	t.Cleanup(func() {
		ln.Close()
		c.elsewhere.Close()
		serving.Wait()
	})
	return c
}

func (c *cloud) pushes() string {
	address := string(redcon.AppendBulkString(nil, c.elsewhere.Addr().String()))
	return ">4\r\n$6\r\nMOVING\r\n:1\r\n:15\r\n" + address +
		">3\r\n+SMIGRATED\r\n:2\r\n*1\r\n*3\r\n" + address + address + "$3\r\n0-9\r\n"
}

func (c *cloud) serve(conn net.Conn) {
	defer conn.Close()
	var notifies, inMulti bool
	var queued []string
	for commands := redcon.NewReader(conn); ; {
		command, err := commands.ReadCommand()
		if err != nil {
			return
		}
		line := strings.ToUpper(string(bytes.Join(command.Args, []byte(" "))))
		reply := "-ERR unknown command\r\n"
		switch {
		case line == "MULTI":
			inMulti = true
			_, _ = io.WriteString(conn, "+OK\r\n")
			continue
		case line == "EXEC":
			reply = string(redcon.AppendArray(nil, len(queued))) + strings.Join(queued, "")
			inMulti, queued = false, nil
		case line == "PING":
			reply = "+PONG\r\n"
		case strings.HasPrefix(line, "HELLO 3"):
			reply = "%1\r\n+proto\r\n:3\r\n"
		case strings.HasPrefix(line, "CLIENT MAINT_NOTIFICATIONS "):
			reply, notifies = "+OK\r\n", pairing.IsWord(command.Args[2], "on")
			if notifies {
				c.asked.Add(1)
			}
		case strings.HasPrefix(line, "GET ") && conn.LocalAddr().String() != c.addr:
			c.visited.Store(true)
			reply = "+value\r\n"
		case strings.HasPrefix(line, "GET ") && notifies:
			reply = c.pushes() + "+value\r\n"
		case strings.HasPrefix(line, "GET "):
			reply = "+value\r\n"
		case strings.HasPrefix(line, "ECHO "):
			for i := range command.Args[1] {
				_, _ = conn.Write(command.Args[1][i : i+1])
			}
			continue
		}
		if inMulti {
			queued, reply = append(queued, reply), "+QUEUED\r\n"
		}
		_, _ = io.WriteString(conn, reply)
	}
}

func newCloudRig(t *testing.T) (*rig, *cloud) {
	c := startCloud(t)
	return newRigWith(t, &redistest.Server{Addr: c.addr}, nil), c
}

func TestGoRedisStaysWithWeirDuringMaintenance(t *testing.T) {
	r, c := newCloudRig(t)
	get := func(client *goredis.Client) {
		t.Helper()
		if got, err := client.Get(t.Context(), "k").Result(); got != "value" {
			t.Fatalf("GET = %q, %v", got, err)
		}
	}
	through := goredis.NewClient(&goredis.Options{Addr: r.addr})
	defer through.Close()
	for range 20 {
		get(through)
	}
	r.wantMetric(20, "weir_commands_total", "command", "get")
	if c.asked.Load() > 0 || c.visited.Load() {
		t.Error("the server was asked for notifications")
	}

	// go-redis leaks a connection if it is closed while moving it, so the test waits for the move to end.
	direct := goredis.NewClient(&goredis.Options{Addr: c.addr, PoolSize: 1})
	defer direct.Close()
	redistest.Eventually(t, "a direct client to follow MOVING", func() bool {
		get(direct)
		return c.visited.Load()
	})
}

func TestMaintenanceNotificationsAreRefused(t *testing.T) {
	const ask = "CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip"
	r, c := newCloudRig(t)
	for raw, want := range map[string]string{
		encode(ask):                              errNoNotifications,
		encode("client Maint_Notifications on"):  errNoNotifications,
		encode("PING", ask, ask):                 "+PONG\r\n" + errNoNotifications + errNoNotifications,
		`client "maint_notifications" on` + "\n": errNoNotifications,
		encode("MULTI", ask, "PING", "EXEC"):     "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n" + errNoNotifications + "+PONG\r\n",
		encode("CLIENT MAINT_NOTIFICATIONS OFF"): "+OK\r\n",
		encode("REPLCONF ACK 1", ask):            "-ERR unknown command\r\n+OK\r\n", // untracked, so the reply is not edited
	} {
		w := r.dial()
		w.do("HELLO 3")
		w.write(raw + encode("GET k"))
		w.closeWrite()
		wantSame(t, raw, w.rest(), want+"+value\r\n")
	}
	if n := c.asked.Load(); n > 0 {
		t.Errorf("the server was asked for notifications %d times", n)
	}
}

func TestPushesThatNameAnAddressAreDropped(t *testing.T) {
	r, c := newCloudRig(t)
	const others = ">0\r\n>2\r\n+MIGRATED\r\n:1\r\n>3\r\n+message\r\n+MOVING\r\n+MOVING\r\n*1\r\n+MOVING\r\n"
	w := r.dial()
	w.do("HELLO 3")
	w.write(encodeArgs("ECHO", c.pushes()+others+c.pushes()))
	w.send("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type "+strings.Repeat("x", 1<<17), "GET k") // too large to rewrite
	w.closeWrite()
	wantSame(t, "the replies", w.rest(), others+errNoNotifications+"+value\r\n")
}

func TestServerWithoutMaintenanceNotificationsAnswersForItself(t *testing.T) {
	port, err := redistest.FreePorts(1)
	if err != nil {
		t.Fatal(err)
	}
	node := redistest.StartCluster(t, 1).Nodes[0]
	for _, r := range []*rig{newRig(t), newRigWith(t, node, func(o *Options, c *upstream.Config) {
		*c, o.Cluster = upstream.Config{Seeds: []string{node.Addr}}, &Cluster{"localhost", port, port}
	})} {
		commands := []string{
			"client maint_notifications on moving-endpoint-type none", "CLIENT MAINT_NOTIFICATIONS",
			"MULTI", "CLIENT Maint_Notifications ON", "EXEC",
		}
		wantSame(t, "the replies", r.dial().do(commands...), r.direct().do(commands...))
	}
}
