package ceiling

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"weir/internal/display"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	retryEvery   = time.Second
	probesAtOnce = 200 // in one pipeline
	maxShown     = 256 // bytes of a key or an error
)

// A failure is the first of a rule's streams whose length cannot be learnt.
type failure struct {
	stream *Stream
	cause  string
}

// Suspended returns, by name, the rules under which writes pass unchecked, with the cause and the fix.
func (t *Table) Suspended() map[string]string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	suspended := make(map[string]string)
	for name, f := range t.failures {
		suspended[name] = f.cause
	}
	maps.Copy(suspended, t.lacks)
	return suspended
}

func (t *Table) noteReply(rule string, s *Stream, r reply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch first, failing := t.failures[rule]; {
	case failing && first.stream != s:
	case r.outcome() == failed, r.isSilent():
		t.failures[rule] = failure{s, s.explain(r, "the key "+display.Quote(display.Clip(s.key, maxShown)), "~<pattern>")}
	default:
		delete(t.failures, rule)
	}
}

// Watch finds what the rules lack before any write does, and ends a suspension even if no write comes.
// It also drops unused records. It returns when the table's context ends.
func (t *Table) Watch(u *upstream.Upstream, current func() *rules.Set) {
	select {
	case <-u.Probed():
	case <-t.ctx.Done():
		return
	}
	retry, prune := time.NewTicker(retryEvery), time.NewTicker(keptFor)
	defer retry.Stop()
	defer prune.Stop()
	for cleared := (*rules.Set)(nil); ; {
		set := current()
		if set != cleared {
			lacks, complete := Check(t.ctx, u, set.Rules())
			if complete && len(lacks) == 0 {
				cleared = set
			}
			t.mu.Lock()
			t.lacks = lacks
			t.mu.Unlock()
		}
		for _, s := range t.stillFailing(u.Primaries(), set) {
			s.refresh()
		}
		select {
		case <-retry.C:
		case <-prune.C:
			t.prune()
		case <-t.ctx.Done():
			return
		}
	}
}

// stillFailing forgets the failures that no longer matter, and returns the others' streams.
func (t *Table) stillFailing(primaries []*upstream.Node, set *rules.Set) (streams []*Stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, f := range t.failures {
		rule := set.Match([]byte(f.stream.key), f.stream.index)
		if rule.Refuses() && rule.Name == name && slices.Contains(primaries, f.stream.node) {
			streams = append(streams, f.stream)
		} else {
			delete(t.failures, name)
		}
	}
	return streams
}

// Check returns, by name, the refusing rules for whose keys a primary denies XLEN, with the cause and the fix.
// It changes nothing. complete is false if a primary did not answer.
func Check(ctx context.Context, u *upstream.Upstream, list []*rules.Rule) (lacks map[string]string, complete bool) {
	primaries := u.Primaries()
	lacks, complete = make(map[string]string), len(primaries) > 0
	probes := probesFor(list)
	for _, node := range primaries {
		if answered := checkNode(ctx, node, probes, lacks); !answered {
			complete = false
		}
	}
	return lacks, complete
}

// A probe tries one pattern of a rule.
type probe struct {
	rule    *rules.Rule
	pattern string
	key     string // one that the pattern matches
}

// probesFor returns those of the refusing rules, by database.
func probesFor(list []*rules.Rule) map[int][]probe {
	probes := make(map[int][]probe)
	for _, rule := range list {
		if !rule.Refuses() {
			continue
		}
		indexes := rule.Databases
		if len(indexes) == 0 {
			indexes = []int{0}
		}
		for _, pattern := range rule.Match {
			key, ok := upstream.SampleKey(pattern)
			if !ok {
				continue
			}
			for _, index := range indexes {
				probes[index] = append(probes[index], probe{rule, pattern, key})
			}
		}
	}
	return probes
}

// checkNode adds to lacks the first cause for each rule that has none.
func checkNode(ctx context.Context, node *upstream.Node, probes map[int][]probe, lacks map[string]string) (answered bool) {
	for _, index := range slices.Sorted(maps.Keys(probes)) {
		d := database{node, index}
		for batch := range slices.Chunk(probes[index], probesAtOnce) {
			for i, r := range d.try(ctx, batch) {
				switch p := batch[i]; {
				case r.isSilent():
					return false
				case r.outcome() != failed || lacks[p.rule.Name] != "":
				case r.deniesDatabase() && len(p.rule.Databases) == 0: // its streams may all be in another
				default:
					lacks[p.rule.Name] = d.explain(r, "keys that match "+display.Quote(p.pattern), display.Quote("~"+p.pattern))
				}
			}
		}
	}
	return true
}

// try asks for the length of each probe's key.
func (d database) try(ctx context.Context, probes []probe) []reply {
	keys := make([]string, len(probes))
	for i, p := range probes {
		keys[i] = p.key
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	return d.xlen(ctx, keys, false)
}

// Redis tells its denials apart only by their text, which varies by server.
func (r reply) denies(words string) bool {
	return r.code() == "NOPERM" && strings.Contains(r.err.Error(), words)
}

func (r reply) deniesDatabase() bool { return r.denies("access database") }
func (r reply) deniesKey() bool      { return r.denies("to access") && !r.deniesDatabase() }

// explain gives the cause of a failed XLEN, and the fix. permission is the one that gives access to keys.
func (d database) explain(r reply, keys, permission string) string {
	const lead, grant = `on_full = "refuse" lets every write pass, since `, "; allow it with ACL SETUSER <user> "
	switch {
	case r.isSilent():
		return fmt.Sprintf(`%s does not answer XLEN, so on_full = "refuse" lets writes pass, though for %s not to streams just found full; the rule resumes when it does`,
			d.node.Addr(), stalledFor)
	case r.deniesDatabase():
		return fmt.Sprintf("%sweir may not use database %d; add it to the db= list in the user's ACL", lead, d.index)
	case r.deniesKey():
		return lead + "weir may not read the length of " + keys + grant + permission
	case r.denies("'select'"):
		return fmt.Sprintf("%sweir may not select database %d%s+select", lead, d.index, grant)
	case r.denies(" to run "):
		return lead + "weir may not run XLEN" + grant + "+xlen"
	case r.code() == "NOAUTH" || r.code() == "WRONGPASS":
		return lead + "weir cannot log in to run XLEN; set username and password in the upstream block"
	}
	text, _, _ := strings.Cut(r.err.Error(), ", with args beginning with") // they can be a password
	return lead + "XLEN gets " + display.Printable(display.Clip(text, maxShown)) + "; make it available to weir's user"
}
