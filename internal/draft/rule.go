package draft

import (
	"cmp"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/internal/display"
	"weir/internal/family"
	"weir/internal/keyspace"
	"weir/internal/plan"
)

const (
	leastMaxLen = 1000 // a stream that is short today may only be new
	smallEntry  = 10   // bytes, for a ceiling above a stream of which only the size is known
)

var nameWord = regexp.MustCompile(`[\pL\pN]+`)

// uniqueName makes a rule's name of the words in its pattern, and notes it as taken.
func uniqueName(match []string, taken map[string]bool) string {
	const longest = 32
	words := []rune(strings.Join(nameWord.FindAllString(match[0], -1), "-"))
	base := cmp.Or(string(words[:min(len(words), longest)]), "streams")
	switch {
	case len(match) > 1:
		base = "others"
	case match[0] == family.Rest:
		base = "rest"
	}
	name := base
	for n := 2; taken[name]; n++ {
		name = fmt.Sprint(base, "-", n)
	}
	taken[name] = true
	return name
}

func (f *file) rule(name string, of *plan.Family) {
	f.line("")
	f.comment("%s, taking %s.", display.Count(of.Streams, "stream"), describeMemory(of))
	if of.Match[0] == family.Rest {
		f.comment("These have no pattern in common. The rule also gets every stream that comes later and has no other.")
	}
	f.line("rule %s {", quote(name))
	f.set("match", list(of.Match))
	f.set("mode", `"observe"`)
	if mostlyUnread(of) && of.MaxBytes > 0 {
		f.limitBySize(of)
	} else {
		f.limitByLength(of)
	}
	f.suggestExpiries(of)
	f.line("}")
}

func mostlyUnread(of *plan.Family) bool { return 2*of.Unopened > of.Streams }

func describeMemory(of *plan.Family) string {
	if of.Bytes == 0 {
		return "an unknown amount of memory"
	}
	return humanize.IBytes(uint64(of.Bytes))
}

func (f *file) limitBySize(of *plan.Family) {
	const least = 1 << 20
	limit := max(least, uint64(1)<<bits.Len64(uint64(2*of.MaxBytes)))
	f.line("")
	f.comment("Only their size could be read. This is over twice the largest, which takes %s.", humanize.IBytes(uint64(of.MaxBytes)))
	f.set("max_bytes", fmt.Sprintf(`"%dMiB"`, limit>>20))
	f.hold(of, int64(limit)/smallEntry)
}

func (f *file) limitByLength(of *plan.Family) {
	maxLen := max(leastMaxLen, plan.Round(2*of.UsualLength()))
	longest := display.Count(of.Longest, "entry")
	f.line("")
	switch over := of.Lengths.Over(maxLen); {
	case of.Unopened == of.Streams:
		f.comment("A guess: neither their length nor their size could be read.")
	case over > 0:
		f.comment("At least twice the length of 95%% of them. It would cut %s: the longest has %s,", display.Count(over, "stream"), longest)
		f.comment("and the largest is %s. Give any that must keep more a rule of its own, above this one.", clipped(of.Largest.Key))
	default:
		f.comment("Room to grow: the longest has %s.", longest)
	}
	f.set("maxlen", fmt.Sprint(maxLen))
	if 0 < of.Unopened && of.Unopened < of.Streams {
		f.comment("That leaves out %s that could not be read. If those have groups, be sure of protect_unacked.", display.Count(of.Unopened, "stream"))
	}
	f.limitByAge(of)
	ceiling := max(10*maxLen, 2*of.Longest)
	if of.Unopened > 0 {
		ceiling = max(ceiling, 2*of.MaxBytes/smallEntry)
	}
	f.hold(of, ceiling)
}

func (f *file) limitByAge(of *plan.Family) {
	const day, year = 24 * 60 * 60, 365
	switch {
	case of.Unopened > 0:
		f.comment("No age limit: not all of their IDs could be read.")
	case of.IDs == plan.TimeIDs:
		age := int(of.OldestAge/day) + 1
		steps := []int{7, 30, 90, (age + year - 1) / year * year}
		f.comment("Above the age of the oldest entry, %s.", plan.Span(of.OldestAge))
		f.set("max_age", fmt.Sprintf(`"%dd"`, steps[slices.IndexFunc(steps, func(days int) bool { return days >= age })]))
	case of.IDs != "":
		f.comment("No age limit: some of their IDs are not times.")
	}
}

func clipped(name keyspace.Name) string { return display.Quote(display.Clip(string(name), 60)) }

func (f *file) hold(of *plan.Family, ceiling int64) {
	trimmed := fmt.Sprintf("Something already trims %s of them", humanize.Comma(of.Trimmed))
	switch {
	case of.Groups > 0 || mostlyUnread(of):
		f.line("")
		if of.Groups > 0 {
			f.comment("They have consumer groups. Keep what those have not finished, up to a ceiling far above today's lengths.")
		} else {
			f.comment("They may have consumer groups. If they have none, remove these two settings, or only the ceiling trims.")
		}
		if of.Trimmed > 0 {
			f.comment("%s. If that is a producer's own cap, this rule lifts it.", trimmed)
		}
		f.set("protect_unacked", "true")
		f.set("hard_maxlen", fmt.Sprint(plan.Round(max(ceiling, 10*leastMaxLen))))
	case of.Trimmed > 0:
		f.comment("%s. If that is a producer's own MAXLEN, let it stand.", trimmed)
		f.set("producer_trim", `"stricter"`)
	case of.MayBeTrimmed:
		f.comment("This server does not show whether producers have a MAXLEN of their own. If so, let it stand.")
		f.set("producer_trim", `"stricter"`)
	}
}

// suggestExpiries sets none: a survey cannot tell the dead from a consumer that runs once a week.
func (f *file) suggestExpiries(of *plan.Family) {
	if of.DeadGroups > 0 {
		names := make([]string, len(of.DeadNames))
		for i, name := range of.DeadNames {
			names[i] = clipped(name)
		}
		f.line("")
		f.comment("%s may be dead, and would hold entries back: %s. To destroy such groups:", display.Count(of.DeadGroups, "group"), strings.Join(names, ", "))
		f.comment(`expire_groups = "7d"`)
	}
	if of.DeadConsumers > 0 {
		f.line("")
		f.comment("%s may be dead. To delete those with nothing pending:", display.Count(of.DeadConsumers, "consumer"))
		f.comment(`expire_consumers = "1d"`)
	}
}
