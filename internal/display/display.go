// Package display fits what others control for showing: it escapes and bounds names and replies, and bounds lists.
package display

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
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

// JSON escapes what a terminal would act on in a JSON text, and a JSON encoder leaves as it is. The value stays the same.
func JSON(text []byte) []byte {
	const del = 0x7f
	if !slices.ContainsFunc(text, func(c byte) bool { return c >= del }) {
		return text
	}
	var safe []byte
	for _, r := range string(text) {
		if r < del || strconv.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
