package retention

import (
	"sort"

	"weir/rules"
)

// A Use is what one stream takes of its rule's total_bytes, which the rule's streams on one primary share.
type Use struct {
	Entries int64 // the least that its entries take, in bytes
	Fixed   int64 // the part of that which no cut can free: what groups hold, or the newest node
	Records int64 // the rest of its memory, which justifies no cut
}

// At returns what the stream takes once it has been cut to a level.
func (u Use) At(level int64) int64 { return max(u.Fixed, min(u.Entries, level)) }

// Level returns the highest size to which streams can be cut for all of them to fit in
// budget, or 1 if there is none. If they fit as they are, it is the size that the largest may reach.
func Level(budget int64, uses []Use) int64 {
	var total, largest int64
	for _, u := range uses {
		total, largest = total+u.Entries, max(largest, u.Entries)
	}
	if total <= budget {
		return max(1, largest+budget-total)
	}
	highest := sort.Search(int(largest), func(below int) bool {
		var sum int64
		for _, u := range uses {
			sum += u.At(int64(below) + 1)
		}
		return sum > budget
	})
	return max(1, int64(highest))
}

// BudgetSlack returns by how much streams may pass their budget before they are well over it. That is what max_bytes
// allows, but at least 1%: a large budget has many streams, and each would need a visit for every few entries.
func BudgetSlack(budget int64) int64 {
	return max(int64(slack(float64(budget), mostSlackBytes)), budget/100)
}

// SizeLimit returns the lower of max_bytes and the stream's Level; 0 if it has neither.
func (s *Stream) SizeLimit(rule *rules.Rule) int64 {
	if s.Level > 0 && !rule.TotalBytes.IsZero() && (rule.MaxBytes == 0 || s.Level < rule.MaxBytes) {
		return s.Level
	}
	return rule.MaxBytes
}
