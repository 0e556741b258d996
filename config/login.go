package config

import (
	"cmp"
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A LoginReader evaluates a block's username and password again, as they were written when the configuration
// was loaded, so that file() gives what its file holds now. It does not read the configuration file.
// It is safe for concurrent use, and waits for as long as the file system does. Its error holds no secret.
type LoginReader func() (username, password string, err error)

// login returns a block's login, some of which may be in its url. reread is nil unless file() has a part in it.
func (b *block) login() (username, password string, reread LoginReader) {
	readsBefore := b.fileReads
	l := b.evaluateLogin()
	if b.fileReads == readsBefore {
		return l.Username, l.Password, nil
	}
	var settings strings.Builder
	for _, name := range []string{"url", "username", "password"} {
		if attr := b.body.Attributes[name]; attr != nil {
			settings.WriteString(b.textOf(attr.SrcRange) + "\n")
		}
	}
	path := b.name
	return l.Username, l.Password, func() (string, string, error) {
		next, err := readLogin(&source{name: path, text: settings.String()})
		if err == nil && next.Address != l.Address {
			return "", "", errors.New("url now names another server, which takes a restart")
		}
		return next.Username, next.Password, err
	}
}

// evaluateLogin returns the block's url, if it has one, with the login that the settings beside it give.
func (b *block) evaluateLogin() URL {
	l := b.get("url").url()
	merge := func(setting, inURL string) string {
		own := b.get(setting).string()
		if own != "" && inURL != "" {
			b.get(setting).reject("is also given in url", "Remove one of them.")
		}
		return cmp.Or(own, inURL)
	}
	l.Username, l.Password = merge("username", l.Username), merge("password", l.Password)
	return l
}

// readLogin parses its settings each time, since evaluation changes an expression.
func readLogin(s *source) (URL, error) {
	file, problems := hclsyntax.ParseConfig([]byte(s.text), s.name, hcl.InitialPos)
	if problems.HasErrors() {
		return URL{}, errors.New("the login's settings cannot be parsed again")
	}
	b := &block{evaluator: newEvaluator(s), body: file.Body.(*hclsyntax.Body), values: map[string]*value{}}
	l := b.evaluateLogin()
	for _, p := range s.problems {
		if !p.warning {
			return URL{}, p.refusal
		}
	}
	return l, nil
}
