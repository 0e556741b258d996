package config

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"weir/internal/redistest"
	"weir/rules"
)

const (
	minimal = "listen { address = \"127.0.0.1:6380\" }\nupstream { address = \"redis.internal:6379\" }\n"
	day     = 24 * time.Hour
)

var byValue = cmp.Options{
	cmp.Transformer("rules", (*rules.Set).Rules),
	cmp.Comparer(func(a, b netip.Prefix) bool { return a == b }),
}

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, path string, scope Scope) *Config {
	t.Helper()
	c, err := Load(path, scope)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func loadText(t *testing.T, text string, scope Scope) *Config {
	t.Helper()
	return mustLoad(t, write(t, t.TempDir(), "proxy.hcl", text), scope)
}

// ruleWith returns a rule with some settings, and with match and maxlen unless those are among them.
func ruleWith(settings ...string) string {
	text := strings.Join(settings, "\n")
	for name, value := range map[string]string{"match": `"a"`, "maxlen": "1"} {
		if !strings.Contains("\n"+text, "\n"+name+" =") {
			text += "\n" + name + " = " + value
		}
	}
	return "rule \"a\" {\n" + text + "\n}\n"
}

func inUTF16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, byValue); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestEverySetting(t *testing.T) {
	equal(t, mustLoad(t, "testdata/full.hcl", Serving), &Config{
		DrainTimeout: 3 * time.Second,
		Listeners: []Listener{
			{Address: "[::]:6380", MaxClients: 500, ReusePort: true, Allow: []netip.Prefix{
				netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("2001:db8::1/128"), netip.MustParsePrefix("192.0.2.0/24"),
			}},
			{Address: "unix:testdata/weir.sock", MaxClients: 10000},
		},
		Upstream: Upstream{Username: "weir", Password: "fallback", Sentinel: &Sentinel{
			Master: "main", Addresses: []string{"10.0.0.1:26379", "[2001:db8::2]:26379"}, Username: "watcher", Password: "literal",
		}},
		Admin:   &Admin{Address: ":9380", Username: "ops", Password: "letmein", AllowReload: true, ReusePort: true},
		Sweeper: &Sweeper{Interval: time.Minute, CommandsPerSecond: 200},
		Rules: rules.NewSet([]rules.Rule{
			{Name: "history", Match: []string{"metadata:*"}, Exempt: true},
			{
				Name: "orders", Match: []string{"orders:*", "größe:*"}, Databases: []int{0, 2}, MaxLen: 100000, MaxAge: 7 * day,
				Limit: new(int64(0)), ProducerTrim: rules.Stricter, References: rules.KeepRef, Mode: rules.Observe, Annotate: true,
			},
			{
				Name: "jobs", Match: []string{"jobs:*"}, MinID: rules.ID{Ms: 1700000000000, Seq: 5}, Exact: true,
				MaxBytes: 512 << 20, ProtectUnacked: true, HardMaxLen: 900, ExpireIdle: 14 * day,
				TotalBytes: rules.Budget{Percent: 12.5}, HardMaxAge: 7 * day, ExpireConsumers: time.Hour, ExpireGroups: day, Archive: true,
			},
		}),
	})
}

func TestEverySettingOfTheArchive(t *testing.T) {
	equal(t, loadText(t, `archive {
  keep        = "90d"
  flush_after = "0s"
  s3 {
    endpoint   = "HTTP://127.0.0.1:9000/"
    bucket     = "streams"
    prefix     = "/weir/Prod/"
    region     = "eu-west-1"
    access_key = "id"
    secret_key = "secret"
  }
}
`, ArchiveOnly).Archive, &Archive{Keep: 90 * day, S3: &S3{
		Host: "127.0.0.1:9000", Bucket: "streams", Prefix: "weir/Prod", Region: "eu-west-1", AccessKey: "id", SecretKey: "secret",
	}})
}

func TestOnlyThoseWhoUseTheArchiveNeedItsSecrets(t *testing.T) {
	const unset = "archive { dir = env(\"WEIR_UNSET\") }\n"
	rule := ruleWith("archive = true", "hard_maxlen = 9")
	equal(t, loadText(t, minimal+unset+rule, Planning).Archive, nil)
	equal(t, loadText(t, minimal+"sweeper { enabled = false }\n"+unset+rule, Serving).Archive, nil)
	c := loadText(t, "upstream { address = env(\"WEIR_UNSET\") }\narchive { dir = \"/a\" }", ArchiveOnly)
	equal(t, c.Archive, &Archive{Dir: "/a", FlushAfter: 5 * time.Minute})
}

func TestDefaults(t *testing.T) {
	equal(t, loadText(t, minimal+"sweeper {}", Serving), &Config{
		DrainTimeout: 10 * time.Second,
		Listeners:    []Listener{{Address: "127.0.0.1:6380", MaxClients: 10000}},
		Upstream:     Upstream{Address: "redis.internal:6379", Lanes: true},
		Sweeper:      &Sweeper{Enabled: true, Interval: 30 * time.Second},
		Rules:        rules.NewSet(nil),
	})
}

func TestCluster(t *testing.T) {
	c := loadText(t, `
		listen { address = "127.0.0.1:6380" }
		upstream {
			cluster {
				seeds          = "10.0.0.1:7100"
				advertise_host = "[2001:db8::7]"
				ports          = "7100 - 7199"
			}
		}`, Serving)
	equal(t, c.Upstream.Cluster, &Cluster{Seeds: []string{"10.0.0.1:7100"}, AdvertiseHost: "2001:db8::7", FirstPort: 7100, LastPort: 7199})
}

func TestTLS(t *testing.T) {
	ca := redistest.NewCA(t)
	pair := ca.Issue(t, "weir")
	c := loadText(t, fmt.Sprintf(`
		listen {
			address = "127.0.0.1:6380"
			tls {
				cert_file      = %[1]q
				key_file       = %[2]q
				client_ca_file = %[3]q
			}
		}
		upstream {
			tls {
				cert_file   = %[1]q
				key_file    = %[2]q
				ca_file     = %[3]q
				server_name = "redis.internal"
			}
			sentinel {
				master    = "main"
				addresses = "10.0.0.1:26379"
				tls {}
			}
		}`, pair.CertFile, pair.KeyFile, ca.File), Serving)

	server, client, plain := c.Listeners[0].TLS, c.Upstream.TLS, c.Upstream.Sentinel.TLS
	equal(t, server.Certificates[0].Leaf.Subject.CommonName, "weir")
	equal(t, server.ClientAuth, tls.RequireAndVerifyClientCert)
	equal(t, client.Certificates[0].Leaf.Subject.CommonName, "weir")
	equal(t, client.ServerName, "redis.internal")
	if client.RootCAs == nil || !client.RootCAs.Equal(server.ClientCAs) {
		t.Error("ca_file and client_ca_file name one file, and gave different authorities")
	}
	if plain == nil || plain.RootCAs != nil {
		t.Errorf("an empty tls block gave %+v, want TLS with the system's roots", plain)
	}
}

func TestLayoutMeansNothing(t *testing.T) {
	clean, err := os.ReadFile("testdata/full.hcl")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	want := mustLoad(t, write(t, dir, "proxy.hcl", string(clean)), Serving)
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + string(clean),
		"UTF-16LE":         inUTF16(t, unicode.LittleEndian, string(clean)),
		"UTF-16BE":         inUTF16(t, unicode.BigEndian, strings.ReplaceAll(string(clean), "\n", "\r\n")),
		"empty lines":      strings.ReplaceAll(string(clean), "\n", "\n\n // \"\n/* {\n*/ \n"),
		"CRLF":             strings.ReplaceAll(string(clean), "\n", "\r\n"),
		"CR":               strings.ReplaceAll(string(clean), "\n", "\r"),
		"tabs":             strings.ReplaceAll(string(clean), "  ", "\t"),
		"no final newline": strings.TrimSpace(string(clean)),
		"comments":         strings.ReplaceAll(string(clean), "\n", " # \"note\n"),
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustLoad(t, write(t, dir, "proxy.hcl", text), Serving), want) })
	}
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	t.Setenv("WEIR_TEST_MAXLEN", " 25 ")
	for settings, want := range map[string]rules.Rule{
		`maxlen = "1000"`:                        {MaxLen: 1000},
		`maxlen = 1e6`:                           {MaxLen: 1000000},
		`maxlen = 60 * 60`:                       {MaxLen: 3600},
		`maxlen = 9223372036854775807`:           {MaxLen: 1<<63 - 1},
		`maxlen = env("WEIR_TEST_MAXLEN", 5)`:    {MaxLen: 25},
		`maxlen = env("WEIR_TEST_UNSET", 5)`:     {MaxLen: 5},
		`maxlen = 1; max_age = null`:             {MaxLen: 1},
		`maxlen = 1; exact = "True"`:             {MaxLen: 1, Exact: true},
		`maxlen = 1; databases = 3`:              {MaxLen: 1, Databases: []int{3}},
		`maxlen = 1; producer_trim = "Override"`: {MaxLen: 1, ProducerTrim: rules.Override},
		`maxlen = 1; mode = "OBSERVE"`:           {MaxLen: 1, Mode: rules.Observe},
		`max_age = "1d12h"`:                      {MaxAge: 36 * time.Hour},
		`max_age = "1D 12h"`:                     {MaxAge: 36 * time.Hour},
		`max_age = "2w"`:                         {MaxAge: 14 * day},
		`max_age = "90m"`:                        {MaxAge: 90 * time.Minute},
		`max_age = "1.5 h"`:                      {MaxAge: 90 * time.Minute},
		`max_age = "1s250ms"`:                    {MaxAge: 1250 * time.Millisecond},
		`max_bytes = "512MB"`:                    {MaxBytes: 512_000_000},
		`max_bytes = "512 MiB"`:                  {MaxBytes: 512 << 20},
		`max_bytes = 4096`:                       {MaxBytes: 4096},
		`minid = "2000"`:                         {MinID: rules.ID{Ms: 2000}},
	} {
		t.Run(settings, func(t *testing.T) {
			c := loadText(t, "rule \"a\" {\nmatch = \"a:*\"\n"+strings.ReplaceAll(settings, ";", "\n")+"\n}", RulesOnly)
			want.Name, want.Match = "a", []string{"a:*"}
			equal(t, c.Rules.Rules(), []*rules.Rule{&want})
		})
	}
}

func TestTextKeepsItsBytes(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	dir := t.TempDir()
	write(t, dir, "secret", "\ufeff "+decomposed+"\xff \r\n")
	t.Setenv("WEIR_TEST_USER", decomposed)
	c := mustLoad(t, write(t, dir, "proxy.hcl", `
		upstream {
			address  = "redis.internal:6379"
			username = env("WEIR_TEST_USER")
			password = file("secret")
		}
		rule "a" {
			match  = ["`+composed+`", "`+decomposed+`", "$${a}", env("WEIR_TEST_USER")]
			maxlen = 1
		}`), Sweeping)
	equal(t, c.Upstream.Username, decomposed)
	equal(t, c.Upstream.Password, " "+decomposed+"\xff ")
	equal(t, c.Rules.Rules()[0].Match, []string{composed, decomposed, "${a}", decomposed})
}

func TestScopeLeavesTheRestUnread(t *testing.T) {
	const rule = "admin { address = env(\"WEIR_TEST_UNSET\") }\nrule \"a\" {\nmatch = \"a\"\nmax_bytes = \"1MiB\"\n}\n"
	equal(t, loadText(t, rule+`upstream { address = "redis.internal:1" }`, Sweeping).Upstream.Address, "redis.internal:1")
	equal(t, len(loadText(t, rule, RulesOnly).Rules.Rules()), 1)
}

func TestShadowing(t *testing.T) {
	for _, c := range []struct {
		earlier, later string
		shadowed       bool
	}{
		{`"*"`, `"a?[bc]"`, true},
		{`"a:*"`, `["a:b:*", "a:"]`, true},
		{`"a:*"`, `["a:b:*", "b"]`, false},
		{`"*:log"`, `"a:*:log"`, true},
		{`"a:*:log"`, `"a:*"`, false},
		{`"a?"`, `"ab"`, true},
		{`"a?"`, `"a*"`, false},
		{`"a[*]"`, `"a*"`, false},
		{`"a\\*"`, `"a*"`, false},
		{`"a[bc]"`, `"a[bc]"`, true},
		{`"a[bc]x"`, `"abx"`, true},
		{`"a\\b"`, `"ab"`, true},
		{`"*:a:*"`, `"x:a:y"`, true},
		{`"a*:` + strings.Repeat("z", 50) + `"`, `"ab*:` + strings.Repeat("z", 50) + `"`, true},
		{`"*b*"`, `"a[bc]"`, false},
		{`"*"; databases = [1, 2]`, `"a"; databases = 2`, true},
		{`"*"; databases = [1, 2]`, `"a"; databases = [2, 3]`, false},
		{`"*"; databases = 0`, `"a"`, false},
	} {
		text := fmt.Sprintf(`rule "one" {; maxlen = 1; match = %s; }; rule "two" {; maxlen = 1; match = %s; }`, c.earlier, c.later)
		warnings := loadText(t, strings.ReplaceAll(text, ";", "\n"), RulesOnly).Warnings
		if strings.Contains(warnings.Error(), `"two" never applies`) != c.shadowed {
			t.Errorf("%s, then %s: want shadowed = %t, got:\n%v", c.earlier, c.later, c.shadowed, warnings)
		}
	}
}
