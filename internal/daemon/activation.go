package daemon

import (
	"github.com/coreos/go-systemd/v22/activation"

	"weir/config"
	"weir/internal/bind"
)

// inheritSockets takes the sockets that systemd has passed, and fails if c has no use for one.
func inheritSockets(c *config.Config) (*bind.Inherited, error) {
	var addresses []string
	for _, l := range c.Listeners {
		addresses = append(addresses, l.Address)
	}
	if c.Admin != nil {
		addresses = append(addresses, c.Admin.Address)
	}
	if cluster := c.Upstream.Cluster; cluster != nil {
		for port := cluster.FirstPort; port <= cluster.LastPort; port++ {
			addresses = append(addresses, bind.WithPort(c.Listeners[0].Address, port))
		}
	}
	return bind.Inherit(activation.Files(true), addresses)
}
