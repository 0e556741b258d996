package sweep

import (
	"errors"
	"math"
	"strconv"
	"time"

	"weir/rules"
)

// unknown stands for a counter that the server lacks, or has no value for.
const unknown = -1

// A stream is what XINFO said of a key at one moment.
type stream struct {
	key  string
	rule *rules.Rule // nil if none matches

	length, nodes int64
	bytes         int64    // 0 if MEMORY USAGE is denied
	first         rules.ID // zero if it is empty
	last          rules.ID // the last one generated, whose entry may be gone
	added         int64    // entries ever added, or unknown
	maxDeleted    rules.ID // the highest that XDEL removed
	iids          int64    // IDs remembered for idempotent producers
	groups        []group
	stepped       bool // trim.lua gave this state
}

type group struct {
	name               string
	consumers, pending int64
	delivered          rules.ID
	read, lag          int64 // or unknown
	lost               int64 // unread entries that the sweeper's latest step removed
}

// fields holds the names and values of one reply. A field that is absent or nil
// reads as its default; one that cannot be parsed sets err.
type fields struct {
	byName map[string]string
	err    *error
}

// splitFields returns a stream's fields, and then each group's, from one flat list.
func splitFields(words []string, err *error) []fields {
	all := []fields{{make(map[string]string), err}}
	for i := 0; i+1 < len(words); i += 2 {
		if words[i] == "name" {
			all = append(all, fields{make(map[string]string), err})
		}
		all[len(all)-1].byName[words[i]] = words[i+1]
	}
	return all
}

func (f fields) number(name string, absent int64) int64 {
	if f.byName[name] == "" {
		return absent
	}
	n, err := strconv.ParseInt(f.byName[name], 10, 64)
	*f.err = errors.Join(*f.err, err)
	return n
}

func (f fields) id(name string) rules.ID {
	if f.byName[name] == "" {
		return rules.ID{}
	}
	id, err := rules.ParseID(f.byName[name])
	*f.err = errors.Join(*f.err, err)
	return id
}

// update takes the stream's state from the fields of XINFO STREAM and XINFO GROUPS.
func (s *stream) update(all []fields) {
	f := all[0]
	s.length, s.nodes = f.number("length", 0), f.number("radix-tree-keys", 0)
	s.first, s.last = f.id("first-entry"), f.id("last-generated-id")
	s.added, s.maxDeleted = f.number("entries-added", unknown), f.id("max-deleted-entry-id")
	s.iids = f.number("iids-tracked", s.iids)
	s.stepped = f.byName["outcome"] != ""
	s.groups = s.groups[:0]
	for _, f := range all[1:] {
		s.groups = append(s.groups, group{
			name:      f.byName["name"],
			consumers: f.number("consumers", 0),
			pending:   f.number("pending", 0),
			delivered: f.id("last-delivered-id"),
			read:      f.number("entries-read", unknown),
			lag:       f.number("lag", unknown),
			lost:      f.number("lost", 0),
		})
	}
}

// limited reports whether a rule sets limits for the stream.
func (s *stream) limited() bool { return s.rule != nil && !s.rule.Exempt }

// timed reports whether the stream's IDs are times, so that an age applies to it.
func (s *stream) timed(now int64) bool {
	return s.last.IsTime(now) && (s.length == 0 || s.first.IsTime(now))
}

// ageless reports whether the rule has an age that the stream's IDs rule out.
func (s *stream) ageless(now int64) bool {
	wantsAge := s.rule.MaxAge > 0 || s.rule.ExpireIdle > 0 && len(s.groups) == 0
	return wantsAge && s.length > 0 && !s.timed(now)
}

// floor returns the lowest ID that the rule's max_age or minid retains in this stream.
func (s *stream) floor(now int64) rules.ID {
	if s.rule.MaxAge > 0 && !s.timed(now) {
		return rules.ID{}
	}
	return s.rule.Floor(now)
}

// idleBelow returns the ID that the last one must reach to keep the stream from expiring.
func (s *stream) idleBelow(now int64) rules.ID {
	return rules.ID{Ms: uint64(max(0, now-s.rule.ExpireIdle.Milliseconds()))}
}

func (s *stream) expired(now int64) bool {
	return s.rule.ExpireIdle > 0 && len(s.groups) == 0 && s.timed(now) && s.last.Compare(s.idleBelow(now)) < 0
}

// perNode returns how many entries a node holds on average. Few means large
// entries, so work that is counted in nodes is bounded in bytes too.
func (s *stream) perNode() int64 { return min(max(1, s.length/max(1, s.nodes)), 100) }

// age returns how old an ID is; 0 if it is not a time, or the clock is not known.
func age(id rules.ID, now int64) time.Duration {
	if now == 0 || !id.IsTime(now) {
		return 0
	}
	return max(0, time.UnixMilli(now).Sub(time.UnixMilli(int64(id.Ms))))
}

// after returns the next ID. The highest has none, and is returned itself.
func after(id rules.ID) rules.ID {
	switch {
	case id.Seq < math.MaxUint64:
		return rules.ID{Ms: id.Ms, Seq: id.Seq + 1}
	case id.Ms < math.MaxUint64:
		return rules.ID{Ms: id.Ms + 1}
	}
	return id
}

func lower(a, b rules.ID) rules.ID {
	if b.Compare(a) < 0 {
		return b
	}
	return a
}
