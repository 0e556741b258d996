package bind

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/redistest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, address string, reusePort bool, inherited *Inherited) net.Listener {
	t.Helper()
	l, err := Open(address, reusePort, inherited)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func TestUnixSocketFile(t *testing.T) {
	path := filepath.Join(redistest.SocketDir(t), "s")
	crashed, err := net.Listen("unix", path)
	must(t, err)
	crashed.(*net.UnixListener).SetUnlinkOnClose(false)
	crashed.Close()
	old := open(t, "unix:"+path, false, nil)
	if _, err := Open("unix:"+path, false, nil); err == nil {
		t.Error("a live socket was taken over")
	}

	must(t, os.Remove(path))
	next := open(t, "unix:"+path, false, nil)
	Release(old)
	if _, err := os.Stat(path); err != nil {
		t.Error("the old listener removed its successor's socket")
	}
	Release(next)
	if _, err := os.Stat(path); err == nil {
		t.Error("the socket was left behind")
	}

	must(t, os.WriteFile(path, nil, 0o600))
	if _, err := Open("unix:"+path, false, nil); err == nil {
		t.Error("an ordinary file was replaced")
	}
}

func TestInheritedSocketsGoByAddress(t *testing.T) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer tcp.Close()
	dir := redistest.SocketDir(t)
	must(t, os.Symlink(".", filepath.Join(dir, "link")))
	local, err := net.Listen("unix", filepath.Join(dir, "s"))
	must(t, err)
	defer local.Close()
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer udp.Close()
	connected, err := net.Dial("tcp", tcp.Addr().String())
	must(t, err)
	defer connected.Close()

	_, port, _ := net.SplitHostPort(tcp.Addr().String())
	const unused = "has no listen block"
	for _, c := range []struct {
		socket        any
		address, want string
	}{
		{tcp, "127.0.0.1:" + port, ""},
		{tcp, "localhost:" + port, ""},
		{tcp, "0.0.0.0:" + port, unused},
		{tcp, "127.0.0.1:0", unused},
		{local, "unix:" + dir + "/link/s", ""},
		{local, "unix:" + dir + "/other", unused},
		{udp, udp.LocalAddr().String(), "not a stream socket"},
		{connected, connected.LocalAddr().String(), "set Accept=no"},
	} {
		file, err := c.socket.(interface{ File() (*os.File, error) }).File()
		must(t, err)
		_, err = Inherit([]*os.File{file}, []string{c.address})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("for %s: got %v, want %q", c.address, err, c.want)
		}
		file.Close()
	}
}

func TestEverySpellingOfAllInterfacesMatches(t *testing.T) {
	socket := inheritedSocket{addr: &net.TCPAddr{IP: net.IPv6unspecified, Port: 6380}}
	for address, want := range map[string]bool{":6380": true, "0.0.0.0:6380": true, "[::]:6380": true, "127.0.0.1:6380": false, ":16380": false} {
		if socket.serves(address) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}
