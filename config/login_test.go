package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLoginIsReadAgain(t *testing.T) {
	t.Setenv("WEIR_TEST_FILE", "token")
	for expression, want := range map[string]string{
		`file("token")`: "new",
		`"é-${file(env("WEIR_TEST_FILE"))}" # a comment`:     "é-new",
		"(true\n# a comment\n? file(\"token\")\n: \"\")":     "new",
		`[for name in ["token"] : "${file(name)}\u0301"][0]`: "new\u0301",
	} {
		dir := t.TempDir()
		write(t, dir, "token", "old\n")
		login := "username = \"weir\"\npassword = " + expression + "\n"
		path := write(t, dir, "proxy.hcl", "upstream {\n"+login+"sentinel {\nmaster = \"m\"\naddresses = \"s.internal:1\"\n"+login+"}\n}")
		c := mustLoad(t, path, Planning)
		write(t, dir, "proxy.hcl", `upstream { password = "edited`)
		write(t, dir, "token", "new\n")
		for _, reread := range []LoginReader{c.Upstream.Reread, c.Upstream.Sentinel.Reread, c.Upstream.Reread} {
			username, password, err := reread()
			equal(t, []any{username, password, err}, []any{"weir", want, nil})
		}

		if err := os.Remove(filepath.Join(dir, "token")); err != nil {
			t.Fatal(err)
		}
		if _, _, err := c.Upstream.Reread(); err == nil || !strings.Contains(err.Error(), "no such file") || strings.Contains(err.Error(), "token") {
			t.Errorf("without the file, %s gives %v", expression, err)
		}
	}
}

func TestOnlyALoginFromAFileIsReadAgain(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "lanes", "true")
	path := write(t, dir, "proxy.hcl", "upstream {\naddress = \"r.internal:1\"\nlanes = file(\"lanes\")\npassword = env(\"WEIR_TEST_UNSET\", \"p\")\n}")
	equal(t, mustLoad(t, path, Planning).Upstream.Reread == nil, true)
}
