package config

import (
	"strings"
	"testing"
)

// wantWarning checks that a file earns one warning, with some text, or none if that is empty.
func wantWarning(t *testing.T, text, want string) {
	t.Helper()
	got := loadText(t, minimal+text, Serving).Warnings
	if len(got) != min(1, len(want)) || !strings.Contains(got.Error(), want) || strings.Contains(got.Error(), "hunter") {
		t.Errorf("%s\nwant a warning with %q, got:\n%v", text, want, got)
	}
}

func TestDotsBetweenThousands(t *testing.T) {
	t.Setenv("WEIR_TEST_SIZE", "77.000MB")
	for setting, want := range map[string]string{
		`maxlen = 100.000`:                        "maxlen has 100.000, which is read as 100, not 100000",
		`maxlen = 2 * 1.500`:                      "read as 1.5, not 1500",
		`maxlen = env("WEIR_TEST_UNSET", 10.000)`: "read as 10,",
		`limit = 500.000`:                         "read as 500,",
		`databases = [0, 1.000]`:                  "read as 1,",
		`max_bytes = "1.000MB"`:                   "read as 1,",
		`max_bytes = env("WEIR_TEST_SIZE")`:       "has a number like 1.000",
		`max_age = "1h 1.500s"`:                   "read as 1.5,",
		`maxlen = 100.0`:                          "",
		`maxlen = 1.000e6`:                        "",
		`maxlen = 1000.000`:                       "",
		`max_age = "0.500s"`:                      "",
		`max_bytes = "1.25GB"`:                    "",
		`match = "v1.000:*"`:                      "",
	} {
		wantWarning(t, "sweeper {}\n"+ruleWith(setting), want)
	}
	wantWarning(t, "sweeper { commands_per_second = 10.000 }", "read as 10,")
}

func TestWordsInBrackets(t *testing.T) {
	t.Setenv("WEIR_TEST_PATTERN", "[hunter]*")
	for pattern, want := range map[string]string{
		`"*[billing][eu]*"`:                        `write "*\\[billing\\]\\[eu\\]*".`,
		`"[prod]:[0-9]:[^a]\\*"`:                   `write "\\[prod\\]:[0-9]:[^a]\\*".`,
		`"[eu-west]\"$${a}"`:                       `write "\\[eu-west\\]\"$${a}".`,
		`"[INFO]*"`:                                `write "\\[INFO\\]*".`,
		`"[2026]*"`:                                `write "\\[2026\\]*".`,
		`[for x in ["prod"] : "[${x}]*"]`:          `write "\\[prod\\]*".`,
		`["[prod]", env("WEIR_TEST_UNSET", "a")]`:  `write "\\[prod\\]".`,
		`env("WEIR_TEST_PATTERN")`:                 `as in "\\[word\\]"`,
		`["a:${env("WEIR_TEST_PATTERN")}"]`:        `as in "\\[word\\]"`,
		`"[0-9][abc][^a][^prod][aeiou][yn][Aa]"`:   "",
		`"[a-zA-Z0-9_][abcABC][0123456789abcdef]"`: "",
		`"*\\[billing\\]\\[eu\\]*"`:                "",
	} {
		wantWarning(t, ruleWith("match = "+pattern), want)
	}
}
