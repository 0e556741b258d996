package bind

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// A socketFile is a Unix listener that removes its file when it is closed,
// unless the path has come to name another, such as the next weir's.
type socketFile struct {
	net.Listener
	remove func()
}

func (s socketFile) Close() error {
	s.remove() // first: while the socket is open, no other file can have its inode
	return s.Listener.Close()
}

func openUnix(path string) (net.Listener, error) {
	l, err := net.Listen("unix", path)
	if errors.Is(err, syscall.EADDRINUSE) && isStaleSocket(path) {
		if err := os.Remove(path); err != nil {
			return nil, fmt.Errorf("remove a stale socket: %w", err)
		}
		l, err = net.Listen("unix", path)
	}
	if err != nil {
		return nil, err
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false)
	own, _ := os.Stat(path) // nil for an abstract socket, which has no file
	return socketFile{l, sync.OnceFunc(func() {
		if names(path, own) {
			_ = os.Remove(path)
		}
	})}, nil
}

// names reports whether path leads to file, which may be nil.
func names(path string, file fs.FileInfo) bool {
	found, err := os.Stat(path)
	return err == nil && os.SameFile(found, file)
}

// isStaleSocket reports whether path is a socket that a dead process left behind.
func isStaleSocket(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
