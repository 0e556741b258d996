package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"weir/internal/display"
	"weir/rules"
)

// maxDatabases bounds a rule's list, which each XADD to its keys searches.
const maxDatabases = 1024

var (
	limitSettings = []string{"maxlen", "max_age", "minid", "max_bytes", "total_bytes", "hard_maxlen", "hard_max_age", "expire_idle", "expire_consumers", "expire_groups"}
	trimSettings  = []string{"exact", "limit", "producer_trim", "references", "protect_unacked", "on_full", "archive"}

	// sweptSettings are those that no XADD can carry.
	sweptSettings = []string{"protect_unacked", "archive", "max_bytes", "total_bytes", "expire_idle", "expire_consumers", "expire_groups"}
)

// omissions are the blocks that a rule may need, and that the file lacks.
type omissions struct{ sweeper, archive bool }

func decodeRules(blocks []*block, omitted omissions, scope Scope) *rules.Set {
	list := make([]rules.Rule, len(blocks))
	lines := map[string]int{}
	for i, b := range blocks {
		list[i] = decodeRule(b)
		r := &list[i]
		if line, taken := lines[r.Name]; taken && r.Name != "" {
			b.fail(b.header, fmt.Sprintf("there is already a rule %q, on line %d", r.Name, line), "Rename one of them.")
		}
		lines[r.Name] = b.header.Start.Line
		if r.Exempt {
			checkExempt(b)
			continue
		}
		checkLimits(b, r)
		checkCeiling(b, r)
		checkTrimming(b, r)
		if !omitted.sweeper && r.ProducerTrim == rules.Keep {
			b.get("producer_trim").caution(`"keep" does not bind the sweeper`,
				"The sweeper cannot see producers' options, and trims to this rule's limits. Exempt the keys that producers manage.")
		}
		if scope == Serving && omitted.sweeper && r.NeedsSweeper() {
			b.fail(b.header, fmt.Sprintf("rule %q needs the sweeper: an XADD cannot carry %s", r.Name, beyondXADD(b, r)),
				"Add sweeper {} to the file, or sweeper { enabled = false } if another weir sweeps.")
		}
		if omitted.archive && r.Archive {
			b.get("archive").reject("needs an archive block, which says where entries go", archiveFix)
		}
	}
	warnOfShadows(blocks, list)
	return rules.NewSet(list)
}

func decodeRule(b *block) rules.Rule {
	r := rules.Rule{
		Name:            b.label,
		MaxLen:          b.get("maxlen").integer(1, math.MaxInt64),
		MaxAge:          b.get("max_age").duration(time.Millisecond),
		MinID:           b.get("minid").pastID(),
		MaxBytes:        b.get("max_bytes").size(),
		ExpireIdle:      b.get("expire_idle").duration(time.Millisecond),
		TotalBytes:      b.get("total_bytes").sizeOrShare(),
		ExpireConsumers: b.get("expire_consumers").duration(time.Millisecond),
		ExpireGroups:    b.get("expire_groups").duration(time.Millisecond),
		HardMaxAge:      b.get("hard_max_age").duration(time.Millisecond),
		OnFull:          choose(b.get("on_full"), rules.Drop, rules.Refuse),
		ProtectUnacked:  b.get("protect_unacked").bool(false),
		Archive:         b.get("archive").bool(false),
		HardMaxLen:      b.get("hard_maxlen").integer(1, math.MaxInt64),
		Exact:           b.get("exact").bool(false),
		ProducerTrim:    choose(b.get("producer_trim"), rules.Override, rules.Stricter, rules.Keep),
		References:      choose(b.get("references"), rules.KeepRef, rules.DelRef, rules.Acked),
		Mode:            choose(b.get("mode"), rules.Enforce, rules.Observe),
		Exempt:          b.get("exempt").bool(false),
		Annotate:        b.get("annotate").bool(false),
	}
	if display.Printable(r.Name) != r.Name {
		b.fail(b.header, "the rule's name holds a character that cannot be shown", "Remove it: the name goes into logs and metrics.")
	}
	patterns, databases := b.require("match", `["orders:*"]`).list(), b.get("databases").list()
	if len(databases) > maxDatabases {
		b.get("databases").reject(fmt.Sprintf("lists more than %d", maxDatabases), "Leave it out to cover them all.")
	}
	for _, v := range patterns {
		r.Match = append(r.Match, v.pattern())
	}
	for _, v := range databases {
		r.Databases = append(r.Databases, int(v.integer(0, math.MaxInt32)))
	}
	if b.unclear("databases") || slices.ContainsFunc(slices.Concat(patterns, databases), func(v *value) bool { return v.failed }) {
		r.Match = nil // its keys are unknown, so it neither shadows nor is shadowed
	}
	if v := b.get("limit"); v != nil {
		r.Limit = new(v.integer(0, math.MaxInt64))
	}
	return r
}

func (v *value) pastID() rules.ID {
	id, err := rules.ParseID(v.word())
	if err != nil || id.IsZero() {
		v.reject("is not a stream ID above 0-0", `Write one such as "1700000000000-0".`)
	} else if id.Ms > uint64(time.Now().UnixMilli()) {
		v.reject("lies in the future, so it would delete every entry", "Its first part is a Unix time in milliseconds. For a cutoff that moves, use max_age.")
	}
	return id
}

func (v *value) sizeOrShare() rules.Budget {
	const fix = `Write a share of maxmemory from "0.01%" to "100%", or a size such as "512MiB".`
	if v.is(cty.Number) && v.content.LessThanOrEqualTo(cty.NumberIntVal(100)).True() {
		v.reject("has no unit", fix)
	}
	if !v.is(cty.String) || !strings.HasSuffix(v.word(), "%") {
		return rules.Budget{Bytes: v.size()}
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(v.word(), "%")), 64)
	if inRange := percent >= 0.01 && percent <= 100; err != nil || !inRange {
		v.reject("is not a valid share", fix)
		return rules.Budget{}
	}
	return rules.Budget{Percent: percent}
}

func checkExempt(b *block) {
	for _, name := range slices.Concat(limitSettings, trimSettings) {
		b.get(name).reject("has no effect in an exempt rule", "Remove it, or remove exempt.")
	}
}

func checkLimits(b *block, r *rules.Rule) {
	if !slices.ContainsFunc(limitSettings, b.attempted) && !b.unclear("exempt") {
		b.fail(b.header, fmt.Sprintf("rule %q has no limit", r.Name),
			"Set maxlen, max_age, minid, max_bytes, total_bytes or expire_idle. To leave its keys alone, set exempt = true.")
	}
	if b.get("max_age") != nil {
		b.get("minid").reject("cannot be combined with max_age", "Keep one: both set the lowest ID that stays.")
	}
}

func checkCeiling(b *block, r *rules.Rule) {
	length, age, onFull := b.get("hard_maxlen"), b.get("hard_max_age"), b.get("on_full")
	if !b.attempted("hard_maxlen") {
		onFull.reject("applies only with hard_maxlen", "Set protect_unacked = true or archive = true, and hard_maxlen to the length at which the stream is full.")
	}
	switch {
	case b.unclear("protect_unacked") || b.unclear("archive"):
		return
	case !r.HasHold():
		length.reject("applies only with protect_unacked or archive", "Set one of them to true, or use maxlen.")
		age.reject("applies only with protect_unacked or archive", "Set one of them to true, or use max_age.")
		return
	case b.attempted("hard_maxlen") || b.attempted("on_full"):
	case r.ProtectUnacked && !b.attempted("hard_max_age"):
		b.get("protect_unacked").caution("has no ceiling", "One dead consumer group can fill Redis. Set hard_maxlen.")
	case r.Archive && (r.ProtectUnacked || !b.attempted("hard_max_age")):
		b.get("archive").caution("has no ceiling", "While the archive cannot be written, nothing is trimmed and Redis can fill. Set hard_maxlen.")
	}
	if r.HardMaxAge < r.MaxAge {
		age.reject("is below max_age, so nothing would be protected", "Raise it above max_age by the time that consumers may take.")
	}
	switch {
	case r.HardMaxLen < r.MaxLen:
		length.reject("is below maxlen, so nothing would be protected", "Raise it above maxlen by the backlog that you can afford.")
	case r.HardMaxLen == r.MaxLen && r.Archive && r.OnFull == rules.Drop:
		length.reject("equals maxlen, so XADD would drop every entry before it is archived", "Raise it above maxlen by what arrives during an outage of the archive.")
	case r.OnFull != rules.Refuse || !length.ok():
	case r.HardMaxLen == r.MaxLen:
		length.reject("equals maxlen, so a full stream would refuse writes for good", "Raise it above maxlen by the backlog that you can afford.")
	case !b.attempted("maxlen"):
		onFull.caution(`"refuse" has no maxlen to make room`, "Finished entries count towards hard_maxlen until a limit or XDEL removes them. Set a lower maxlen.")
	}
}

func checkTrimming(b *block, r *rules.Rule) {
	const nodeEntries = 100 // Redis's default stream-node-max-entries
	switch limit := b.get("limit"); {
	case limit == nil:
	case r.Exact:
		limit.reject("cannot be combined with exact", "Remove one: Redis takes LIMIT only with an approximate trim.")
	case r.References.NeedsExact():
		limit.reject(fmt.Sprintf("cannot be combined with references = %q", r.References),
			"Remove one: such trims are always exact, and Redis takes LIMIT only with an approximate trim.")
	case *r.Limit > 0 && *r.Limit < nodeEntries:
		limit.caution("is so low that it may trim nothing", "Redis removes whole nodes, of up to 100 entries by default. Write 100 or more.")
	}

	switch references := b.get("references"); {
	case r.References == rules.Acked && r.ProtectUnacked:
		references.reject(`"acked" cannot be combined with protect_unacked`, "Remove it: it would defeat hard_maxlen.")
	case r.References == rules.Acked && r.Archive:
		references.reject(`"acked" cannot be combined with archive`, "Use protect_unacked in its place: the archive takes the oldest entries first.")
	case r.References == rules.Acked:
		references.caution(`"acked" makes every XADD scan a stuck group's whole backlog`, "protect_unacked keeps unacknowledged entries without that cost.")
	case r.References == rules.DelRef:
		references.caution(`"delref" hides loss from XAUTOCLAIM`, `Neither consumers nor weir will learn of pending entries that were trimmed. "keepref" reveals them.`)
	}

	switch trim := b.get("producer_trim"); {
	case r.ProducerTrim == rules.Override:
	case r.ProtectUnacked:
		trim.reject(`must be "override" with protect_unacked`, "Remove it: a producer's own clause would delete unacknowledged entries.")
	case r.Archive:
		trim.reject(`must be "override" with archive`, "Remove it: a producer's own clause would delete entries that have no copy.")
	}
}

// beyondXADD names what makes a rule need the sweeper.
func beyondXADD(b *block, r *rules.Rule) string {
	parts := slices.DeleteFunc(slices.Clone(sweptSettings), func(name string) bool {
		return !b.get(name).ok() || name == "protect_unacked" && !r.ProtectUnacked || name == "archive" && !r.Archive
	})
	return cmp.Or(strings.Join(parts, " or "), "a second limit beside maxlen")
}
