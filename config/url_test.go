package config

import (
	"strconv"
	"strings"
	"testing"
)

func TestURL(t *testing.T) {
	type upstream struct {
		Address, Username, Password string
		TLS, Unverified             bool
		ServerName                  string
		Warnings                    int
	}
	for settings, want := range map[string]upstream{
		`url = "redis://r.internal"`:                                        {Address: "r.internal:6379"},
		`url = " REDIS://[::1]:7000/0?dial_timeout=3\n"`:                    {Address: "[::1]:7000"},
		`url = "redis://weir:p%23%40%2F%ff@r.internal:1"`:                   {Address: "r.internal:1", Username: "weir", Password: "p#@/\xff"},
		`url = "redis://:p@r.internal/3"`:                                   {Address: "r.internal:6379", Password: "p", Warnings: 1},
		"url = \"redis://weir@r.internal\"\npassword = \"p\"":               {Address: "r.internal:6379", Username: "weir", Password: "p"},
		"url = \"redis://:p@r.internal\"\npassword = \"\"":                  {Address: "r.internal:6379", Password: "p"},
		`url = "unix://weir:p@/run/redis@1.sock"`:                           {Address: "unix:/run/redis@1.sock", Username: "weir", Password: "p"},
		`url = "rediss://r.internal"`:                                       {Address: "r.internal:6379", TLS: true},
		`url = "rediss://r.internal?skip_verify=true"`:                      {Address: "r.internal:6379", TLS: true, Unverified: true, Warnings: 1},
		"url = \"rediss://10.0.0.1\"\ntls { server_name = \"r.internal\" }": {Address: "10.0.0.1:6379", TLS: true, ServerName: "r.internal"},
	} {
		c := loadText(t, "upstream {\n"+settings+"\n}", Planning)
		u := c.Upstream
		got := upstream{Address: u.Address, Username: u.Username, Password: u.Password, TLS: u.TLS != nil, Warnings: len(c.Warnings)}
		if got.TLS {
			got.Unverified, got.ServerName = u.TLS.InsecureSkipVerify, u.TLS.ServerName
		}
		equal(t, got, want)
	}
}

func TestBadURLKeepsItsSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, url := range []string{
		"", "r.internal:4242", "http://:4242@r.internal", "redis::4242@r.internal", "redis://:4242%zz@r.internal", "redis://:4242@r.internal/x",
		"redis://:4242#x@r.internal", "redis://:4242?db=1@r.internal", "redis://:4242?client_name=@r.internal", "redis://:4242/x@r.internal",
		"redis://r.internal?password=4242", "redis://:4242@r.internal:0", "redis://:4242@r.internal:99999", "unix://:4242@",
	} {
		message, valid := report(t, `listen { address = "127.0.0.1:0" }`+"\nupstream { url = "+strconv.Quote(url)+" }")
		if valid || !strings.Contains(message, "error: url ") || strings.Contains(message, "4242") {
			t.Errorf("%s gives %s", url, message)
		}
	}
}

func TestLoginInAURLIsReadAgain(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "url", "redis://weir:old@r.internal\n")
	reread := mustLoad(t, write(t, dir, "proxy.hcl", `upstream { url = file("url") }`), Planning).Upstream.Reread
	write(t, dir, "url", "redis://weir2:new@r.internal\n")
	username, password, err := reread()
	equal(t, []any{username, password, err}, []any{"weir2", "new", nil})

	write(t, dir, "url", "redis://weir:secret@other.internal\n")
	if _, password, err := reread(); err == nil || password != "" {
		t.Errorf("another server's login would be tried: %q, %v", password, err)
	}
}
