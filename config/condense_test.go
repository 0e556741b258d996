package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// meaning lists the tokens of a text and their lines, less comments and repeated line breaks.
func meaning(text string) (list []string) {
	tokens, _ := hclsyntax.LexConfig([]byte(text), "", hcl.InitialPos)
	for _, token := range tokens {
		isComment := token.Type == hclsyntax.TokenComment
		endsLine := token.Type == hclsyntax.TokenNewline || isComment && strings.HasSuffix(string(token.Bytes), "\n")
		switch {
		case endsLine && (list == nil || list[len(list)-1] != "\n"):
			list = append(list, "\n")
		case !endsLine && !isComment:
			list = append(list, fmt.Sprintf("%d %s %s", token.Range.Start.Line, token.Type, token.Bytes))
		}
	}
	return list
}

// The input picks from pieces of syntax, which reaches the corners sooner than bytes would.
func FuzzCondenseKeepsTheMeaning(f *testing.F) {
	pieces := []string{`"`, "#", "//", "/*", "*/", "\n", "\r\n", "$", "%", "{", "}", `\`, "a", " ", "~", "é", "${", "*", "/", "1", "<"}
	f.Add([]byte{0, 1, 2, 3, 16, 0, 1, 0, 3, 5, 4, 10, 7, 16, 11, 0, 0, 1, 0, 5, 6, 3, 5, 4, 5, 12})
	f.Add([]byte{0, 7, 7, 16, 1, 10, 0, 5, 5, 5, 12})
	f.Fuzz(func(t *testing.T, picks []byte) {
		var text string
		for _, pick := range picks {
			text += pieces[int(pick)%len(pieces)]
		}
		c := condense(text)
		_, wantErrors := hclsyntax.ParseConfig([]byte("a = "+text+"\n"), "", hcl.InitialPos)
		if c.broken == nil {
			equal(t, meaning(c.out.String()), meaning(text))
		} else if condense(text+"\n").broken != nil && !wantErrors.HasErrors() {
			t.Errorf("%q is valid, and was refused: %v", text, c.broken)
		}
	})
}

func TestCommentsLeavePositionsAlone(t *testing.T) {
	text := "# a\n\n/* b\n*/\n\nrule \"a\" { // c\nmaxlen = 1\nmatch = [\"#//\", /* é\n é */ \"^/*\"] # d\n}"
	c := loadText(t, text, RulesOnly)
	equal(t, c.Rules.Rules()[0].Match, []string{"#//", "^/*"})
	equal(t, [2]int{c.Warnings[0].Line, c.Warnings[0].Column}, [2]int{9, 7})
}
