package config

import (
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A LoginReader evaluates a block's username and password again, as they were written when the configuration
// was loaded, so that file() gives what its file holds now. It does not read the configuration file.
// It is safe for concurrent use, and waits for as long as the file system does. Its error holds no secret.
type LoginReader func() (username, password string, err error)

// login returns a block's login. reread is nil unless file() has a part in it.
func (b *block) login() (username, password string, reread LoginReader) {
	readsBefore := b.fileReads
	username, password = b.get("username").string(), b.get("password").string()
	if b.fileReads == readsBefore {
		return username, password, nil
	}
	var settings strings.Builder
	for _, name := range []string{"username", "password"} {
		if attr := b.body.Attributes[name]; attr != nil {
			settings.WriteString(b.textOf(attr.SrcRange) + "\n")
		}
	}
	path := b.name
	return username, password, func() (string, string, error) { return readLogin(&source{name: path, text: settings.String()}) }
}

// readLogin parses its settings each time, since evaluation changes an expression.
func readLogin(s *source) (username, password string, err error) {
	file, problems := hclsyntax.ParseConfig([]byte(s.text), s.name, hcl.InitialPos)
	if problems.HasErrors() {
		return "", "", errors.New("the login's settings cannot be parsed again")
	}
	b := &block{evaluator: newEvaluator(s), body: file.Body.(*hclsyntax.Body), values: map[string]*value{}}
	username, password, _ = b.login()
	for _, p := range s.problems {
		if !p.warning {
			return "", "", p.refusal
		}
	}
	return username, password, nil
}
