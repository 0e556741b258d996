package archive

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"weir/rules"
)

const (
	root = "v1"

	// A longer folder name is cut, and ends in a hash of the key. File systems allow 255 bytes.
	maxFolder, cutFolder = 200, 120
)

// A Stream is a key in a database.
type Stream struct {
	DB  int
	Key string
}

func (s Stream) folder() string { return fmt.Sprintf("%s/%d/%s", root, s.DB, escapeKey(s.Key)) }

// escapeKey returns one path element, which no other key has. Capitals are escaped too, since some file systems ignore case.
func escapeKey(key string) string {
	if key == "" {
		return "~"
	}
	var b strings.Builder
	for i, c := range []byte(key) {
		plain := 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == ':' || c == '.' && 0 < i && i < len(key)-1
		if plain {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
		if b.Len() > maxFolder {
			return fmt.Sprintf("%s~%x", b.String()[:cutFolder], sha256.Sum256([]byte(key)))
		}
	}
	return b.String()
}

// unescapeKey returns the key, unless the folder's name has only part of it.
func unescapeKey(folder string) (key string, whole bool) {
	key, err := url.PathUnescape(strings.TrimPrefix(folder, "~"))
	return key, err == nil && escapeKey(key) == folder
}

// A Segment is a file of entries, as far as its name and its store tell.
type Segment struct {
	Name        string // from the archive's root
	First, Last rules.ID
	Bytes       int64
	Written     time.Time

	db           int
	folder, hash string
}

var segmentPattern = regexp.MustCompile(`^` + root + `/(\d+)/([^/]+)/(\d{20}-\d{20})_(\d{20}-\d{20})_([0-9a-f]{32})\.jsonl\.zst$`)

func segmentName(s Stream, first, last rules.ID, hash string) string {
	return fmt.Sprintf("%s/%020d-%020d_%020d-%020d_%s.jsonl.zst", s.folder(), first.Ms, first.Seq, last.Ms, last.Seq, hash)
}

// parseSegment reports whether the file is a segment. Any other is not weir's to read or delete.
func parseSegment(f File) (Segment, bool) {
	part := segmentPattern.FindStringSubmatch(f.Name)
	if part == nil {
		return Segment{}, false
	}
	db, err1 := strconv.Atoi(part[1])
	first, err2 := rules.ParseID(part[3])
	last, err3 := rules.ParseID(part[4])
	return Segment{f.Name, first, last, f.Bytes, f.Written, db, part[2], part[5]}, err1 == nil && err2 == nil && err3 == nil
}
