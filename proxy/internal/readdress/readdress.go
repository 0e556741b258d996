// Package readdress puts weir's addresses in the place of the nodes' in a cluster's
// replies. Where it cannot, the client gets an error, and never the node's address.
package readdress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"weir/proxy/internal/pairing"
	"weir/resp"
)

// The replies that take the place of one that cannot be rewritten.
const (
	NoPortReply      = "-ERR weir: no port is left for a cluster node\r\n"
	UnknownNodeReply = "-TRYAGAIN weir: the reply names a cluster node that is not known yet\r\n"
)

// ErrNoPort means that a node is a member of the cluster, but weir cannot listen for it.
var ErrNoPort = errors.New("no port is left")

var errNotNodeList = errors.New("not a list of nodes")

// An Editor rewrites the replies of one node. Its methods may wait for Port, so they must run
// on a goroutine that serves one client only, and under no lock.
type Editor struct {
	Host    string        // the one that clients reach weir at
	TLS     bool          // clients connect with TLS
	Timeout time.Duration // for all the addresses of one call together

	// Port returns weir's port for a node's address; 0 with an error.
	Port func(ctx context.Context, host string, port int) (int, error)
}

// IsRedirect reports whether an error with this code names a node.
func IsRedirect(code string) bool { return code == "MOVED" || code == "ASK" }

// Redirects rewrites each "-MOVED slot host:port" and "-ASK slot host:port" among replies.
// The others must be IDs, nulls and errors, so that only an error starts a line with a minus sign.
func (e *Editor) Redirects(ctx context.Context, replies []byte) (edited []byte) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	for line := range bytes.Lines(replies) {
		if code, _, _ := bytes.Cut(line, []byte(" ")); line[0] == '-' && IsRedirect(string(code[1:])) {
			line = e.redirect(ctx, line)
		}
		edited = append(edited, line...)
	}
	return edited
}

func (e *Editor) redirect(ctx context.Context, line []byte) []byte {
	at := bytes.LastIndexByte(line, ' ') + 1
	host, port, ok := splitEndpoint(strings.TrimSuffix(string(line[at:]), "\r\n"))
	if !ok {
		return line
	}
	port, err := e.Port(ctx, host, port)
	if err != nil {
		return errorReply(err)
	}
	return fmt.Appendf(nil, "%s%s:%d\r\n", line[:at], e.Host, port)
}

// List rewrites the reply to CLUSTER SLOTS, SHARDS, NODES or REPLICAS.
func (e *Editor) List(ctx context.Context, k pairing.Kind, reply []byte) []byte {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	l, root := &listEdit{Editor: e, ctx: ctx}, decode(reply)
	if k != pairing.ClusterSlots && k != pairing.ClusterShards {
		l.nodeLines(root) // text, or else an array of lines
	}
	for _, item := range root.elements {
		switch k {
		case pairing.ClusterSlots: // [first, last, node...]
			for _, node := range item.elements[min(2, len(item.elements)):] {
				l.slotsNode(node)
			}
		case pairing.ClusterShards: // {nodes: [node...]}
			for _, node := range item.field("nodes").elements {
				l.shardsNode(node)
			}
		default:
			l.nodeLines(item)
		}
	}
	if l.err != nil {
		return errorReply(l.err)
	}
	return root.appendTo(nil)
}

func errorReply(err error) []byte {
	if errors.Is(err, ErrNoPort) {
		return []byte(NoPortReply)
	}
	return []byte(UnknownNodeReply)
}

// splitEndpoint splits at the last colon: Redis puts no brackets around an IPv6 address.
func splitEndpoint(endpoint string) (host string, port int, ok bool) {
	colon := strings.LastIndexByte(endpoint, ':')
	port, err := strconv.Atoi(endpoint[colon+1:])
	return endpoint[:max(0, colon)], port, colon >= 0 && err == nil
}

// A listEdit is the rewriting of one list of nodes. It keeps the first error.
type listEdit struct {
	*Editor
	ctx context.Context
	err error
}

// portOf returns weir's port for a node. One that serves no slots may be unknown,
// as in mid-handshake; it gets port 0, which is how Redis shows a lost address.
func (l *listEdit) portOf(host string, port int, needed bool) int {
	if port == 0 {
		return 0
	}
	port, err := l.Port(l.ctx, host, port)
	if l.err == nil && (needed || errors.Is(err, ErrNoPort)) {
		l.err = err
	}
	return port
}

// slotsNode rewrites [endpoint, port, id, {ip, hostname}].
func (l *listEdit) slotsNode(node *value) {
	if len(node.elements) < 2 {
		l.err = errNotNodeList
		return
	}
	endpoint, port, more := node.elements[0], node.elements[1], node.elements[len(node.elements)-1]
	host := endpoint.text()
	if ip := more.field("ip").text(); ip != "" {
		host = ip
	}
	port.setInt(l.portOf(host, port.int(), true))
	endpoint.setText(l.Host)
	l.setHosts(more)
}

// shardsNode rewrites {ip, endpoint, hostname, port, tls-port, ...}.
func (l *listEdit) shardsNode(node *value) {
	plainPort, tlsPort := node.field("port"), node.field("tls-port")
	port := l.portOf(node.field("ip").text(), cmp.Or(plainPort.int(), tlsPort.int()), node.field("health").text() == "online")
	plainPort.setInt(port)
	tlsPort.setInt(port)
	l.setHosts(node)

	// A client reads the field that suits its own connection, whatever weir's to the node is.
	name := "port"
	if l.TLS {
		name = "tls-port"
	}
	node.ensureField(name).setInt(port)
}

func (l *listEdit) setHosts(fields *value) {
	for _, name := range [...]string{"ip", "endpoint", "hostname"} {
		fields.field(name).setText(l.Host)
	}
}

// nodeLines rewrites lines of "id ip:port@busport[,hostname...] flags ...".
func (l *listEdit) nodeLines(v *value) {
	if v.kind != resp.Bulk && v.kind != resp.Verbatim {
		return
	}
	const firstSlotField = 8
	lines := strings.Split(v.text(), "\n")
	for i, line := range lines {
		fields := strings.Split(line, " ")
		if len(fields) < 2 {
			continue
		}
		address, _, _ := strings.Cut(fields[1], ",")
		endpoint, bus, _ := strings.Cut(address, "@")
		host, port, _ := splitEndpoint(endpoint)
		port = l.portOf(host, port, len(fields) > firstSlotField)
		fields[1] = fmt.Sprintf("%s:%d@%s", l.Host, port, bus)
		lines[i] = strings.Join(fields, " ")
	}
	v.setText(strings.Join(lines, "\n"))
}
