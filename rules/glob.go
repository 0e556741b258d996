package rules

// A glob is a compiled Redis pattern. No two stars in it are neighbours, and no two texts.
type glob []atom

// An atom is a text, one byte of a class or, if it is neither, a star.
type atom struct {
	text  string
	class *byteSet
}

func (a atom) isStar() bool { return a.text == "" && a.class == nil }

// width returns the number of bytes that an atom other than a star matches.
func (a atom) width() int { return max(1, len(a.text)) }

// starts reports whether key starts with an atom other than a star.
func (a atom) starts(key []byte) bool {
	if a.class != nil {
		return len(key) > 0 && a.class.has(key[0])
	}
	return hasPrefix(key, a.text)
}

// hasPrefix compares in line: most texts are too short to pay for a call.
func hasPrefix(key []byte, text string) bool {
	if len(key) < len(text) {
		return false
	}
	for i := range len(text) {
		if key[i] != text[i] {
			return false
		}
	}
	return true
}

// starts reports whether key starts with a glob that has no star.
func (g glob) starts(key []byte) bool {
	for _, a := range g {
		if !a.starts(key) {
			return false
		}
		key = key[a.width():]
	}
	return true
}

type byteSet [4]uint64

var anyByte = byteSet{1<<64 - 1, 1<<64 - 1, 1<<64 - 1, 1<<64 - 1}

func (s *byteSet) add(c byte)      { s[c/64] |= 1 << (c % 64) }
func (s *byteSet) has(c byte) bool { return s[c/64]&(1<<(c%64)) != 0 }

func (s *byteSet) invert() {
	for i := range s {
		s[i] = ^s[i]
	}
}

// addStarts adds the bytes with which an atom other than a star can start.
func (s *byteSet) addStarts(a atom) {
	if a.class == nil {
		s.add(a.text[0])
		return
	}
	for i := range s {
		s[i] |= a.class[i]
	}
}

// compileGlob cannot fail: Redis gives every byte string a meaning.
func compileGlob(pattern string) (g glob) {
	var text []byte
	endText := func() {
		if len(text) > 0 {
			g, text = append(g, atom{text: string(text)}), text[:0]
		}
	}
	for pattern != "" {
		c := pattern[0]
		pattern = pattern[1:]
		switch c {
		case '*':
			endText()
			if len(g) == 0 || !g[len(g)-1].isStar() {
				g = append(g, atom{})
			}
		case '?':
			endText()
			g = append(g, atom{class: &anyByte})
		case '[':
			endText()
			var class byteSet
			class, pattern = compileClass(pattern)
			g = append(g, atom{class: &class})
		default:
			if c == '\\' && pattern != "" {
				c, pattern = pattern[0], pattern[1:]
			}
			text = append(text, c)
		}
	}
	endText()
	return g
}

// compileClass reads what follows a "[". The end of the pattern closes a class too.
func compileClass(p string) (a byteSet, rest string) {
	negated := p != "" && p[0] == '^'
	if negated {
		p = p[1:]
	}
	for p != "" && p[0] != ']' {
		switch {
		case p[0] == '\\' && len(p) >= 2:
			a.add(p[1])
			p = p[2:]
		case len(p) >= 3 && p[1] == '-':
			// Redis compares the ends as C chars, which are signed on x86.
			from, to := int(int8(p[0])), int(int8(p[2]))
			for c := min(from, to); c <= max(from, to); c++ {
				a.add(byte(c))
			}
			p = p[3:]
		default:
			a.add(p[0])
			p = p[1:]
		}
	}
	if negated {
		a.invert()
	}
	return a, p[min(1, len(p)):]
}
