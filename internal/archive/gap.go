package archive

import (
	"fmt"
	"slices"

	"weir/rules"
)

// A Gap lies between two entries of the archive. The stream had others between them.
type Gap struct{ After, Before rules.ID }

func (g Gap) Error() string {
	return fmt.Sprintf("gap between %s and %s: entries left Redis with no copy, or their segment has been deleted", g.After, g.Before)
}

// A chain finds the gaps between segments that are added in order.
type chain struct {
	last    rules.ID // the highest so far
	link    Link     // of a segment that ends there
	suspect *suspect
	open    []Gap // before copies that were made ahead of the trims: Redis may still have those entries
}

// A suspect is the stretch behind a segment that no entry followed. No link names what came
// next, so it is a gap if the stream's counts have since run further ahead of the entries read.
type suspect struct {
	Gap
	lead int64 // of those counts, where it starts
}

// add returns the gaps that the links now prove. Of the entries read, below lie before the segment, and through up to its end.
func (c *chain) add(s Segment, link Link, below, through int64) (gaps []Gap) {
	if s.First.Compare(c.last) > 0 {
		c.cross(Gap{c.last, s.First}, below)
	}
	switch {
	case link.Gone != nil:
		c.settle(*link.Gone - below)
	case link.Added != nil:
		c.settle(*link.Added - through)
	case link == Link{}: // as of a damaged segment, whose entries cannot be counted
		c.suspect = nil
	}
	if order := s.Last.Compare(c.last); order > 0 || order == 0 && link.Next != nil {
		c.last, c.link = s.Last, link
	}
	if !link.Ahead {
		gaps, c.open = c.open, nil
	}
	return gaps
}

// undecided returns the stretches that a later segment may prove to be gaps.
func (c *chain) undecided() []Gap {
	if c.suspect == nil {
		return c.open
	}
	return append(slices.Clip(c.open), c.suspect.Gap)
}

// cross judges a stretch that no segment covers.
func (c *chain) cross(stretch Gap, below int64) {
	switch {
	case c.link.Next != nil:
		if next, err := rules.ParseID(*c.link.Next); err != nil || next.Compare(stretch.Before) >= 0 {
			return
		}
		if c.suspect != nil { // counts could no longer tell the two apart
			stretch.After, c.suspect = c.suspect.After, nil
		}
		c.open = append(c.open, stretch)
	case c.link.Added != nil:
		c.suspect = &suspect{stretch, *c.link.Added - below}
	}
}

func (c *chain) settle(lead int64) {
	if c.suspect != nil && lead > c.suspect.lead {
		c.open = append(c.open, c.suspect.Gap)
	}
	c.suspect = nil
}
