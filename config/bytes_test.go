package config

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestComputedTextKeepsItsBytes(t *testing.T) {
	const composed, decomposed = "\u00e9", "e\u0301"
	dir := t.TempDir()
	write(t, dir, decomposed, decomposed+"\xff\n")
	write(t, dir, "wide", inUTF16(t, unicode.LittleEndian, decomposed+"\r\n"))
	write(t, dir, "unmarked", "a\x00b\x00")
	t.Setenv("WEIR_TEST_C", composed)
	t.Setenv("WEIR_TEST_D", decomposed)
	for expr, want := range map[string]string{ // <d> stands for the decomposed letter
		`"${env("WEIR_TEST_D")}:*"`:                     decomposed + ":*",
		`"${env("WEIR_TEST_C")}${env("WEIR_TEST_D")}"`:  composed + decomposed,
		`"${file("<d>")}:*"`:                            decomposed + "\xff:*",
		`"${file("wide")}:*"`:                           decomposed + ":*",
		`file("unmarked")`:                              "a\x00b\x00",
		`env("WEIR_TEST_UNSET", "<d>")`:                 decomposed,
		`"<d>$${a}${1}<d>"`:                             decomposed + "${a}1" + decomposed,
		`"e${"\u0301"}"`:                                decomposed,
		`"\u212a${1}"`:                                  "\u212a1",
		`" <d> ${~ 1 ~} <d> "`:                          " " + decomposed + "1" + decomposed + " ",
		`"%{for x in ["<d>", "é"]}${x}%{endfor}"`:       decomposed + composed,
		`[for k, v in { <d> = "<d>" } : "${k}${v}"][0]`: decomposed + decomposed,
		`{ "<d>" = "d", "é" = "c" }["<d>"]`:             "d",
	} {
		t.Run(expr, func(t *testing.T) {
			expr = strings.ReplaceAll(expr, "<d>", decomposed)
			text := "upstream {\naddress = \"redis.internal:1\"\npassword = " + expr + "\n}\n" + ruleWith("match = [for x in [1] : "+expr+"]")
			c := mustLoad(t, write(t, dir, "proxy.hcl", text), Sweeping)
			equal(t, c.Upstream.Password, want)
			equal(t, c.Rules.Rules()[0].Match, []string{want})
		})
	}
}
