package draft

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"weir/internal/display"
)

// A file is HCL being written, with no regard to its layout.
type file struct{ strings.Builder }

func (f *file) line(format string, args ...any) { fmt.Fprintf(f, format+"\n", args...) }

func (f *file) set(name, expression string) { f.line("%s = %s", name, expression) }

// comment cannot be ended early by a name in it.
func (f *file) comment(format string, args ...any) {
	f.line("# %s", display.Printable(fmt.Sprintf(format, args...)))
}

func (f *file) formatted() string { return string(hclwrite.Format([]byte(f.String()))) }

// quote does without hclwrite, which would compose characters and so change a key's bytes.
func quote(text string) string {
	var b strings.Builder
	for i, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r > 0xffff && !strconv.IsPrint(r):
			fmt.Fprintf(&b, `\U%08x`, r)
		case !strconv.IsPrint(r) || (r == '$' || r == '%') && strings.HasPrefix(text[i+1:], "{"): // which would start a template
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

// list needs no brackets for one text.
func list(texts []string) string {
	if len(texts) == 1 {
		return quote(texts[0])
	}
	lines := "[\n"
	for _, text := range texts {
		lines += quote(text) + ",\n"
	}
	return lines + "]"
}
