package upstream

import (
	"crypto/rand"
	"strings"

	"weir/rules"
)

// SampleKey returns a key that a glob matches, with which to try what the ACL lets weir's user do.
// The key may exist and hold a user's data. ok is false if the glob matches no key at all.
func SampleKey(pattern string) (key string, ok bool) {
	key, _, ok = fillWildcards(pattern)
	return key, ok
}

// AbsentKey is [SampleKey] for a key that does not exist, and so is safe in a command that deletes.
// ok is false unless the glob has a star that is a wildcard, where random text can go.
func AbsentKey(pattern string) (key string, ok bool) {
	key, random, _ := fillWildcards(pattern)
	if !random {
		return "", false
	}
	return key, true
}

// fillWildcards puts random text for each star of a glob, and a byte that fits for each "?" and class.
func fillWildcards(pattern string) (key string, random, ok bool) {
	var b strings.Builder
	for pattern != "" {
		length := 1
		switch c := pattern[0]; {
		case c == '*':
			b.WriteString("weir-probe-" + rand.Text())
			random = true
		case c == '?':
			b.WriteByte('x')
		case c == '[':
			length = classLength(pattern)
			member, found := classMember(pattern[:length])
			if !found {
				return "", false, false
			}
			b.WriteByte(member)
		case c == '\\' && len(pattern) > 1:
			length = 2
			b.WriteByte(pattern[1])
		default:
			b.WriteByte(c)
		}
		pattern = pattern[length:]
	}
	return b.String(), random, true
}

// classLength returns the length of the class that a glob starts with. As in Redis, a "]" that
// is escaped or ends a range does not close the class, and the end of the glob does.
func classLength(pattern string) int {
	rest := strings.TrimPrefix(pattern[1:], "^")
	for rest != "" && rest[0] != ']' {
		switch {
		case rest[0] == '\\' && len(rest) >= 2:
			rest = rest[2:]
		case len(rest) >= 3 && rest[1] == '-':
			rest = rest[3:]
		default:
			rest = rest[1:]
		}
	}
	return len(pattern) - len(strings.TrimPrefix(rest, "]"))
}

// classMember returns a byte that a class matches. It tries from "0" up, so that the byte is printable as a rule.
func classMember(class string) (member byte, found bool) {
	set := rules.NewSet([]rules.Rule{{Match: []string{class}}})
	for i := range 256 {
		if c := '0' + byte(i); set.Match([]byte{c}, 0) != nil {
			return c, true
		}
	}
	return 0, false
}
