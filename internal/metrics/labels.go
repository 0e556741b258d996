package metrics

import (
	"strings"
	"sync"
	"unicode"

	"weir/rules"
)

// Other is the label of whatever does not get one of its own.
const Other = "_other"

const (
	maxLabelLen   = 128
	maxGroups     = 1000 // pairs of rule and group
	maxErrorCodes = 100  // pairs of rule and code
)

// maxEagerRules is how many rules can all have their series from the start: some twenty for each, at zero.
const maxEagerRules = 100

// ManyRules reports whether a set is so large that a rule gets its series only once it has had an XADD or a stream.
func ManyRules(set *rules.Set) bool { return len(set.Rules()) > maxEagerRules }

// A Standing is how good a consumer group's claim to a label is.
type Standing int

// A group gets a label of its own while fewer have been handed out than its standing.
// So abandoned groups cannot crowd out those that read, and a failed command takes no place.
const (
	UnknownGroup Standing = 0 // it may not exist
	QuietGroup   Standing = maxGroups
	LiveGroup    Standing = 2 * maxGroups // it has been seen to read or claim
)

// GroupLabel returns the label for a consumer group under a rule.
func (m *Metrics) GroupLabel(rule, group string, standing Standing) string {
	return m.groups.label(rule, group, int(standing))
}

// A labelSet hands out a limited number of label values.
type labelSet struct {
	mu    sync.Mutex
	taken map[[2]string]string
}

func (s *labelSet) label(rule, value string, limit int) string {
	if len(value) > maxLabelLen {
		return Other
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if label, ok := s.taken[[2]string{rule, value}]; ok {
		return label
	}
	if len(s.taken) >= limit {
		return Other
	}
	if s.taken == nil {
		s.taken = make(map[[2]string]string)
	}
	label := strings.Map(replaceControl, value)
	s.taken[[2]string{rule, value}] = label
	return label
}

// replaceControl keeps a label from acting on the terminal of someone who reads /metrics.
// strings.Map puts the same character in the place of invalid UTF-8.
func replaceControl(r rune) rune {
	if unicode.IsControl(r) {
		return unicode.ReplacementChar
	}
	return r
}
