package proxy

import (
	"bytes"

	"weir/internal/metrics"
	"weir/proxy/internal/pairing"
)

const maxNameLen = 64 // no command has a longer name

// A commandName is what a command's name alone says.
type commandName struct {
	spelled string // as the client sent it
	kind    pairing.Kind
	command *metrics.Command // nil until Redis has accepted it
	detail  *pairing.Detail  // carries the name until then

	// erratic marks a name with a NUL in it, which Redis may or may not run as
	// the command that it starts with.
	erratic      bool
	xgroup, xack bool
}

// A nameCache remembers the last few names that a client used, which spares most
// commands the lookups.
type nameCache struct {
	recent [4]commandName
	next   int
}

func (c *nameCache) lookup(spelled []byte, commands *metrics.Commands) *commandName {
	spelled = spelled[:min(len(spelled), maxNameLen+1)]
	for i := range c.recent {
		if n := &c.recent[i]; n.spelled == string(spelled) && (n.command != nil || n.detail != nil) {
			if n.command == nil {
				n.command = commands.Lookup([]byte(n.detail.Name))
			}
			if n.command != nil {
				n.detail = nil
			}
			return n
		}
	}
	n := &c.recent[c.next]
	c.next = (c.next + 1) % len(c.recent)

	var buf [maxNameLen + 1]byte
	head, _, erratic := bytes.Cut(spelled, []byte{0})
	folded := buf[:len(head)]
	for i, c := range head {
		if c-'A' <= 'Z'-'A' {
			c += 'a' - 'A'
		}
		folded[i] = c
	}
	*n = commandName{spelled: string(spelled), kind: pairing.KindOf(folded), erratic: erratic, xgroup: string(folded) == "xgroup" && !erratic}
	n.xack = string(folded) == "xack" || string(folded) == "xackdel"
	switch {
	case erratic || len(folded) > maxNameLen:
		n.command = commands.Other()
	case n.kind != pairing.Plain:
		n.command = commands.Admit(string(folded))
	default:
		n.command = commands.Lookup(folded)
		if n.command == nil {
			n.detail = &pairing.Detail{Name: string(folded)}
		}
	}
	return n
}
