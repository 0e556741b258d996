package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"weir/rules"
)

const (
	defaultDrainTimeout  = 10 * time.Second
	defaultMaxClients    = 10000
	defaultSweepInterval = 30 * time.Second

	maxAddresses = 1000 // each is compared with every other
)

// A decoder fills in a Config, and remembers the addresses in it so as to check them against each other.
type decoder struct {
	Config
	bound  []endpoint // the listeners in order, then the admin port
	dialed []endpoint
	ports  *value // the cluster's
}

func decode(top *block, scope Scope) *Config {
	var d decoder
	top.checkNames()
	switch scope {
	case ArchiveOnly:
		d.archive(top.child("archive"))
		if d.Archive == nil && !top.slipped("archive") {
			top.fail(top.header, "there is no archive block", archiveFix)
		}
		d.Rules = rules.NewSet(nil)
		return &d.Config
	case Serving, Sweeping, Planning:
		d.upstream(top)
		d.sweeper(top.child("sweeper"))
	case Explaining:
		if slices.ContainsFunc(top.body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == "sweeper" }) {
			d.Sweeper = new(Sweeper)
		}
	}
	if scope == Serving {
		d.DrainTimeout = defaultDrainTimeout
		if v := top.get("drain_timeout"); v != nil {
			d.DrainTimeout = v.duration(0)
		}
		for _, b := range top.children("listen") {
			d.listener(b)
		}
		if d.Listeners == nil {
			missingBlock(top, "listen", "127.0.0.1:6380")
		}
		d.admin(top.child("admin"))
		d.checkAddresses(top)
	}
	sweeps := scope == Sweeping || scope == Serving && (d.Sweeper == nil || d.Sweeper.Enabled)
	if sweeps {
		d.archive(top.child("archive"))
	}
	d.Rules = decodeRules(top.children("rule"), omissions{
		sweeper: d.Sweeper == nil && !top.slipped("sweeper"),
		archive: sweeps && d.Archive == nil && !top.slipped("archive"),
	}, scope)
	return &d.Config
}

func missingBlock(top *block, name, address string) {
	if !top.slipped(name) {
		top.fail(top.header, "there is no "+name+" block", fmt.Sprintf("Add one, such as %s { address = %q }.", name, address))
	}
}

func (d *decoder) listener(b *block) {
	address := b.require("address", `"127.0.0.1:6380"`).endpoint()
	l := Listener{
		Address:    address.String(),
		MaxClients: cmp.Or(b.get("max_clients").count(), defaultMaxClients),
		ReusePort:  b.get("reuse_port").bool(false),
		TLS:        serverTLS(b.child("tls")),
	}
	for _, v := range b.get("allow").list() {
		l.Allow = append(l.Allow, v.network())
	}
	if address.socket != "" {
		b.get("allow").reject("does not apply to a Unix socket", "Remove it, and restrict the socket's folder instead.")
		if l.ReusePort {
			b.get("reuse_port").reject("does not apply to a Unix socket", "Remove it. To keep the socket through a restart, let systemd hold it with weir.socket.")
		}
	} else if address.from.ok() && !address.isLoopback() && !b.attempted("allow") {
		b.fail(address.from.expr.Range(), "a listener beyond loopback needs allow",
			`Redis's protected mode may take every client of weir for a local one. Say who may connect: allow = ["10.0.0.0/8"].`)
	}
	d.Listeners = append(d.Listeners, l)
	d.bound = append(d.bound, address)
}

func (d *decoder) upstream(top *block) {
	b := top.child("upstream")
	if b == nil {
		missingBlock(top, "upstream", "127.0.0.1:6379")
		return
	}
	tls := b.child("tls")
	d.Upstream = Upstream{Lanes: b.get("lanes").bool(true), TLS: clientTLS(tls)}
	d.Upstream.Username, d.Upstream.Password, d.Upstream.Reread = b.login()
	var ways []string
	dial := func(way string, address endpoint) {
		ways, d.dialed, d.Upstream.Address = append(ways, way), append(d.dialed, address), address.String()
		if tls != nil && !tls.attempted("server_name") && address.socket != "" {
			address.from.reject("has no host name to check a certificate against", "Set server_name in the tls block.")
		}
	}
	if b.attempted("address") {
		dial("address", b.get("address").endpoint().requireDestination())
	}
	if b.attempted("url") {
		dial("url", d.upstreamURL(b.get("url")))
	}
	if child := b.child("sentinel"); child != nil {
		ways = append(ways, "sentinel")
		d.sentinel(child)
	}
	if child := b.child("cluster"); child != nil {
		ways = append(ways, "cluster")
		d.cluster(child)
	}
	const fix = "Give it one of address, url, a sentinel block and a cluster block."
	if len(ways) == 0 && !b.slipped("sentinel") && !b.slipped("cluster") {
		b.fail(b.header, "the upstream block does not say where Redis is", fix)
	} else if len(ways) > 1 {
		b.fail(b.header, "the upstream block has "+strings.Join(ways, " and "), fix)
	}
}

func (d *decoder) sentinel(b *block) {
	s := &Sentinel{
		Master:    b.require("master", `"main"`).nonEmpty(),
		Addresses: d.destinations(b.require("addresses", `["10.0.0.1:26379"]`)),
		TLS:       clientTLS(b.child("tls")),
	}
	s.Username, s.Password, s.Reread = b.login()
	d.Upstream.Sentinel = s
}

func (d *decoder) cluster(b *block) {
	host := b.require("advertise_host", `"weir.internal"`)
	c := &Cluster{
		Seeds:         d.destinations(b.require("seeds", `["10.0.0.1:6379"]`)),
		AdvertiseHost: strings.Trim(host.string(), "[] "),
	}
	if !isHost(c.AdvertiseHost) || (endpoint{host: c.AdvertiseHost}).isWildcard() {
		host.reject("is not a host that clients can dial", "Write the name or IP address of this weir, with no port.")
	}
	d.ports = b.require("ports", `"7100-7199"`)
	c.FirstPort, c.LastPort = d.ports.portRange()
	d.Upstream.Cluster = c
}

func (d *decoder) destinations(list *value) (addresses []string) {
	for _, v := range list.list() {
		address := v.endpoint().requireDestination().requireTCP()
		d.dialed = append(d.dialed, address)
		addresses = append(addresses, address.String())
	}
	return addresses
}

func (d *decoder) admin(b *block) {
	if b == nil {
		return
	}
	address := b.require("address", `"127.0.0.1:9380"`).endpoint().requireTCP()
	a := &Admin{
		Address:     address.String(),
		ReusePort:   b.get("reuse_port").bool(false),
		AllowReload: b.get("allow_reload").bool(false),
		TLS:         serverTLS(b.child("tls")),
	}
	if b.attempted("username") || b.attempted("password") {
		a.Username = b.require("username", `"admin"`).nonEmpty()
		a.Password = b.require("password", `env("WEIR_ADMIN_PASSWORD")`).nonEmpty()
		if strings.Contains(a.Username, ":") {
			b.get("username").reject("holds a colon, which HTTP basic authentication cannot carry", "Choose another name.")
		}
	} else if a.AllowReload && address.from.ok() && !address.isLoopback() {
		b.get("allow_reload").reject("needs a login on an address beyond loopback", "Set username and password.")
	}
	d.Admin = a
	d.bound = append(d.bound, address)
}

func (d *decoder) sweeper(b *block) {
	if b == nil {
		return
	}
	d.Sweeper = &Sweeper{
		Enabled:           b.get("enabled").bool(true),
		Interval:          cmp.Or(b.get("interval").duration(time.Millisecond), defaultSweepInterval),
		CommandsPerSecond: b.get("commands_per_second").count(),
	}
	if v := b.get("journal"); v != nil {
		d.Sweeper.Journal = b.resolve(v.nonEmpty())
	}
}

func (d *decoder) checkAddresses(top *block) {
	if len(d.bound)+len(d.dialed) > maxAddresses {
		top.fail(top.header, fmt.Sprintf("the file has more than %d addresses", maxAddresses), "Name fewer listeners, Sentinels or seeds.")
		return
	}
	for i, e := range d.bound {
		if j := slices.IndexFunc(d.dialed, e.receives); j >= 0 {
			e.from.reject(fmt.Sprintf("is also the upstream's, on line %d", d.dialed[j].from.line()),
				"Choose another: weir would connect to itself.")
		}
		if j := slices.IndexFunc(d.bound[:i], e.collides); j >= 0 {
			e.from.reject(fmt.Sprintf("is already taken on line %d", d.bound[j].from.line()), "Choose another.")
		}
	}
	c := d.Upstream.Cluster
	if c == nil || d.Listeners == nil {
		return
	}
	first := d.bound[0]
	if first.socket != "" {
		first.from.reject("must be TCP in front of a cluster", "The nodes' listeners copy the first listen block: put a TCP one first.")
	}
	for i, e := range slices.Concat(d.bound, d.dialed) {
		node := first
		node.port = e.port
		if c.FirstPort <= e.port && e.port <= c.LastPort && (node.receives(e) || i < len(d.bound) && node.collides(e)) {
			d.ports.reject(fmt.Sprintf("includes the address on line %d", e.from.line()), "Choose a range that nothing else uses.")
		}
	}
}
