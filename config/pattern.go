package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxPatternBytes bounds all patterns together, because each wildcard takes far more memory compiled than written.
const maxPatternBytes = 1 << 20

var (
	// A bare ".*" is no sign: "orders.*" is a good glob for keys with dots.
	regexpSigns = regexp.MustCompile(`^\^|\$$|(^|[:_/-])\.\*|\.\+|\]\+|\\[dws]|\(.*\|.*\)`)
	shellSigns  = regexp.MustCompile(`\{.*,.*\}|\[!|\[\[:`)
	escapedSign = regexp.MustCompile(`\\\W`) // whoever escapes a sign means the sign itself

	escapeOrClass = regexp.MustCompile(`(?s)\\.|\[(?:\\.|[^\\\]])*(?:\]|\\?$)`)
	escapeOrRange = regexp.MustCompile(`(?s)\\.|.-.`)
	hclEscapes    = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "${", "$${", "%{", "%%{", "\t", `\t`)
)

func (v *value) pattern() string {
	const fix = "Patterns are Redis globs, with only *, ?, [abc], [^abc] and \\. For alternatives, list several patterns."
	pattern := v.nonEmpty()
	if v.patternBytes > maxPatternBytes {
		v.failed = true // the limit has been reported
		return ""
	}
	v.patternBytes += len(pattern)
	unescaped := escapedSign.ReplaceAllString(pattern, "x")
	switch {
	case v.patternBytes > maxPatternBytes:
		v.reject(fmt.Sprintf("takes the patterns of all rules beyond %d MiB", maxPatternBytes>>20), "Cover the keys with fewer, wider patterns.")
	case regexpSigns.MatchString(unescaped):
		v.caution("looks like a regular expression", fix)
	case shellSigns.MatchString(unescaped):
		v.caution("looks like a shell pattern", fix)
	case slices.ContainsFunc(escapeOrClass.FindAllString(pattern, -1), isBracketedWord):
		example := `them as in "\\[word\\]"`
		if v.quotable() && len(pattern) <= maxSnippet {
			example = `"` + hclEscapes.Replace(escapeBrackets(pattern)) + `"`
		}
		v.caution("has a word in brackets, which matches any one of its characters", "To match the brackets themselves, write "+example+".")
	}
	return pattern
}

// classMembers returns what stands between the brackets of a class, unless the class is negated or left open.
func classMembers(part string) (members string, ok bool) {
	if !strings.HasPrefix(part, "[") || !strings.HasSuffix(part, "]") || strings.HasPrefix(part, "[^") {
		return "", false
	}
	return part[1 : len(part)-1], true
}

// isBracketedWord reports whether a part of a pattern is a class that reads like a word.
// Whoever means a class lists each character once, and more than two letters in alphabetical order.
func isBracketedWord(part string) bool {
	members, _ := classMembers(part)
	listed := []rune(escapeOrRange.ReplaceAllString(members, ""))
	for _, ofCase := range []func(rune) bool{unicode.IsLower, unicode.IsUpper} {
		letters := slices.DeleteFunc(slices.Clone(listed), func(r rune) bool { return r > unicode.MaxASCII || !ofCase(r) })
		if len(letters) > 2 && !slices.IsSorted(letters) {
			return true
		}
	}
	slices.Sort(listed)
	return len(slices.Compact(listed)) < len(listed)
}

// escapeBrackets makes text of each class, except those that a range or a "^" shows to be meant as one.
func escapeBrackets(pattern string) string {
	return escapeOrClass.ReplaceAllStringFunc(pattern, func(part string) string {
		if members, ok := classMembers(part); ok && (isBracketedWord(part) || !strings.Contains(members, "-")) {
			return `\[` + members + `\]`
		}
		return part
	})
}
