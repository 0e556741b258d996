package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"weir/internal/redistest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSampleFileIsSafe(t *testing.T) {
	c := mustLoad(t, "../proxy.hcl", Serving)
	equal(t, len(c.Warnings), 0)
	for _, r := range c.Rules.Rules() {
		for _, pattern := range r.Match {
			if !strings.HasPrefix(pattern, "weir:example:") {
				t.Errorf("pattern %q could match someone's real streams", pattern)
			}
		}
	}

	commentedOut := regexp.MustCompile(`(?m)^# (\w+ .*\{|  .*|\})$`)
	c = loadText(t, commentedOut.ReplaceAllString(read(t, "../proxy.hcl"), "$1"), Serving)
	if len(c.Rules.Rules()) != 2 || c.Sweeper == nil {
		t.Error("the examples in the comments did not take effect")
	}
}

func TestExamplesInTheDocs(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	readme, _ := filepath.Glob("../README.md")
	fence := regexp.MustCompile("(?ms)^ *```hcl *\n(.*?)^ *```")
	found := 0
	for _, page := range append(pages, readme...) {
		text := read(t, page)
		for _, m := range fence.FindAllStringSubmatchIndex(text, -1) {
			found++
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(page), 1+strings.Count(text[:m[0]], "\n")), func(t *testing.T) {
				loadText(t, furnish(t, complete(text[m[2]:m[3]])), Serving)
			})
		}
	}
	if found == 0 {
		t.Error("found no examples")
	}
}

// complete adds the blocks that a fragment leaves out. A whole file must bring its own sweeper.
func complete(example string) string {
	has := func(block string) bool { return regexp.MustCompile(`(?m)^\s*` + block + `\s*\{`).MatchString(example) }
	if has("listen") && has("upstream") {
		return example
	}
	for block, text := range map[string]string{
		"listen":   `listen { address = "127.0.0.1:0" }`,
		"upstream": `upstream { address = "redis.internal:6379" }`,
		"sweeper":  `sweeper {}`,
	} {
		if !has(block) {
			example += text + "\n"
		}
	}
	return example
}

// furnish supplies the variables and files that an example names.
func furnish(t *testing.T, example string) string {
	t.Helper()
	for _, m := range regexp.MustCompile(`(address\s*=\s*)?env\("(\w+)"\)`).FindAllStringSubmatch(example, -1) {
		if m[1] != "" {
			t.Setenv(m[2], "10.0.0.9:6379")
		} else {
			t.Setenv(m[2], "10.0.0.9") // good for a host, a name or a password
		}
	}
	ca := redistest.NewCA(t)
	pair := ca.Issue(t, "weir")
	for before, path := range map[string]string{
		`cert_file\s*=\s*`: pair.CertFile,
		`key_file\s*=\s*`:  pair.KeyFile,
		`ca_file\s*=\s*`:   ca.File,
		`\bfile\(`:         write(t, t.TempDir(), "secret", "secret\n"),
	} {
		example = regexp.MustCompile(`(`+before+`)"(?:\$\{[^}]*\}|[^"])*"`).ReplaceAllString(example, "${1}"+strconv.Quote(path))
	}
	return example
}

func TestEverySettingIsDocumented(t *testing.T) {
	var firstColumns string
	for line := range strings.Lines(read(t, "../docs/configuration.md")) {
		if cells := strings.Split(line, "|"); len(cells) > 2 {
			firstColumns += cells[1]
		}
	}
	for _, s := range schemas {
		for _, name := range s.settings {
			if !strings.Contains(firstColumns, "`"+name+"`") {
				t.Errorf("docs/configuration.md has no row for %s", name)
			}
		}
	}
}
