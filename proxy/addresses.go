package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"weir/internal/upstream"
	"weir/resp"
)

// This file puts weir's addresses in the place of the nodes' in a cluster's
// replies. Where it cannot, the client gets an error: never the node's address.

// rewriteRedirect returns the reply for "MOVED slot host:port" or "ASK slot host:port".
func (p *portal) rewriteRedirect(ctx context.Context, from *upstream.Node, text string) []byte {
	at := strings.LastIndexByte(text, ' ') + 1
	host, port, ok := splitEndpoint(text[at:])
	if !ok {
		return nil
	}
	port, err := p.resolve(ctx, from, host, port)
	if err != nil {
		return addressError(err)
	}
	return fmt.Appendf(nil, "-%s%s:%d\r\n", text[:at], p.cluster.AdvertiseHost, port)
}

// rewriteNodes returns the reply for one to CLUSTER SLOTS, SHARDS, NODES or REPLICAS.
func (p *portal) rewriteNodes(ctx context.Context, from *upstream.Node, k kind, reply []byte) []byte {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout) // for all of its addresses together
	defer cancel()
	a := addressing{portal: p, ctx: ctx, from: from}
	root := decode(reply)
	switch k {
	case clusterSlots: // [[first, last, node...]...]
		for _, slots := range root.elements {
			for _, node := range slots.elements[min(2, len(slots.elements)):] {
				a.slotsNode(node)
			}
		}
	case clusterShards: // [{nodes: [node...]}...]
		for _, shard := range root.elements {
			for _, node := range shard.field("nodes").elements {
				a.shardsNode(node)
			}
		}
	default: // text, or an array of lines
		a.nodeLines(root)
		for _, line := range root.elements {
			a.nodeLines(line)
		}
	}
	if a.err != nil {
		return addressError(a.err)
	}
	return root.appendTo(nil)
}

func addressError(err error) []byte {
	if errors.Is(err, errOutOfPorts) {
		return []byte(errNoPort)
	}
	return []byte(errUnknownNode)
}

// splitEndpoint splits at the last colon: Redis puts no brackets around an IPv6 address.
func splitEndpoint(endpoint string) (host string, port int, ok bool) {
	colon := strings.LastIndexByte(endpoint, ':')
	port, err := strconv.Atoi(endpoint[colon+1:])
	return endpoint[:max(0, colon)], port, colon >= 0 && err == nil
}

// addressing is the rewriting of one reply. It keeps the first error.
type addressing struct {
	*portal
	ctx  context.Context
	from *upstream.Node
	err  error
}

// portOf returns weir's port for a node. One that serves no slots may be unknown,
// as in mid-handshake; it gets port 0, which is how Redis shows a lost address.
func (a *addressing) portOf(host string, port int, needed bool) int {
	if port == 0 {
		return 0
	}
	port, err := a.resolve(a.ctx, a.from, host, port)
	if a.err == nil && (needed || errors.Is(err, errOutOfPorts)) {
		a.err = err
	}
	return port
}

// slotsNode rewrites [endpoint, port, id, {ip, hostname}].
func (a *addressing) slotsNode(node *value) {
	if len(node.elements) < 2 {
		a.err = errNotNodeList
		return
	}
	endpoint, port, more := node.elements[0], node.elements[1], node.elements[len(node.elements)-1]
	host := endpoint.text()
	if ip := more.field("ip").text(); ip != "" {
		host = ip
	}
	port.setInt(a.portOf(host, port.int(), true))
	endpoint.setText(a.cluster.AdvertiseHost)
	a.setHosts(more)
}

// shardsNode rewrites {ip, endpoint, hostname, port, tls-port, ...}.
func (a *addressing) shardsNode(node *value) {
	plainPort, tlsPort := node.field("port"), node.field("tls-port")
	port := a.portOf(node.field("ip").text(), cmp.Or(plainPort.int(), tlsPort.int()), node.field("health").text() == "online")
	plainPort.setInt(port)
	tlsPort.setInt(port)
	a.setHosts(node)

	// A client reads the field that suits its own connection, whatever weir's to the node is.
	name := "port"
	if a.template.TLS != nil {
		name = "tls-port"
	}
	node.ensureField(name).setInt(port)
}

func (a *addressing) setHosts(fields *value) {
	for _, name := range [...]string{"ip", "endpoint", "hostname"} {
		fields.field(name).setText(a.cluster.AdvertiseHost)
	}
}

// nodeLines rewrites lines of "id ip:port@busport[,hostname...] flags ...".
func (a *addressing) nodeLines(v *value) {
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
		port = a.portOf(host, port, len(fields) > firstSlotField)
		fields[1] = fmt.Sprintf("%s:%d@%s", a.cluster.AdvertiseHost, port, bus)
		lines[i] = strings.Join(fields, " ")
	}
	v.setText(strings.Join(lines, "\n"))
}
