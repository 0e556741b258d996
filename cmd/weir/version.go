package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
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
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "dev"
}
