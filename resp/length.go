package resp

import "math"

// What parseLength returns in place of a size.
const (
	needMore  = 0
	badLength = -1
)

// parseLength reads a header such as "$12\r\n" at the start of p, and returns its
// number and its size in bytes. Like Redis, it wants the number in its shortest
// form and does not look at the byte after the CR.
func parseLength(p []byte) (n int64, size int) {
	const maxDigits = 19
	first := 1
	if len(p) > 1 && p[1] == '-' {
		first = 2
	}
	var value uint64
	i := first
	for ; i < len(p) && p[i]-'0' <= 9; i++ {
		if i-first == maxDigits {
			return 0, badLength
		}
		value = value*10 + uint64(p[i]-'0')
	}
	switch {
	case i >= len(p):
		return 0, needMore
	case p[i] != '\r' || i == first || p[first] == '0' && i != 2 || value > math.MaxInt64+uint64(first-1):
		return 0, badLength
	case i+1 == len(p):
		return 0, needMore
	case first == 2:
		return -int64(value), i + 2
	}
	return int64(value), i + 2
}
