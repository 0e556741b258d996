package proxy

import (
	"errors"
	"net"
	"time"

	"weir/internal/bind"
)

// resetVacant resets the clients of each inherited port that has no live node behind it. weir cannot make
// such a port refuse them, and they would wait there instead of looking for the node's successor.
func (p *clusterPorts) resetVacant() {
	p.mu.Lock()
	defer p.mu.Unlock()
	served := make(map[string]bool)
	for _, l := range p.listeners {
		served[l.config.Address] = !l.paused
	}
	for _, address := range p.inherited {
		if p.closed || served[address] || p.vacant[address] != nil {
			continue
		}
		if l, err := bind.Open(address, false, p.server.inherited); err == nil { // else the next round tries again
			p.vacant[address] = l
			p.server.accepting.Go(func() { resetClients(l) })
		}
	}
}

// resetClients returns when l is closed.
func resetClients(l net.Listener) {
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(maxAcceptPause)
		default:
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}
	}
}
