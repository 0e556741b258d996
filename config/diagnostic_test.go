package config

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/txtar"
)

var update = flag.Bool("update", false, "rewrite the messages in testdata/problems")

// report loads text as proxy.hcl in the working directory, and returns what a user would read.
func report(t *testing.T, text string) (message string, valid bool) {
	t.Helper()
	c, err := Load(write(t, ".", "proxy.hcl", text), Serving)
	if err != nil {
		return err.Error(), false
	}
	return c.Warnings.Error(), true
}

// Each archive holds a file and its full message. Only those named warn-* load.
func TestProblems(t *testing.T) {
	dir, err := filepath.Abs("testdata/problems")
	if err != nil {
		t.Fatal(err)
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			archive, err := txtar.ParseFile(filepath.Join(dir, file.Name()))
			if err != nil {
				t.Fatal(err)
			}
			message, valid := report(t, string(archive.Files[0].Data))
			if *update {
				archive.Files[1].Data = []byte(message + "\n")
				write(t, dir, file.Name(), string(txtar.Format(archive)))
			}
			equal(t, message+"\n", string(archive.Files[1].Data))
			equal(t, valid, strings.HasPrefix(file.Name(), "warn-"))
		})
	}
}

func TestUnreasonableFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	const deep = "error: the file is nested too deeply here"
	wide := strings.Join(strings.Split(minimal, ""), "\x00")
	for name, c := range map[string]struct{ text, want string }{
		"UTF-16, unmarked": {wide + "\x00", "in UTF-8"},
		"open comment":     {minimal + "/* a\n", "proxy.hcl:3:1: error: a comment is still open"},
		"heredoc":          {"a = <<E\n/*\nE\n", "proxy.hcl:1:5: error: no setting takes a heredoc"},
		"operators in for": {"a = {\nfor a in b : a => " + strings.Repeat("!\n", 5000), deep},
		"long number":      {"a = " + strings.Repeat("9", 5<<20), "longer than 100 bytes"},
		"long name":        {"a = " + strings.Repeat("a", 5<<20), "longer than 100 bytes"},
		"many tokens":      {strings.Repeat("@", 10<<20), "more than 500,000 tokens"},
		"many addresses":   {minimal + strings.Repeat("listen { address = \"[::1]:0\" }\n", 999), "more than 1000 addresses"},
		"long pattern":     {minimal + ruleWith(`match = "`+strings.Repeat("a", 3<<20)+`"`), "beyond 1 MiB"},
		"many databases":   {minimal + ruleWith("match = \"a\"\ndatabases = ["+strings.Repeat("1, ", 1025)+"]"), "more than 1024"},
		"Latin-1":          {"rule \"gr\xf6\xdfe\" {}", `rule "gr\xf6\xdfe" {}`},
		"too large":        {strings.Repeat(" ", 10<<20+1), "cannot read the file: it is larger than 10 MiB"},
		"brackets":         {"a = " + strings.Repeat("[", 5000), deep},
		"blocks":           {strings.Repeat("a {\n", 5000), deep},
		"templates":        {"a = " + strings.Repeat(`"${`, 5000), deep},
		"operators":        {"a = (" + strings.Repeat("!\n", 5000), deep},
		"conditionals":     {"a = " + strings.Repeat("{a=1}?{}:", 5000), deep},
		"escape sequence":  {minimal + "drain_timeout = \"\x1b[2J\u202e\"", "drain_timeout = \"\\x1b[2J\\u202e\"\n      |                 ^^^^^^^^^^^^^^^\n"},
		"long line":        {minimal + `drain_timeout = "` + strings.Repeat("x", 5000) + `"`, "xxx...\n"},
	} {
		if message, valid := report(t, c.text); valid || !strings.Contains(message, c.want) || len(message) > 1000 {
			t.Errorf("%s: want a short error with %q, got:\n%s", name, c.want, message)
		}
	}
}

func TestLongFilesAreNotDeep(t *testing.T) {
	var text strings.Builder
	for i := range 2000 {
		text.WriteString("rule \"r" + strconv.Itoa(i) + "\" { # a comment\nmaxlen = 1\nmatch = \"" + strconv.Itoa(i) + ":*\"\n}\n")
	}
	text.WriteString("rule \"list\" {\nmaxlen = 1\nmatch = [\n" + strings.Repeat("\"a\",\n", 2000) + "]\n}")
	equal(t, len(loadText(t, text.String(), RulesOnly).Rules.Rules()), 2001)
}

func TestSecretsStayOut(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("SECRET", "hunter2")
	write(t, ".", "key.pem", "-----BEGIN PRIVATE KEY-----\nhunter2\n")
	for _, lines := range []string{
		`password = hunter2`,
		`password = 'hunter2'`,
		`password = "hunter2`,
		`password = "hunter2" oops`,
		`lanes = true" password = "hunter2"`,
		`password = "a${hunter2}"`,
		`password = "a%{hunter2}"`,
		`password = hunter2("x")`,
		`password = ["hunter2"]`,
		`password = file("/" env("SECRET"))`,
		`password = file(env("SECRET"))`,
		`password = env("UNSET", "hunter2", "x")`,
		`password "hunter2"`,
		`password: hunter2`,
		`"password": "hunter2"`,
		`"password" = "hunter2"`,
		`Password = "hunter2"`,
		`pasword = "hunter2"`,
		`requirepass hunter2`,
		`auth = "hunter2"`,
		"password = \"x\"\npassword = \"hunter2\"",
		"password =\n\"hunter2\"",
		"password =\nhunter2",
		"password = [\n\"x\",\n\"hunter2\" oops\n]",
		"password = <<EOT\nhunter2=${\nEOT",
		"username = \"open\npassword = \"hunter2\"",
		"username = env(\"USER\"\npassword = \"hunter2\"",
		`username = "weir", password = "hunter2"`,
		`username = 5 # the password is hunter2`,
		`username = 5 // hunter2`,
		`sentinel { password = "hunter2" }`,
		`sentinel { token = "hunter2" }`,
		`sentinel = { password: "hunter2" }`,
		`address = "redis://weir:hunter2@redis:6379"`,
		`address = "weir:hunter2@redis:6379"`,
		`address = "redis:6379,password=hunter2"`,
		`address = env("SECRET")`,
		`lanes = env("SECRET")`,
		`address = "hunter2"`,
		`username = "weir:hunter2" oops`,
		`lanes = true, password = "hunter2"`,
		`lanes = true password "hunter2"`,
		`lanes = true, token = "hunter2"`,
		`lanes = 5 /* hunter2 */`,
		`lanes = env(env("SECRET"))`,
		`lanes = { for x in [1, 2] : env("SECRET") => x }`,
		`password = { for x in [1, 2] : "hunter2" => x }`,
		`password = "%{hunter2}"`,
		`password = hunter2=`,
		`password = hunter2{`,
		`sentinel = "redis://weir:hunter2@redis"`,
		`sentinel "hunter2" {}`,
		"password =\nhunter2=",
		"lanes = true\n\"password\": \"hunter2\"",
		"lanes = [\nrequirepass hunter2",
		"lanes = [\n\"password\" = \"hunter2\"",
		"/*\nhunter2 */ lanes = 5",
		`tls { key_file = file("key.pem") }`,
		"tls {\ncert_file = \"key.pem\"\nkey_file = file(\"key.pem\")\n}",
		`tls { key_file = "-----BEGIN PRIVATE KEY-----\nhunter2" }`,
	} {
		text := "listen { address = \"127.0.0.1:0\" }\nupstream {\n" + lines + "\n}\n"
		if !strings.HasPrefix(lines, "address") {
			text = strings.Replace(text, "upstream {\n", "upstream {\naddress = \"redis.internal:6379\"\n", 1)
		}
		if message, valid := report(t, text); valid || strings.Contains(message, "hunter") {
			t.Errorf("%s\nwant an error without the secret, got:\n%s", lines, message)
		}
	}
}

// No input may crash Load, or make it print something that a terminal would act on.
func FuzzLoad(f *testing.F) {
	seeds, _ := filepath.Glob("testdata/problems/*")
	for _, path := range seeds {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(archive.Files[0].Data))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") {
			return // it could name any file on the machine
		}
		if _, err := Load(write(t, dir, "proxy.hcl", text), Serving); err != nil {
			unsafe := func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }
			if message := err.Error(); !utf8.ValidString(message) || strings.ContainsFunc(message, unsafe) {
				t.Errorf("unprintable message %q", message)
			}
		}
	})
}
