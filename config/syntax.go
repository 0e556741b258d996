package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	maxFileSize     = 10 << 20
	maxNesting      = 32
	maxValueTokens  = 1000
	maxSyntaxErrors = 20
	byteOrderMark   = "\ufeff"
)

// readFile reads a file of bounded size. Its error does not repeat the path,
// which may be a secret that was put in the wrong place.
func readFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", withoutPath(err)
	}
	if len(data) > maxFileSize {
		return "", fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	}
	return strings.TrimPrefix(string(data), byteOrderMark), nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func isUTF16(text string) bool {
	return strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") ||
		len(text) >= 4 && (text[0]|text[2] == 0) != (text[1]|text[3] == 0)
}

// parse reads the file. It returns nil if the syntax is too broken to go on.
func (s *source) parse() *hclsyntax.Body {
	var err error
	if s.text, err = readFile(s.name); err != nil {
		s.fail(hcl.Range{}, "cannot read the file: "+err.Error(), "Name weir's configuration file with --config.")
		return nil
	}
	if isUTF16(s.text) {
		s.fail(hcl.Range{}, "the file is encoded as UTF-16", "Save it as UTF-8.")
		return nil
	}
	if !strings.Contains(s.text, "\n") {
		s.text = strings.ReplaceAll(s.text, "\r", "\n")
	}
	if !s.checkTokens() {
		return nil
	}
	file, problems := hclsyntax.ParseConfig([]byte(s.text), s.name, hcl.InitialPos)
	usable := true
	reported := map[int]bool{} // by line: later errors there follow from the first
	for _, p := range problems {
		fix := `Write name = "value". Inside the quotes, write \\ for \, \" for ", $${ for ${ and %%{ for %{.`
		if p.Summary == "Attribute redefined" {
			fix = p.Detail // it quotes only the name
		} else {
			usable = false
		}
		if line := p.Subject.Start.Line; !reported[line] && len(reported) < maxSyntaxErrors {
			reported[line] = true
			s.adopt(p, fix)
		}
	}
	if !usable {
		return nil
	}
	return file.Body.(*hclsyntax.Body)
}

// checkTokens refuses what must not reach the parser. Parsing and evaluating recurse without
// a limit, on brackets and on chains of operators alike; and after an open quote or in
// a heredoc, a password could be mistaken for something that may be shown.
func (s *source) checkTokens() bool {
	type level struct {
		tokens    int  // in the current value
		multiline bool // a newline does not end the value
	}
	open := []level{{}}
	tokens, _ := hclsyntax.LexConfig([]byte(s.text), s.name, hcl.InitialPos) // the parser repeats the errors
	for _, token := range tokens {
		top := &open[len(open)-1]
		top.tokens++
		switch token.Type {
		case hclsyntax.TokenOBrace:
			open = append(open, level{})
		case hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenOQuote,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			open = append(open, level{multiline: true})
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCQuote,
			hclsyntax.TokenTemplateSeqEnd:
			open = open[:max(1, len(open)-1)]
		case hclsyntax.TokenComma:
			top.tokens = 0
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			top.tokens--
			if !top.multiline && strings.HasSuffix(string(token.Bytes), "\n") {
				top.tokens = 0
			}
		case hclsyntax.TokenQuotedNewline:
			s.fail(token.Range, "a string is still open at the end of the line", `Close it with ". Write \\ for a backslash.`)
			return false
		case hclsyntax.TokenOHeredoc:
			s.fail(token.Range, "no setting takes a heredoc", `Write the value in double quotes, or read it with file("path").`)
			return false
		default:
		}
		if len(open) > maxNesting || top.tokens > maxValueTokens {
			s.fail(token.Range, "the file is nested too deeply here", "Close the brackets above, or write a simpler value.")
			return false
		}
	}
	return true
}
