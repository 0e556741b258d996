package compattest

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var freeze = flag.String("freeze", "", "add what this source tree offers to the lists of the named folder of testdata")

// Facts are one-line statements of what weir offers, such as "const rules.UnknownDB untyped int = -1".
// Each stands alone, so an addition to weir only adds facts, and a removal or a change loses one.
type facts map[string]bool

func (f facts) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// A release is the name of a folder of testdata.
type release string

// releases returns every release or, under -freeze, the one that is being frozen.
func releases(t *testing.T) []release {
	t.Helper()
	if *freeze != "" {
		return []release{release(*freeze)}
	}
	entries, err := os.ReadDir("testdata")
	must(t, err)
	var all []release
	for _, entry := range entries {
		if entry.IsDir() {
			all = append(all, release(entry.Name()))
		}
	}
	if len(all) == 0 {
		t.Fatal("testdata holds no release")
	}
	return all
}

func (r release) path(name string) string { return filepath.Join("testdata", string(r), name) }

// list returns the facts in one of the release's files.
func (r release) list(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile(r.path(name))
	if *freeze != "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	must(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// missing returns the facts of the named list that were not found.
func (r release) missing(t *testing.T, name string, found facts) []string {
	t.Helper()
	return slices.DeleteFunc(r.list(t, name), func(fact string) bool { return found[fact] })
}

// check fails the test for each fact of the named list that was not found. Under -freeze it adds the found
// ones to the list instead, and removes none, so that runs on different servers add up.
func (r release) check(t *testing.T, name string, found facts) {
	t.Helper()
	missing := r.missing(t, name, found)
	if *freeze != "" {
		all := slices.AppendSeq(missing, maps.Keys(found))
		slices.Sort(all)
		must(t, os.WriteFile(r.path(name), []byte(strings.Join(all, "\n")+"\n"), 0o644))
	} else if len(missing) > 0 {
		t.Errorf("gone or changed, from %s:\n%s", r.path(name), strings.Join(missing, "\n"))
	}
}

// checkAll checks the named list of every release.
func checkAll(t *testing.T, name string, found facts) {
	t.Helper()
	for _, r := range releases(t) {
		r.check(t, name, found)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
