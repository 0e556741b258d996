package family

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// A part is what some keys have between two separators.
type part struct {
	text string // in the first of them
	word string // what it is compared by, with its IDs masked; empty if it is an ID or a name
	id   idKind

	// What they all begin and end with, short of any ID.
	head, tail string
	varies     bool
	shortest   int
}

// An idKind says how a part holds an ID.
type idKind uint8

const (
	none  idKind = iota
	glued        // sensor42
	apart        // sensor-42
	whole        // 42, or a UUID
)

var (
	alphanumeric = regexp.MustCompile(`[[:alnum:]]+`)
	anyUUID      = regexp.MustCompile(uuid)
	hexadecimal  = regexp.MustCompile(`^[[:xdigit:]]{8,}$`)
	numbered     = regexp.MustCompile(`^[[:alpha:]]{3,}\d+$`) // v2 and s3 are words
)

const digits = "0123456789"

// isID reports whether a run of letters and digits is a number, a hash or the like.
func isID(run string) bool {
	const token = 20 // as long as a ULID or a random token, and longer than most words
	return strings.Trim(run, digits) == "" || hexadecimal.MatchString(run) || len(run) >= token && strings.ContainsAny(run, digits)
}

// partOf takes a part with an ID for a word only where that may be all there is to tell families apart:
// as in sensor42:events and stream:orders-1, but not in tenant:acme-1:events or user:bob7.
func partOf(text string, first, last bool) part {
	p := part{text: text, head: text, tail: text, shortest: len(text)}
	masked := anyUUID.ReplaceAllStringFunc(text, func(id string) string { return strings.Repeat("0", len(id)) })
	for _, run := range alphanumeric.FindAllStringIndex(masked, -1) {
		start, end, kind := run[0], run[1], apart
		switch word := masked[start:end]; {
		case numbered.MatchString(word) && !hexadecimal.MatchString(text[start:end]):
			start, kind = start+strings.IndexAny(word, digits), glued
		case isID(word):
		default:
			continue
		}
		if p.id == none {
			p.head = text[:start]
		}
		p.id, p.tail = max(p.id, kind), text[end:]
	}
	if p.id == apart && !hasLetter(p.head+p.tail) {
		p.id = whole
	}
	isTag := strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}")
	if !isTag && (p.id == none || first || last && p.id == apart) {
		p.promote()
	}
	return p
}

// promote makes the part a word, if there is one in it.
func (p *part) promote() {
	switch {
	case !hasLetter(p.head + p.tail):
	case p.id == none:
		p.word = p.text
	default:
		p.word = p.head + "*" + p.tail
	}
}

func hasLetter(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return !isSign(r) && !strings.ContainsRune(digits, r) })
}

// isSign is false for all beyond ASCII, so no text is cut within a character.
func isSign(r rune) bool {
	return r < utf8.RuneSelf && !strings.ContainsRune(digits, r) && (r|0x20 < 'a' || r|0x20 > 'z')
}

// widen keeps of two heads what they share up to a sign, and of two tails only the signs at their end.
// More would be chance, and would not match the next key.
func (p *part) widen(other part) {
	p.varies, p.shortest = p.varies || other.varies || p.text != other.text, min(p.shortest, other.shortest)
	if p.word != other.word {
		p.word = ""
	}
	if p.head != other.head {
		shared := 0
		for shared < min(len(p.head), len(other.head)) && p.head[shared] == other.head[shared] {
			shared++
		}
		p.head = p.head[:strings.LastIndexFunc(p.head[:shared], isSign)+1]
	}
	if p.tail != other.tail {
		p.tail = p.tail[len(strings.TrimRightFunc(p.tail, isSign)):]
		for !strings.HasSuffix(other.tail, p.tail) {
			p.tail = p.tail[1:]
		}
	}
	if p.varies && len(p.head)+len(p.tail) > p.shortest {
		p.tail = ""
	}
}
