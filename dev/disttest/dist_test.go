//go:build dist

// Package disttest checks what `make dist` leaves in dist/, and the other ways to install weir. Run it with `make test-dist`.
package disttest

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"weir/internal/redistest"
)

const root = "../.."

var (
	version   = os.Getenv("WEIR_VERSION")
	platforms = strings.Fields(os.Getenv("WEIR_PLATFORMS"))
)

func stem(platform string) string { return "weir_" + version + "_" + platform }

func artifact(name string) string { return filepath.Join(root, "dist", name) }

func TestChecksums(t *testing.T) {
	var want strings.Builder
	for _, platform := range slices.Sorted(slices.Values(platforms)) {
		for _, format := range []string{".deb", ".rpm", ".tar.gz"} {
			if name := stem(platform) + format; strings.HasPrefix(platform, "linux") || format == ".tar.gz" {
				fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256([]byte(read(t, artifact(name)))), name)
			}
		}
	}
	if diff := cmp.Diff(want.String(), read(t, artifact("SHA256SUMS"))); diff != "" {
		t.Errorf("SHA256SUMS (-want +got):\n%s", diff)
	}
}

func TestArchives(t *testing.T) {
	for _, platform := range platforms {
		dir, name := t.TempDir(), stem(platform)
		run(t, "tar", "-xzf", artifact(name+".tar.gz"), "-C", dir)
		binary := filepath.Join(dir, name, "weir")
		info, err := buildinfo.ReadFile(binary)
		must(t, err)
		goos, goarch, _ := strings.Cut(platform, "_")
		for key, value := range map[string]string{"GOOS": goos, "GOARCH": goarch, "CGO_ENABLED": "0"} {
			if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
				t.Errorf("%s was not built with %s=%s", name, key, value)
			}
		}
		if !strings.Contains(read(t, binary), version) {
			t.Errorf("%s does not hold its version", name)
		}
		expectWholeManual(t, filepath.Join(dir, name, "doc"))
	}
}

// boundAddress matches the start of a listen or admin block, and captures its address.
var boundAddress = regexp.MustCompile(`(?m)^(?:listen|admin) \{\s*address\s*= "(.*)"`)

func TestDeb(t *testing.T) {
	deb, dir := artifact(stem("linux_"+runtime.GOARCH)+".deb"), t.TempDir()
	run(t, "dpkg-deb", "--raw-extract", deb, dir)
	binary := filepath.Join(dir, "usr/bin/weir")

	if got := run(t, binary, "version"); !strings.Contains(got, version) {
		t.Errorf("weir version = %q, want %s", got, version)
	}
	if got := read(t, filepath.Join(dir, "DEBIAN/conffiles")); strings.TrimSpace(got) != "/etc/weir/proxy.hcl" {
		t.Errorf("conffiles = %q: an upgrade must keep the operator's configuration", got)
	}
	run(t, binary, "check", "--config", filepath.Join(dir, "etc/weir/proxy.hcl"))
	expectWholeManual(t, filepath.Join(dir, "usr/share/doc/weir"))

	t.Run("unit", func(t *testing.T) {
		// systemd-analyze looks for the unit's programs, so it gets a copy that names the unpacked one.
		unit := filepath.Join(t.TempDir(), "weir.service")
		packaged := read(t, filepath.Join(dir, "usr/lib/systemd/system/weir.service"))
		must(t, os.WriteFile(unit, []byte(strings.ReplaceAll(packaged, "/usr/bin/weir", binary)), 0o644))
		socket, ports := filepath.Join(filepath.Dir(unit), "weir.socket"), read(t, filepath.Join(dir, "usr/lib/systemd/system/weir.socket"))
		must(t, os.WriteFile(socket, []byte(ports), 0o644))
		// A misspelt setting is only a warning.
		if complaints := run(t, "systemd-analyze", "verify", unit, socket); strings.Contains(complaints, "weir.s") {
			t.Error(complaints)
		}
		run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)

		var want []string
		for _, block := range boundAddress.FindAllStringSubmatch(read(t, filepath.Join(dir, "etc/weir/proxy.hcl")), -1) {
			want = append(want, "ListenStream="+block[1])
		}
		if diff := cmp.Diff(want, regexp.MustCompile(`(?m)^Listen.*`).FindAllString(ports, -1)); diff != "" {
			t.Errorf("the socket unit must match the packaged configuration (-want +got):\n%s", diff)
		}
		if !strings.Contains(read(t, filepath.Join(dir, "DEBIAN/prerm")), "weir.socket") {
			t.Error("removing the package leaves the socket unit listening")
		}

		manual := read(t, filepath.Join(dir, "usr/share/doc/weir/docs/install.md"))
		for setting, path := range map[string]string{"StateDirectory": "/var/lib/weir/", "LogsDirectory": "/var/log/weir/", "RuntimeDirectory": "/run/weir/"} {
			if !strings.Contains(packaged, "\n"+setting+"=weir\n") || !strings.Contains(manual, "`"+path+"`") {
				t.Errorf("the unit must have %s=weir, and the manual name %s", setting, path)
			}
		}
	})
	t.Run("traffic", func(t *testing.T) { expectService(t, binary) })
}

// unitProgram matches a command of a systemd unit, and captures its program.
var unitProgram = regexp.MustCompile(`(?m)^Exec\w+=[-@:+!]*(\S+)`)

// notAPackage matches the commas in a list of dependencies, and the features that an .rpm asks of rpm itself.
var notAPackage = regexp.MustCompile(`,|rpmlib\(.*`)

func TestDependencies(t *testing.T) {
	name := artifact(stem("linux_" + runtime.GOARCH))
	for format, tc := range map[string]struct {
		query     []string
		providers map[string]string
	}{
		"deb": {[]string{"dpkg-deb", "--field", name + ".deb", "Depends"}, map[string]string{"/bin/kill": "procps"}},
		"rpm": {[]string{"rpm", "--query", "--requires", "--package", name + ".rpm"}, map[string]string{"/bin/kill": "util-linux"}},
	} {
		want := []string{"ca-certificates"}
		for _, command := range unitProgram.FindAllStringSubmatch(read(t, root+"/deploy/systemd/weir.service"), -1) {
			if provider, known := tc.providers[command[1]]; known {
				want = append(want, provider)
			} else if command[1] != "/usr/bin/weir" {
				t.Errorf("%s: the unit runs %s: say here which package has it", format, command[1])
			}
		}
		got := strings.Fields(notAPackage.ReplaceAllString(run(t, tc.query[0], tc.query[1:]...), " "))
		slices.Sort(want)
		slices.Sort(got)
		if diff := cmp.Diff(slices.Compact(want), got); diff != "" {
			t.Errorf("%s depends on (-want +got):\n%s", format, diff)
		}
	}
}

// The clone holds the last commit, and nothing that is uncommitted or ignored.
func TestGoInstallFromAFreshClone(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	binary := filepath.Join(bin, "weir")
	run(t, "git", "clone", "--quiet", "--no-tags", root, clone)
	git := func(args ...string) string {
		return run(t, "git", append([]string{"-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"}, args...)...)
	}
	t.Setenv("GOBIN", bin)
	// -buildvcs=auto is Go's default, which a machine's settings may have changed.
	// The rest has no bearing on the version, and lets Go reuse what it compiled for the release.
	t.Setenv("GOFLAGS", "-buildvcs=auto -trimpath")
	t.Setenv("CGO_ENABLED", "0")
	expectVersion := func(want string) {
		t.Helper()
		run(t, "go", "-C", clone, "install", "./cmd/weir")
		if got := run(t, binary, "version"); !strings.HasPrefix(got, "weir "+want+" ") {
			t.Errorf("weir version = %q, want %s", got, want)
		}
	}

	expectVersion("0.0.0+g" + git("rev-parse", "HEAD")[:7])
	git("tag", "v1.2.0")
	expectVersion("1.2.0")
	git("commit", "--allow-empty", "--message", "After the tag")
	must(t, os.Remove(filepath.Join(clone, "README.md")))
	expectVersion("1.2.0+g" + git("rev-parse", "HEAD")[:7] + ".dirty")

	must(t, os.RemoveAll(clone))
	expectService(t, binary)
}

// fileLink matches a Markdown link to a file, and captures its path. A URL has a colon, so it is no match.
var fileLink = regexp.MustCompile(`\]\(([^):#]+)[)#]`)

// expectWholeManual checks that every file that the manual in dir links to came with it.
func expectWholeManual(t *testing.T, dir string) {
	t.Helper()
	pages, err := filepath.Glob(filepath.Join(dir, "docs", "*.md"))
	must(t, err)
	for _, page := range append(pages, filepath.Join(dir, "README.md"), filepath.Join(dir, "CHANGELOG.md")) {
		for _, link := range fileLink.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s has a broken link: %v", filepath.Base(page), err)
			}
		}
	}
}

// expectService runs binary outside the checkout, and signals it as the systemd unit does.
func expectService(t *testing.T, binary string) {
	t.Chdir(t.TempDir())
	server := redistest.Start(t)
	addr, err := redistest.FreeAddr()
	must(t, err)
	config := func(maxlen int) string {
		return fmt.Sprintf(`
			listen { address = %q }
			upstream { address = %q }
			rule "orders" {
				match  = ["orders"]
				maxlen = %d
				exact  = true
			}`, addr, server.Addr, maxlen)
	}
	weir, err := redistest.LaunchWeir(binary, config(10))
	must(t, err)
	defer weir.Close()

	client, direct := redis.NewClient(&redis.Options{Addr: addr}), server.Client(t)
	defer client.Close()
	lengthAfterAdding := func() int64 {
		for range 30 {
			must(t, client.Do(t.Context(), "XADD", "orders", "*", "f", "v").Err())
		}
		return direct.XLen(t.Context(), "orders").Val()
	}
	if got := lengthAfterAdding(); got != 10 {
		t.Errorf("XLEN = %d, want 10", got)
	}

	must(t, os.WriteFile(weir.ConfigPath, []byte(config(20)), 0o600))
	must(t, weir.Signal(syscall.SIGHUP))
	redistest.Eventually(t, "the reloaded limit", func() bool { return lengthAfterAdding() == 20 })

	must(t, weir.Signal(syscall.SIGTERM))
	must(t, weir.Wait())
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
