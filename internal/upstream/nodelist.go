package upstream

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

type hostPort struct {
	host string
	port int
}

func (hp hostPort) String() string { return net.JoinHostPort(hp.host, strconv.Itoa(hp.port)) }

// A member is a cluster node as one node describes it.
type member struct {
	id        string
	addr      hostPort
	hostname  string
	ports     []int // plain and TLS
	myself    bool
	connected bool
	hasSlots  bool
}

// A nodeList is the cluster as one node lists it in CLUSTER NODES.
type nodeList struct {
	self    member
	members []member // including self
}

func readNodeList(ctx context.Context, client *redis.Client, addr string) (nodeList, error) {
	text, err := client.ClusterNodes(ctx).Result()
	if err != nil {
		return nodeList{}, err
	}
	host, _, _ := net.SplitHostPort(addr)
	list, err := parseNodeList(text, host)
	if err != nil {
		return nodeList{}, err
	}
	// Only CLUSTER SHARDS shows a node's second port. Where it is missing or denied, no client sees that port either.
	shards, _ := client.Do(ctx, "CLUSTER", "SHARDS").Slice()
	ports := shardPorts(shards)
	for i, m := range list.members {
		list.members[i].ports = slices.Concat(m.ports, ports[m.id])
	}
	return list, nil
}

// parseNodeList reads CLUSTER NODES from a node that was reached at host. A line is:
//
//	id ip:port@bus[,hostname[,name=value]...] flags primary ping pong epoch link slot...
func parseNodeList(text, host string) (nodeList, error) {
	var list nodeList
	for line := range strings.Lines(text) {
		columns := strings.Fields(line)
		if len(columns) < 8 {
			return nodeList{}, fmt.Errorf("CLUSTER NODES has a line that is too short: %q", line)
		}
		flags := strings.Split(columns[2], ",")
		if slices.Contains(flags, "handshake") || slices.Contains(flags, "noaddr") {
			continue
		}
		addr, extras, _ := strings.Cut(columns[1], ",")
		addr, _, _ = strings.Cut(addr, "@")
		colon := strings.LastIndexByte(addr, ':') // IPv6 comes without brackets
		port, err := strconv.Atoi(addr[colon+1:])
		if colon < 0 || err != nil {
			return nodeList{}, fmt.Errorf("CLUSTER NODES has a malformed address: %q", columns[1])
		}
		m := member{
			id:        columns[0],
			addr:      hostPort{addr[:colon], port},
			ports:     []int{port},
			myself:    slices.Contains(flags, "myself"),
			connected: columns[7] == "connected",
			hasSlots:  slices.Contains(flags, "master") && len(columns) > 8,
		}
		m.hostname, _, _ = strings.Cut(extras, ",")
		if m.myself {
			m.addr.host = cmp.Or(m.addr.host, host) // a node learns its own IP address from its peers
			list.self = m
		}
		if m.addr.host != "" {
			list.members = append(list.members, m)
		}
	}
	return list, nil
}

func shardPorts(shards []any) map[string][]int {
	ports := map[string][]int{}
	for _, shard := range shards {
		nodes, _ := fields(shard)["nodes"].([]any)
		for _, node := range nodes {
			about := fields(node)
			id, _ := about["id"].(string)
			for _, name := range []string{"port", "tls-port"} {
				if port, ok := about[name].(int64); ok {
					ports[id] = append(ports[id], int(port))
				}
			}
		}
	}
	return ports
}

// mergeNodeLists returns the members by ID: all that any node with slots knows of, since gossip
// reaches nodes at different times. The other nodes' lists count only if there is nothing better,
// because a node that was removed goes on believing that it is a member.
func mergeNodeLists(lists []nodeList) map[string]member {
	if slices.ContainsFunc(lists, nodeList.fromOwner) {
		lists = slices.DeleteFunc(slices.Clone(lists), func(list nodeList) bool { return !list.fromOwner() })
	}
	merged := map[string]member{}
	for _, list := range lists {
		for _, m := range list.members {
			other, seen := merged[m.id]
			if seen && m.credibility() <= other.credibility() {
				m, other = other, m
			}
			m.ports = slices.Concat(m.ports, other.ports)
			slices.Sort(m.ports)
			m.ports = slices.Compact(m.ports)
			m.hostname = cmp.Or(m.hostname, other.hostname)
			m.hasSlots = m.hasSlots || other.hasSlots
			merged[m.id] = m
		}
	}
	return merged
}

func (list nodeList) fromOwner() bool { return list.self.hasSlots }

// credibility ranks reports of a member's address. A peer that is connected to it knows best:
// a node that restarts at a new address can go on reporting the old one.
func (m member) credibility() int {
	switch {
	case m.myself:
		return 1
	case m.connected:
		return 2
	default:
		return 0
	}
}
