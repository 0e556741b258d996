// Package draft writes a first configuration file from a survey.
package draft

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strconv"

	"weir/config"
	"weir/internal/plan"
)

// PasswordVariable is where a draft takes the password of weir's own user from.
const PasswordVariable = "WEIR_PASSWORD"

const preamble = `# Drafted by "weir survey --draft". Its rules only observe: nothing is trimmed until you remove a "mode" line.
# The limits come from what Redis holds today, not from what your consumers need. Review them with "weir plan".
# A rule replaces a producer's own MAXLEN or MINID. The first rule that matches a key wins, so keep the order.
`

// Debezium's Redis sink keeps its schema history in a stream, and reads all of it at each start.
const (
	debeziumPattern = "metadata:debezium:*"
	debeziumRule    = `
# Debezium cannot restart without the whole of its schema history.
rule "debezium" {
  match  = "` + debeziumPattern + `"
  exempt = true
}
`
)

// Exempt are the patterns that a draft never limits. A survey must keep them apart from all families.
var Exempt = []string{debeziumPattern}

// File returns a configuration with an observing rule for each family. It never holds a password.
// nodes are the addresses of all the servers, whose ports weir must not take.
func File(s *plan.Survey, u config.Upstream, nodes []string) string {
	var f file
	f.WriteString(preamble + "\n")
	nodes = slices.Concat(nodes, []string{u.Address})
	if u.Sentinel != nil {
		nodes = append(nodes, u.Sentinel.Addresses...)
	}
	if u.Cluster != nil {
		nodes = append(nodes, u.Cluster.Seeds...)
	}
	if s.Failed > 0 {
		f.comment("Some streams, databases or servers could not be read, and may have no rule here.")
	}
	f.line(`listen { address = "127.0.0.1:%d" } # point your applications here`, freePorts(6380, 1, nodes))
	f.line(`admin { address = "127.0.0.1:%d" } # the status page and /metrics`, freePorts(9380, 1, nodes))
	f.line("sweeper {}\n")
	f.upstream(u, nodes)
	f.WriteString(debeziumRule)

	names := map[string]bool{"debezium": true}
	for _, family := range slices.SortedFunc(slices.Values(s.Families), func(a, b *plan.Family) int { return cmp.Compare(a.Order, b.Order) }) {
		if family.Match[0] != debeziumPattern {
			f.rule(uniqueName(family.Match, names), family)
		}
	}
	return f.formatted()
}

func (f *file) upstream(u config.Upstream, nodes []string) {
	f.line("upstream {")
	unverified := u.TLS != nil && u.TLS.InsecureSkipVerify && u.Address != ""
	switch {
	case unverified:
		f.set("url", quote("rediss://"+u.Address+"?skip_verify=true"))
	case u.Address != "":
		f.set("address", quote(u.Address))
	}
	f.login(u.Username, PasswordVariable)
	if !unverified {
		f.tls(u.TLS)
	}
	if s := u.Sentinel; s != nil {
		f.line("sentinel {")
		f.set("master", quote(s.Master))
		f.set("addresses", list(s.Addresses))
		f.login(s.Username, "WEIR_SENTINEL_PASSWORD")
		f.tls(s.TLS)
		f.line("}")
	}
	if c := u.Cluster; c != nil {
		width := max(100, 2*len(nodes))
		first := freePorts(7100, width, append(nodes, ":9380"))
		f.line("cluster {")
		f.set("seeds", list(c.Seeds))
		f.set("advertise_host", `"127.0.0.1" # where clients reach this weir`)
		f.set("ports", fmt.Sprintf(`"%d-%d"`, first, first+width-1))
		f.line("}")
	}
	f.line("}")
}

func (f *file) login(username, variable string) {
	if username != "" {
		f.set("username", quote(username))
	}
	f.set("password", fmt.Sprintf(`env(%q, "")`, variable))
}

func (f *file) tls(c *tls.Config) {
	if c == nil {
		return
	}
	f.line("tls {")
	if c.ServerName != "" {
		f.set("server_name", quote(c.ServerName))
	}
	if c.RootCAs != nil || c.Certificates != nil {
		f.comment("Copy ca_file, cert_file and key_file from the file that the survey used.")
	}
	f.line("}")
}

// freePorts returns the start of the first run of ports, from one on, in which no address lies.
func freePorts(first, width int, addresses []string) int {
	for slices.ContainsFunc(addresses, func(address string) bool {
		_, text, _ := net.SplitHostPort(address)
		port, _ := strconv.Atoi(text)
		return first <= port && port < first+width
	}) {
		first += width
	}
	return first
}
