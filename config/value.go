package config

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// A value is a setting's value, or one element of it. Nil stands for a setting that is not there.
//
// Its methods report a bad value and return a zero or a default, so that decoding goes on and
// finds every problem. Only the first error about a value is reported. No message quotes
// the value unless it is quotable.
type value struct {
	*evaluator
	setting string
	expr    hclsyntax.Expression
	content cty.Value
	fetched bool // env or file had a part in it
	failed  bool
}

// ok reports whether the setting is there and nothing is wrong with it so far.
func (v *value) ok() bool { return v != nil && !v.failed }

// quotable reports whether a message may repeat the value, which then shows no more than a snippet could.
func (v *value) quotable() bool { return !v.fetched && slices.Contains(publicNames, v.setting) }

// reject reports an error. The complaint continues a sentence that starts with the setting's name.
func (v *value) reject(complaint, fix string) {
	if v.ok() {
		v.failed = true
		v.fail(v.expr.Range(), v.setting+" "+complaint, fix)
	}
}

// caution is reject for a warning.
func (v *value) caution(complaint, fix string) {
	if v.ok() {
		v.warn(v.expr.Range(), v.setting+" "+complaint, fix)
	}
}

func (v *value) is(t cty.Type) bool { return v.ok() && v.content.Type() == t }

func (v *value) string() string {
	if !v.is(cty.String) {
		v.reject("must be a string", "Write one value, in double quotes.")
		return ""
	}
	return bytesOf(v.content)
}

func (v *value) nonEmpty() string {
	s := v.string()
	if s == "" {
		v.reject("is empty", "Give it a value.")
	}
	return s
}

// word is string for values in which spaces around and letter case mean nothing.
func (v *value) word() string { return strings.ToLower(strings.TrimSpace(v.string())) }

func (v *value) bool(otherwise bool) bool {
	if v.is(cty.Bool) {
		return v.content.True()
	}
	if v.is(cty.String) && (v.word() == "true" || v.word() == "false") {
		return v.word() == "true"
	}
	v.reject("must be true or false", "Write true or false.")
	return otherwise
}

// integer returns a whole number from least to most.
func (v *value) integer(least, most int64) int64 {
	var n int64
	whole := false
	switch {
	case v.is(cty.Number):
		var accuracy big.Accuracy
		n, accuracy = v.content.AsBigFloat().Int64()
		whole = accuracy == big.Exact && v.content.AsBigFloat().IsInt()
	case v.is(cty.String):
		var err error
		n, err = strconv.ParseInt(v.word(), 10, 64)
		whole = err == nil
	}
	switch {
	case !whole:
		v.reject("must be a whole number", "Write up to 18 digits, with no fraction, separator or unit.")
	case n < least:
		v.reject("is too small", fmt.Sprintf("Write %d or more, or leave the setting out.", least))
	case n > most:
		v.reject("is too large", fmt.Sprintf("Write %d or less.", most))
	default:
		return n
	}
	return 0
}

// count returns a positive number that fits an int on every platform.
func (v *value) count() int { return int(v.integer(1, math.MaxInt32)) }

// choose returns the choice that v spells, or the zero T.
func choose[T fmt.Stringer](v *value, choices ...T) (chosen T) {
	var quoted []string
	for _, choice := range choices {
		if choice.String() == v.word() {
			return choice
		}
		quoted = append(quoted, strconv.Quote(choice.String()))
	}
	v.reject("has no such choice", "Write "+strings.Join(quoted, " or ")+".")
	return chosen
}

// list returns the elements of a list that is not empty. A lone value counts as a list of one.
func (v *value) list() []*value {
	if !v.ok() {
		return nil
	}
	if t := v.content.Type(); !t.IsTupleType() && !t.IsListType() {
		return []*value{v}
	}
	var elements []*value
	for i, content := range v.content.AsValueSlice() {
		element := *v
		element.content = content
		if tuple, ok := v.expr.(*hclsyntax.TupleConsExpr); ok {
			element.expr = tuple.Exprs[i]
			element.fetched = v.fetched && !isWrittenOut(element.expr)
		}
		if content.IsNull() {
			element.reject("holds a null", "Remove it from the list.")
		}
		elements = append(elements, &element)
	}
	if elements == nil {
		v.reject("is an empty list", "List at least one value.")
	}
	return elements
}

var (
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(ms|[smhdwSHDW])\s*`) // "M" could be a month
	units        = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
	}
)

// duration returns a span of time, in whole milliseconds, that is no shorter than least.
func (v *value) duration(least time.Duration) time.Duration {
	const fix = `Write a number and a unit in quotes, such as "90m" or "1d12h". The units are ms, s, m, h, d and w.`
	if v.is(cty.Number) || v.is(cty.String) && strings.Trim(v.word(), "0123456789.") == "" {
		v.reject("has no unit", fix)
	}
	var millis float64
	for rest := strings.TrimSpace(v.string()); rest != ""; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			v.reject("is not a duration", fix)
			return 0
		}
		n, _ := strconv.ParseFloat(part[1], 64) // infinite if out of range
		millis += n * float64(units[strings.ToLower(part[2])].Milliseconds())
		rest = rest[len(part[0]):]
	}
	if millis > float64((36500 * units["d"]).Milliseconds()) {
		v.reject("is too long", "Write 100 years or less.")
		return 0
	}
	d := time.Duration(math.Round(millis)) * time.Millisecond
	if d < least {
		v.reject("is too short", fmt.Sprintf("Write %q or more, or leave the setting out.", least))
	}
	v.warnOfDottedText()
	return d
}

// size returns a number of bytes.
func (v *value) size() int64 {
	const fix = `Write a number and a unit in quotes, such as "512MiB" or "1.5GB".`
	var n int64
	if v.is(cty.Number) {
		n = v.integer(math.MinInt64, math.MaxInt64)
	} else {
		// ParseBytes drops commas, which would make "1,5GB" ten times too large.
		parsed, err := humanize.ParseBytes(v.word())
		if err != nil || parsed > math.MaxInt64 || strings.Contains(v.word(), ",") {
			v.reject("is not a size", fix)
			return 0
		}
		n = int64(parsed)
	}
	if n < 1024 {
		v.reject("is under 1 KiB, which suggests a missing unit", fix)
	}
	v.warnOfDottedText()
	return n
}

func (v *value) line() int { return v.expr.Range().Start.Line }
