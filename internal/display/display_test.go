package display

import "testing"

func TestJSONKeepsItsValue(t *testing.T) {
	const text, want = "\"é\x7f\u009b\u202e\U000e0041😀\"\n", `"é\u007f\u009b\u202e\udb40\udc41😀"` + "\n"
	if got := string(JSON([]byte(text))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct{ in, printable, quoted, clipped string }{
		{"", "", `""`, ""},
		{"é:1", "é:1", "é:1", "é:1"},
		{"a b", "a b", `"a b"`, "a b"},
		{`a"b`, `a"b`, `"a\"b"`, `a"b`},
		{"a\tb\n", `a b\n`, `"a\tb\n"`, "a\tb\n"},
		{"\x1b[2J\xff", `\x1b[2J\xff`, `"\x1b[2J\xff"`, "\x1b[2J…"},
		{"\u202eab", `\u202eab`, `"\u202eab"`, "\u202ea…"},
	} {
		got := [...]string{Printable(c.in), Quote(c.in), Clip(c.in, 4)}
		if want := [...]string{c.printable, c.quoted, c.clipped}; got != want {
			t.Errorf("%q gives %q, want %q", c.in, got, want)
		}
	}
}
