package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"weir/internal/archive"
	"weir/internal/keyspace"
	"weir/internal/retention"
	"weir/rules"
)

// quotedFlag serves names with a NUL, which no argument can hold.
type quotedFlag struct {
	Quoted bool `help:"Take a name in double quotes as weir prints it, with escapes such as \\x00."`
}

func (f quotedFlag) unquote(names ...*rawKey) error {
	for _, name := range names {
		if !f.Quoted || name == nil || !strings.HasPrefix(string(*name), `"`) {
			continue
		}
		text, err := strconv.Unquote(string(*name))
		if err != nil {
			return fmt.Errorf("%s is not quoted as weir prints names", keyspace.Name(*name).Clipped())
		}
		*name = rawKey(text)
	}
	return nil
}

// selectionFlags are what cat and restore share.
type selectionFlags struct {
	Key   rawKey  `arg:"" help:"The stream; a name, not a pattern. Put -- before one that starts with a dash."`
	DB    int     `name:"db" placeholder:"N" help:"The database number (default: 0)."`
	From  *period `placeholder:"ID|TIME" help:"Only from this ID or time on, such as 1700000000000-0, 2026-03-01 or 2026-03-01T14:30Z. Without a zone it is UTC."`
	To    *period `placeholder:"ID|TIME" help:"Only up to this one, and including it."`
	Group *rawKey `placeholder:"NAME" help:"Only what this group had not read or not acknowledged."`
	quotedFlag
}

func (f *selectionFlags) validate() error {
	switch s := f.selection(); {
	case f.DB < 0:
		return errors.New("--db must be 0 or more")
	case s.From.Compare(s.To) > 0:
		return errors.New("--from lies after --to")
	}
	return f.unquote(&f.Key, f.Group)
}

func (f *selectionFlags) selection() archive.Selection {
	s := archive.Everything
	s.Group = (*string)(f.Group)
	if f.From != nil {
		s.From = f.From.first
	}
	if f.To != nil {
		s.To = f.To.last
	}
	return s
}

// A period is the IDs that a text stands for: one, or those of a millisecond or a day.
type period struct {
	first, last rules.ID
	isID        bool
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *period) UnmarshalText(raw []byte) error {
	text := strings.TrimSpace(string(raw))
	if id, err := rules.ParseID(text); err == nil {
		*p = period{id, id, true}
		if !strings.Contains(text, "-") {
			p.last.Seq = math.MaxUint64
		}
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		t, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1))
		if err != nil || t.UnixMilli() < 0 {
			continue
		}
		end := t
		if layout == time.DateOnly {
			end = t.AddDate(0, 0, 1).Add(-time.Millisecond)
		}
		*p = period{first: rules.ID{Ms: uint64(t.UnixMilli())}, last: rules.ID{Ms: uint64(end.UnixMilli()), Seq: math.MaxUint64}}
		return nil
	}
	return fmt.Errorf("%q is neither a stream ID nor a time such as 2026-03-01T14:30:00Z", text)
}

// checkUnit refuses a bound such as 20260301 or a time in seconds, which reads as an ID far below all the stream's.
func (f *selectionFlags) checkUnit(first rules.ID) error {
	for _, p := range []*period{f.From, f.To} {
		if p != nil && p.isID && p.first.Ms > 1000 && p.first.Compare(retention.FirstTime) < 0 && first.Compare(retention.FirstTime) >= 0 {
			return fmt.Errorf("the stream's IDs are Unix milliseconds, from %s on, and %s is not; write a time as 2026-03-01T14:30Z", first, p.first)
		}
	}
	return nil
}

// noteNothing explains an empty result, which is no error.
func (f *selectionFlags) noteNothing() {
	if f.Group != nil {
		fmt.Fprintf(os.Stderr, "No selected entry is marked as unfinished by group %s.\n", keyspace.Name(*f.Group).Clipped())
	} else {
		fmt.Fprintln(os.Stderr, "No entry is selected; weir archive list shows the first ID and the last.")
	}
}
