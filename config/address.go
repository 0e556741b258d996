package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	unixPrefix    = "unix:"
	maxSocketPath = 103 // macOS's limit, which is the lowest
)

// An endpoint is a TCP address or a Unix socket, with the setting that named it.
type endpoint struct {
	from   *value
	socket string
	host   string
	port   int
}

func (e endpoint) String() string {
	if e.socket != "" {
		return unixPrefix + e.socket
	}
	return net.JoinHostPort(e.host, strconv.Itoa(e.port))
}

func (e endpoint) isLoopback() bool {
	ip, err := netip.ParseAddr(e.host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(e.host, "localhost")
}

func (e endpoint) isWildcard() bool {
	ip, err := netip.ParseAddr(e.host)
	return err == nil && ip.IsUnspecified() || e.host == ""
}

// receives reports whether a connection to other would reach a listener on e,
// as far as that can be told without resolving names.
func (e endpoint) receives(other endpoint) bool {
	switch {
	case !e.from.ok() || !other.from.ok():
		return false
	case e.socket != "" || other.socket != "":
		return e.socket == other.socket
	case e.port != other.port || e.port == 0:
		return false
	case e.isWildcard():
		return other.isLoopback() || other.isWildcard()
	}
	return e.canonicalHost() == other.canonicalHost()
}

func (e endpoint) canonicalHost() string {
	if ip, err := netip.ParseAddr(e.host); err == nil {
		return ip.Unmap().String()
	}
	if e.isLoopback() {
		return "127.0.0.1"
	}
	return strings.ToLower(e.host)
}

// collides reports whether two listeners cannot both be bound.
func (e endpoint) collides(other endpoint) bool {
	if e.socket == "" && other.socket == "" && (e.isWildcard() || other.isWildcard()) {
		e.host, other.host = "", ""
	}
	return e.receives(other)
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

func isHost(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil || hostName.MatchString(s)
}

// endpoint returns an address to listen on: the host may be left out, and the port may be 0.
func (v *value) endpoint() endpoint { return v.endpointAt(strings.TrimSpace(v.string())) }

// endpointAt is endpoint for an address that has been taken from v.
func (v *value) endpointAt(text string) endpoint {
	e := endpoint{from: v}
	if !v.ok() {
		return e
	}
	if path, ok := strings.CutPrefix(text, unixPrefix); ok {
		e.socket = v.resolve(path)
		if path == "" || len(e.socket) > maxSocketPath {
			v.reject("cannot name a Unix socket", fmt.Sprintf(`Write a path of 1 to %d bytes, such as "unix:/run/weir.sock".`, maxSocketPath))
		}
		return e
	}
	if strings.Contains(text, "://") {
		v.reject("is a URL", `Write "host:port". Only the upstream block takes a URL, in url.`)
	}
	host, port, err := net.SplitHostPort(text)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || host != "" && !isHost(host) {
		v.reject("is not an address", `Write "host:port", "[::1]:port" or "unix:/path", with a port up to 65535.`)
	}
	e.host, e.port = host, int(number)
	return e
}

// requireDestination rejects an address that cannot be connected to.
func (e endpoint) requireDestination() endpoint {
	if e.socket == "" && (e.host == "" || e.port == 0) {
		e.from.reject("needs both a host and a port", `Write an address such as "10.0.0.1:6379".`)
	}
	return e
}

func (e endpoint) requireTCP() endpoint {
	if e.socket != "" {
		e.from.reject("cannot be a Unix socket here", `Write "host:port".`)
	}
	return e
}

// network returns a CIDR range. A lone address is a range of one.
func (v *value) network() netip.Prefix {
	prefix, err := netip.ParsePrefix(v.word())
	if ip, ipErr := netip.ParseAddr(v.word()); ipErr == nil {
		prefix, err = ip.Prefix(ip.BitLen())
	}
	if err != nil {
		v.reject("is not a network", `Write a CIDR range or an IP address, such as "10.0.0.0/8".`)
	}
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix
}

func (v *value) portRange() (first, last int) {
	low, high, _ := strings.Cut(v.word(), "-")
	first, firstErr := strconv.Atoi(strings.TrimSpace(low))
	last, lastErr := strconv.Atoi(strings.TrimSpace(high))
	if firstErr != nil || lastErr != nil || first < 1 || last < first || last > 65535 {
		v.reject("is not a range of ports", `Write the first and the last, such as "7100-7199".`)
		return 0, 0
	}
	return first, last
}
