package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/mod/module"
)

// version is stamped into a release with -ldflags "-X main.version=...".
var version string

type versionCmd struct{}

func (versionCmd) Run() error {
	_, err := fmt.Printf("weir %s (%s, %s/%s)\n", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// currentVersion falls back on what the Go toolchain recorded.
func currentVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		return fromModuleVersion(build.Main.Version)
	}
	return "dev"
}

// fromModuleVersion gives the form of the Makefile's VERSION, less the count of commits since the tag, which Go does not record.
// Go records no version at all under -buildvcs=false, outside a repository, or in a linked git worktree.
func fromModuleVersion(recorded string) string {
	if !strings.HasPrefix(recorded, "v") {
		return "dev"
	}
	clean, dirty := strings.CutSuffix(recorded, "+dirty")
	tag, err := module.PseudoVersionBase(clean)
	if err != nil { // not a pseudo-version, so the commit has a tag
		return recorded[1:]
	}
	commit, _ := module.PseudoVersionRev(clean) // it fails only where PseudoVersionBase does
	described := fmt.Sprintf("%s+g%.7s", cmp.Or(tag, "v0.0.0")[1:], commit)
	if dirty {
		described += ".dirty"
	}
	return described
}
