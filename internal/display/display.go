// Package display fits what others control for showing: it escapes and bounds names and replies, and bounds lists.
package display

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable escapes whatever a terminal would act on instead of showing. A tab becomes a space.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\t':
			b.WriteByte(' ')
		case strconv.IsPrint(r) && (r != utf8.RuneError || size > 1):
			b.WriteRune(r)
		default:
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Quote returns one plain word as it is, and anything else in quotes, with Go's escapes.
func Quote(s string) string {
	quoted := strconv.Quote(s)
	if s != "" && len(quoted) == len(s)+len(`""`) && !strings.Contains(s, " ") {
		return s
	}
	return quoted
}

// Clip cuts s to that many bytes, and marks the cut. What it cuts off is not kept in memory.
func Clip(s string, bytes int) string {
	if len(s) <= bytes {
		return s
	}
	return s[:bytes] + "…"
}
