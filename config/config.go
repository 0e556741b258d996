// Package config reads weir's HCL configuration file into validated values,
// or into a list of everything that is wrong with it.
package config

import (
	"crypto/tls"
	"net/netip"
	"time"

	"weir/rules"
)

// Config is a valid configuration, with defaults filled in and certificates loaded.
// An address is "host:port" or "unix:path", and a nil TLS means plain text.
type Config struct {
	DrainTimeout time.Duration
	Listeners    []Listener
	Upstream     Upstream
	Admin        *Admin   // nil without an admin block
	Sweeper      *Sweeper // nil without a sweeper block
	Archive      *Archive // nil without an archive block, and for a weir that leaves sweeping to another
	Rules        *rules.Set
	Warnings     Diagnostics
}

// A Listener is an address at which weir accepts Redis clients.
type Listener struct {
	Address    string
	Allow      []netip.Prefix // nil admits everyone
	MaxClients int
	ReusePort  bool
	TLS        *tls.Config
}

// Upstream says where Redis is. Exactly one of Address, Sentinel and Cluster is set.
type Upstream struct {
	Address            string
	Sentinel           *Sentinel
	Cluster            *Cluster
	Username, Password string      // for weir's own queries
	Reread             LoginReader // nil unless file() has a part in the login
	Lanes              bool
	TLS                *tls.Config
}

// Sentinel says whom to ask for the primary's address.
type Sentinel struct {
	Master             string
	Addresses          []string
	Username, Password string
	Reread             LoginReader // nil unless file() has a part in the login
	TLS                *tls.Config
}

// Cluster says how to find a Redis Cluster and how to present it to clients.
type Cluster struct {
	Seeds               []string
	AdvertiseHost       string
	FirstPort, LastPort int
}

// Admin describes the HTTP port.
type Admin struct {
	Address            string
	Username, Password string
	AllowReload        bool
	ReusePort          bool
	TLS                *tls.Config
}

// Sweeper describes background trimming.
type Sweeper struct {
	Enabled           bool // false: another weir sweeps
	Interval          time.Duration
	CommandsPerSecond int    // 0 leaves it to the sweeper
	Journal           string // a file's path, or empty
}

// Archive says where trimmed entries are kept. Exactly one of Dir and S3 is set.
type Archive struct {
	Dir        string
	S3         *S3
	Keep       time.Duration // 0 is for ever
	FlushAfter time.Duration
}

// S3 is a place in a bucket.
type S3 struct {
	Host                 string // with a port, unless it is the usual one
	TLS                  bool
	Bucket, Region       string
	Prefix               string // with no slash at either end
	AccessKey, SecretKey string // both empty: they come from the environment
}

// A Scope is the part of a file that Load reads. The rest is not evaluated,
// so the secrets and certificates that it names need not be at hand.
type Scope int

// The scopes.
const (
	Serving     Scope = iota // everything, as a running proxy needs it
	Sweeping                 // Upstream, Sweeper, Archive and Rules; no rule demands a sweeper block
	RulesOnly                // Rules
	Explaining               // Rules, and an empty Sweeper if the file has that block
	Planning                 // as Sweeping, but for Archive
	ArchiveOnly              // Archive, which must be there
)

// Load reads a configuration file. An error is of type Diagnostics, and includes the warnings.
// Its work is bounded, but it waits for as long as the file system does.
func Load(path string, scope Scope) (*Config, error) {
	s := &source{name: path}
	var c *Config
	if body := s.parse(); body != nil {
		c = decode(&block{evaluator: newEvaluator(s), body: body, values: map[string]*value{}}, scope)
	}
	found := s.diagnostics()
	if errors, _ := found.Count(); errors > 0 {
		return nil, found
	}
	c.Warnings = found
	return c, nil
}
