package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"weir/internal/redistest"
)

// A build is a weir binary to measure.
type build struct {
	name, binary string
	baseline     bool // it is there for comparison
}

// makeBuilds builds the working tree into dir, and adds the baseline unless that is empty.
func makeBuilds(ctx context.Context, dir, baseline string) ([]build, error) {
	binary, err := redistest.BuildWeir(dir)
	builds := []build{{name: "weir", binary: binary}}
	if err != nil || baseline == "" {
		return builds, err
	}
	if info, statErr := os.Stat(baseline); statErr == nil && info.Mode().IsRegular() {
		binary, err = filepath.Abs(baseline)
	} else {
		binary, err = buildRevision(ctx, filepath.Join(dir, "baseline"), baseline)
	}
	if err != nil {
		return nil, fmt.Errorf("-baseline %s is neither a file nor a revision that builds: %w", baseline, err)
	}
	return append(builds, build{name: "baseline", binary: binary, baseline: true}), nil
}

// buildRevision unpacks a revision into the new directory dir, and builds it there.
func buildRevision(ctx context.Context, dir, revision string) (binary string, err error) {
	root, err := redistest.ProductDir()
	if err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "weir")
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "--output", archive, "--end-of-options", revision},
		{"tar", "-xf", archive, "-C", dir},
		// With -trimpath, Go's cache serves the next run, whose directory has another name.
		{"go", "-C", dir, "build", "-buildvcs=false", "-trimpath", "-o", binary, "./cmd/weir"},
	} {
		if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", args[0], err, out)
		}
	}
	return binary, nil
}
