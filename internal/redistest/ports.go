package redistest

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing connection takes
// the port of a server that is restarting. A cluster node's bus is 10,000 higher, and still below it.
const (
	lowestPort       = 10_000
	lowestServerPort = slotCount // so that no slot number in a reply looks like a node's port
	portCount        = lowestServerPort - lowestPort
)

var handedOut sync.Map // ports that this process has been given

// FreeAddr returns a loopback address that nothing listens on, a different one each time.
func FreeAddr() (string, error) {
	port, err := FreePorts(1)
	return loopback(port), err
}

// FreePorts returns the first of n consecutive loopback ports that nothing listens on.
func FreePorts(n int) (int, error) { return freePortsFrom(lowestPort, n) }

func freePortsFrom(lowest, n int) (int, error) {
	for range 1000 {
		if first := lowest + rand.IntN(portCount-n); claim(first, n) {
			return first, nil
		}
	}
	return 0, errors.New("found no free loopback port")
}

// SocketDir returns a temporary directory whose path, unlike t.TempDir's, is short enough for a Unix socket.
func SocketDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sock")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func claim(first, n int) bool {
	for port := first; port < first+n; port++ {
		if _, taken := handedOut.LoadOrStore(port, true); taken {
			return false
		}
		l, err := net.Listen("tcp", loopback(port))
		if err != nil || l.Close() != nil {
			return false
		}
	}
	return true
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
