package config

import (
	"strings"
	"unicode/utf8"
)

// A condenser prepares a file for HCL's lexer, which keeps a record of each token, be it a comment or
// an empty line, and cannot be stopped. The condenser empties comments, makes one comment of each run
// of empty lines, and counts the rules, and the tokens that are left. Every other token keeps its line and column.
// Messages quote the condensed text, so they never show a comment, which may hold a secret.
type condenser struct {
	rest   string // still to be read
	out    strings.Builder
	quoted []bool // for each open quote and brace, whether it is a quote
	tokens int    // about as many as the lexer will make of out

	rules  int  // blocks of that type at the top level
	inRule bool // in the header of one

	// broken is set where a quote, comment or heredoc leaves it unclear what follows. The output ends there.
	broken *refusal
}

func condense(text string) *condenser {
	c := &condenser{rest: text, quoted: []bool{false}}
	for c.rest != "" && c.broken == nil && c.tokens <= maxTokens && c.rules <= maxRules {
		if c.quoted[len(c.quoted)-1] {
			c.readQuoted()
		} else {
			c.readUnquoted()
		}
	}
	return c
}

func (c *condenser) at(prefix string) bool { return strings.HasPrefix(c.rest, prefix) }

func (c *condenser) take(n int) (taken string) {
	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

// keep copies n bytes and counts them as one token.
func (c *condenser) keep(n int) {
	c.out.WriteString(c.take(n))
	c.tokens++
}

func (c *condenser) readQuoted() {
	switch plain := span(c.rest, isPlainText); {
	case plain > 0:
		c.keep(plain)
	case c.at("\n"), c.at("\r"):
		c.broken = &refusal{"a string is still open at the end of the line", `Close it with ". Write \\ for a backslash.`}
	case c.at(`\"`), c.at(`\\`), c.at(`\$`), c.at(`\%`):
		c.keep(2)
	case c.at("$${"), c.at("%%{"):
		c.keep(3)
	case c.at("${"), c.at("%{"):
		c.quoted = append(c.quoted, false)
		c.keep(2)
	case c.at(`"`):
		c.quoted = c.quoted[:len(c.quoted)-1]
		c.keep(1)
	default:
		c.keep(1)
	}
}

func (c *condenser) readUnquoted() {
	switch comment := commentLength(c.rest); {
	case comment > 0 && c.at("/*"):
		inside := c.take(comment)[len("/*") : comment-len("*/")]
		lastLine := inside[strings.LastIndexByte(inside, '\n')+1:]
		c.writeComment(strings.Count(inside, "\n"), utf8.RuneCountInString(lastLine))
	case comment > 0:
		c.take(comment)
	case c.at("/*"):
		c.broken = &refusal{"a comment is still open at the end of the file", "Close it with */."}
	case c.at("<<"):
		c.broken = &refusal{"no setting takes a heredoc", `Write the value in double quotes, or read it with file("path").`}
	case c.at("\n"):
		c.keep(1)
		c.readEmptyLines()
	case c.at(" "), c.at("\t"):
		c.out.WriteString(c.take(1))
	case c.at(`"`), c.at("{"):
		if c.inRule && c.at("{") {
			c.rules, c.inRule = c.rules+1, false
		}
		c.quoted = append(c.quoted, c.at(`"`))
		c.keep(1)
	case c.at("}"):
		c.quoted = c.quoted[:max(1, len(c.quoted)-1)]
		c.keep(1)
	case c.at("\r\n"):
		c.take(1)
	default:
		word := c.rest[:span(c.rest, isWordByte)]
		c.inRule = c.inRule || word == "rule" && len(c.quoted) == 1
		c.keep(max(1, len(word)))
	}
}

// readEmptyLines reads the whole lines that hold nothing but spaces and comments.
func (c *condenser) readEmptyLines() {
	end := 0
	for i, n := 0, 1; i < len(c.rest) && n > 0; i += n {
		switch c.rest[i] {
		case '\n':
			n, end = 1, i+1
		case ' ', '\t', '\r':
			n = 1
		default:
			n = commentLength(c.rest[i:])
		}
	}
	lines := strings.Count(c.take(end), "\n")
	if lines > 1 {
		c.writeComment(lines-1, 0)
	}
	if lines > 0 {
		c.out.WriteByte('\n')
		c.tokens++
	}
}

func (c *condenser) writeComment(newlines, spaces int) {
	c.out.WriteString("/*" + strings.Repeat("\n", newlines) + strings.Repeat(" ", spaces) + "*/")
	c.tokens++
}

// commentLength returns the length of the whole comment that text starts with, less a final newline, or 0.
func commentLength(text string) int {
	if strings.HasPrefix(text, "#") || strings.HasPrefix(text, "//") {
		line, _, _ := strings.Cut(text, "\n")
		return len(line)
	}
	if rest, opens := strings.CutPrefix(text, "/*"); opens {
		if inside, _, closes := strings.Cut(rest, "*/"); closes {
			return len(inside) + len("/**/")
		}
	}
	return 0
}

// span returns how many bytes at the start of text pass a test.
func span(text string, passes func(byte) bool) int {
	n := 0
	for n < len(text) && passes(text[n]) {
		n++
	}
	return n
}

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_'
}

// isPlainText reports whether a byte between quotes can never start a token of its own.
func isPlainText(b byte) bool { return b < utf8.RuneSelf && strings.IndexByte("\"\\$%\r\n", b) < 0 }
