package family

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Of a key beyond these, the rest is one part, or a wildcard.
const (
	maxParts    = 16
	maxKeyBytes = 256
)

const uuid = `[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`

var unsplittable = regexp.MustCompile(`\{[^{}]+\}|` + uuid)

// A shape stands for some keys that have the same separator and the same number of parts.
type shape struct {
	separator string
	parts     []part
	keys      int64
}

func shapeOf(key string) *shape {
	clipped := len(key) > maxKeyBytes
	key = strings.Clone(key[:min(len(key), maxKeyBytes)])
	masked := unsplittable.ReplaceAllStringFunc(key, func(text string) string { return strings.Repeat("x", len(text)) })
	s := &shape{separator: separatorOf(masked), keys: 1}
	pieces := strings.SplitN(masked, s.separator, maxParts)
	for i, piece := range pieces {
		s.parts = append(s.parts, partOf(key[:len(piece)], i == 0, i == len(pieces)-1))
		key = key[min(len(key), len(piece)+1):]
	}
	s.forgetTenants()
	if !s.hasWord() {
		for i := range s.parts {
			s.parts[i].promote()
		}
	}
	if clipped {
		last := &s.parts[len(s.parts)-1]
		last.varies, last.tail = true, ""
	}
	return s
}

var (
	// After one of owners, a key often says whose it is, and after one of tenants nearly always.
	tenants = regexp.MustCompile(`(?i)^(tenant|org|organi[sz]ation|workspace)s?$`)
	owners  = regexp.MustCompile(tenants.String() + `|^(customer|client|account|user|team|project|company|merchant|shop|site|host|device|room)s?$`)
)

// forgetTenants takes acme in tenant:acme:events for a name, however many keys have it.
// In tenant:created:7 no word follows, so created may be the kind.
func (s *shape) forgetTenants() {
	for i := 1; i < len(s.parts); i++ {
		if tenants.MatchString(s.parts[i-1].word) && slices.ContainsFunc(s.parts[i+1:], isWord) {
			s.parts[i].word = ""
		}
	}
}

func isWord(p part) bool { return p.word != "" }

// separatorOf returns Redis's usual colon, unless the key has none: then the sign that it has most of.
func separatorOf(key string) string {
	best, most := ":", 0
	if strings.Contains(key, best) {
		return best
	}
	for i := range len(key) {
		if sign := key[i : i+1]; strings.ContainsAny(sign, "./|-_ ") && strings.Count(key, sign) > most {
			best, most = sign, strings.Count(key, sign)
		}
	}
	return best
}

func (s *shape) hasWord() bool { return slices.ContainsFunc(s.parts, isWord) }

// id is the same for keys that differ only in their IDs.
func (s *shape) id() string {
	var id strings.Builder
	for _, p := range s.parts {
		id.WriteString(s.separator + p.word)
	}
	return id.String()
}

// text returns one of the keys, or as much of it as was kept.
func (s *shape) text() string {
	texts := make([]string, len(s.parts))
	for i, p := range s.parts {
		texts[i] = p.text
	}
	return strings.Join(texts, s.separator)
}

// widen makes s stand for another's keys too.
func (s *shape) widen(other *shape) {
	s.keys += other.keys
	for i := range s.parts {
		s.parts[i].widen(other.parts[i])
	}
}

// pattern gives an ID a wildcard even if only one has been seen, since the next will differ.
func (s *shape) pattern() Pattern {
	var globs []string
	pattern, hasWord := Pattern{Single: true}, s.hasWord()
	for _, p := range s.parts {
		glob, fixed := escape(p.text), len(p.text)
		if p.varies || hasWord && (p.id == whole || p.id == apart && s.keys > 1) {
			glob, fixed, pattern.Single = escape(p.head)+"*"+escape(p.tail), len(p.head)+len(p.tail), false
		}
		if glob == "*" && len(globs) > 0 && globs[len(globs)-1] == "*" {
			continue // a name may hold the separator
		}
		globs, pattern.fixed = append(globs, glob), pattern.fixed+fixed+1
	}
	pattern.Glob = strings.Join(globs, s.separator)
	return pattern
}

// escape returns the glob for a text. It also escapes the signs that would earn a warning as a regular
// expression's. A byte that is not UTF-8 cannot be written in a configuration file, and becomes "?".
func escape(text string) string {
	var glob strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			glob.WriteByte('?')
		case strings.ContainsRune(`*?[]\^$+(,`, r):
			glob.WriteString(`\` + text[:size])
		default:
			glob.WriteString(text[:size])
		}
		text = text[size:]
	}
	return glob.String()
}
