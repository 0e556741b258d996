package rules

// A glob is a compiled Redis pattern.
type glob struct {
	prefix string // the literal bytes that every match starts with
	rest   []atom // what follows them
	empty  bool   // whether the empty key matches
}

// An atom matches any run of bytes, or one byte of a set.
type atom struct {
	star bool
	set  [4]uint64
}

func (a *atom) add(c byte)      { a.set[c/64] |= 1 << (c % 64) }
func (a *atom) has(c byte) bool { return a.set[c/64]&(1<<(c%64)) != 0 }

func (a *atom) invert() {
	for i := range a.set {
		a.set[i] = ^a.set[i]
	}
}

// compileGlob cannot fail: Redis gives every byte string a meaning.
func compileGlob(pattern string) glob {
	g := glob{empty: pattern == "" || pattern == "*"}
	var prefix []byte
	for pattern != "" {
		c := pattern[0]
		pattern = pattern[1:]
		var a atom
		switch c {
		case '*':
			a.star = true
		case '?':
			a.invert()
		case '[':
			a, pattern = compileClass(pattern)
		default:
			if c == '\\' && pattern != "" {
				c, pattern = pattern[0], pattern[1:]
			}
			if len(g.rest) == 0 {
				prefix = append(prefix, c)
				continue
			}
			a.add(c)
		}
		g.rest = append(g.rest, a)
	}
	g.prefix = string(prefix)
	return g
}

// compileClass reads what follows a "[". The end of the pattern closes a class too.
func compileClass(p string) (a atom, rest string) {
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

// matches reports whether key, which starts with g.prefix, matches. It backs up
// only to the last star, so it takes at most len(key) * len(g.rest) steps.
func (g *glob) matches(key []byte) bool {
	if len(key) == 0 {
		return g.empty
	}
	atoms := g.rest
	a, k := 0, len(g.prefix)
	retryAtom, retryKey := -1, 0
	for k < len(key) {
		switch {
		case a < len(atoms) && atoms[a].star:
			if a++; a == len(atoms) {
				return true
			}
			retryAtom, retryKey = a, k
		case a < len(atoms) && atoms[a].has(key[k]):
			a++
			k++
		case retryAtom >= 0:
			retryKey++
			a, k = retryAtom, retryKey
		default:
			return false
		}
	}
	for a < len(atoms) && atoms[a].star {
		a++
	}
	return a == len(atoms)
}
