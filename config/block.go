package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A schema lists what may stand in one kind of block.
type schema struct {
	settings, blocks []string
}

// schemas is the whole language, by the path of each block.
var schemas = map[string]schema{
	"":                      {[]string{"drain_timeout"}, []string{"listen", "upstream", "admin", "sweeper", "archive", "rule"}},
	"listen":                {[]string{"address", "allow", "max_clients", "reuse_port"}, []string{"tls"}},
	"listen.tls":            serverTLSSchema,
	"upstream":              {[]string{"address", "url", "username", "password", "lanes"}, []string{"tls", "sentinel", "cluster"}},
	"upstream.tls":          clientTLSSchema,
	"upstream.sentinel":     {[]string{"master", "addresses", "username", "password"}, []string{"tls"}},
	"upstream.sentinel.tls": clientTLSSchema,
	"upstream.cluster":      {settings: []string{"seeds", "advertise_host", "ports"}},
	"admin":                 {[]string{"address", "username", "password", "allow_reload", "reuse_port"}, []string{"tls"}},
	"admin.tls":             serverTLSSchema,
	"sweeper":               {settings: []string{"interval", "commands_per_second", "enabled", "journal"}},
	"archive":               {[]string{"dir", "keep", "flush_after"}, []string{"s3"}},
	"archive.s3":            {settings: []string{"endpoint", "bucket", "prefix", "region", "access_key", "secret_key"}},
	"rule": {settings: []string{
		"match", "databases", "maxlen", "max_age", "minid", "exact", "limit", "producer_trim", "references",
		"mode", "exempt", "annotate", "max_bytes", "protect_unacked", "hard_maxlen", "expire_idle",
		"total_bytes", "on_full", "hard_max_age", "expire_consumers", "expire_groups", "archive",
	}},
}

var (
	serverTLSSchema = schema{settings: []string{"cert_file", "key_file", "client_ca_file"}}
	clientTLSSchema = schema{settings: []string{"ca_file", "cert_file", "key_file", "server_name"}}

	allNames = func() (names []string) {
		for _, s := range schemas {
			names = append(names, s.names()...)
		}
		slices.Sort(names)
		return slices.Compact(names)
	}()
)

func (s schema) names() []string { return slices.Concat(s.settings, s.blocks) }

// A block is one block of the file, or its top level, being decoded.
type block struct {
	*evaluator
	path   string // its key in schemas
	label  string
	header hcl.Range
	body   *hclsyntax.Body
	values map[string]*value // the settings evaluated so far; nil for those not set
	slips  []string          // the names that those refused by checkNames were probably meant as
}

func (b *block) String() string {
	if b.path == "" {
		return "the top level"
	}
	return "the " + b.path + " block"
}

// checkNames reports every setting and block that does not belong in b.
func (b *block) checkNames() {
	s := schemas[b.path]
	for name, attr := range b.body.Attributes {
		if slices.Contains(s.settings, name) {
			continue
		}
		meant := b.noteSlip(name)
		if slices.Contains(s.blocks, name) {
			b.fail(attr.NameRange, name+" is a block, not a setting", fmt.Sprintf("Write %s { ... }, with no equals sign.", name))
		} else {
			b.fail(attr.NameRange, fmt.Sprintf("%s has no setting %q", b, name), b.suggest(name, meant))
		}
	}
	for _, child := range b.body.Blocks {
		if slices.Contains(s.blocks, child.Type) {
			continue
		}
		meant := b.noteSlip(child.Type)
		if slices.Contains(s.settings, child.Type) {
			b.fail(child.TypeRange, child.Type+" is a setting, not a block", fmt.Sprintf("Write %s = followed by its value.", child.Type))
		} else {
			b.fail(child.TypeRange, fmt.Sprintf("%s has no block %q", b, child.Type), b.suggest(child.Type, meant))
		}
	}
}

// noteSlip records and returns the name that a refused one was probably meant as, or "".
func (b *block) noteSlip(written string) string {
	meant := nearest(written, schemas[b.path].names())
	if !b.slipped(meant) {
		b.slips = append(b.slips, meant)
	}
	return meant
}

func (b *block) suggest(name, meant string) string {
	if meant != "" {
		return fmt.Sprintf("Did you mean %q?", meant)
	}
	if !slices.Contains(allNames, name) {
		return "It takes " + strings.Join(schemas[b.path].names(), ", ") + "."
	}
	var homes []string
	for _, path := range slices.Sorted(maps.Keys(schemas)) {
		if slices.Contains(schemas[path].names(), name) {
			homes = append(homes, (&block{path: path}).String())
		}
	}
	return "It belongs in " + strings.Join(homes, " or ") + "."
}

// nearest returns the known name that name is probably a slip for, or "".
func nearest(name string, known []string) string {
	best, least := "", min(2, len(name)/3)+1
	for _, candidate := range known {
		if len(name) > len(candidate)+least || len(candidate) > len(name)+least {
			continue
		}
		if distance := levenshtein.Distance(strings.ToLower(name), candidate, nil); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

// children returns the blocks of one type within b.
func (b *block) children(name string) []*block {
	var found []*block
	for _, c := range b.body.Blocks {
		if c.Type != name {
			continue
		}
		child := &block{
			evaluator: b.evaluator,
			path:      strings.TrimPrefix(b.path+"."+name, "."),
			header:    c.DefRange(),
			body:      c.Body,
			values:    map[string]*value{},
		}
		switch {
		case name != "rule" && len(c.Labels) > 0:
			b.fail(c.LabelRanges[0], name+" takes no name", fmt.Sprintf("Write %s { ... }.", name))
		case name == "rule" && (len(c.Labels) != 1 || c.Labels[0] == ""):
			b.fail(child.header, "a rule needs one name", `Write rule "orders" { ... }. The name labels its metrics.`)
		case name == "rule":
			child.label = c.Labels[0]
		}
		child.checkNames()
		found = append(found, child)
	}
	return found
}

// child returns the only block of one type within b, or nil.
func (b *block) child(name string) *block {
	found := b.children(name)
	if found == nil {
		return nil
	}
	for _, extra := range found[1:] {
		b.fail(extra.header, "a second "+name+" block", fmt.Sprintf("Merge it into the one on line %d.", found[0].header.Start.Line))
	}
	return found[0]
}

// get returns a setting's value, or nil if it is absent or null.
func (b *block) get(name string) *value {
	v, evaluated := b.values[name]
	if attr := b.body.Attributes[name]; !evaluated && attr != nil {
		v = b.evaluate(name, attr.Expr)
		b.values[name] = v
	}
	return v
}

// attempted reports whether a setting is there, perhaps misspelt: one slip deserves one error.
func (b *block) attempted(name string) bool { return b.get(name) != nil || b.slipped(name) }

// unclear reports whether a setting was attempted and has an error, so that nothing follows from its value.
func (b *block) unclear(name string) bool { return b.attempted(name) && !b.get(name).ok() }

// slipped reports whether something that checkNames refuses was probably meant as this setting or block.
func (b *block) slipped(name string) bool { return slices.Contains(b.slips, name) }

// require is get for a setting that must be there.
func (b *block) require(name, example string) *value {
	if !b.attempted(name) {
		b.fail(b.header, fmt.Sprintf("%s needs %s", b, name), fmt.Sprintf("Add a line such as %s = %s.", name, example))
	}
	return b.get(name)
}
