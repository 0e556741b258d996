package deploytest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

// pages returns the README and all under docs.
func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(found) == 0 {
		t.Fatalf("found %q: %v", found, err)
	}
	return append(found, "../../README.md")
}

func TestManualStaysShort(t *testing.T) {
	const most = 10_000
	words := 0
	for _, page := range pages(t) {
		if page != appendixFile {
			words += len(strings.Fields(readFile(t, page)))
		}
	}
	if words > most {
		t.Errorf("the manual has %d words, over %d: move corner cases to the appendix", words, most)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range append(pages(t), "../../CHANGELOG.md") {
		for _, m := range link.FindAllStringSubmatch(readFile(t, page), -1) {
			target, anchor := page, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			_, err := os.Stat(target)
			if err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readFile(t, target), -1), func(h []string) bool {
				return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s has a broken link: %s", page, m[0])
			}
		}
	}
}
