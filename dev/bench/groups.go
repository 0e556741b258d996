package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	groupsEntries = 50_000 // of 100 bytes: 5 MB
	groupsSpan    = 40_000 // the newest entries, over which the groups are spread
	nodeEntries   = 100    // what a trim that is not exact may leave over
)

// groupsTable runs `weir sweep` and `weir plan` on one stream with many groups. In the rows "trimmed" the limit passes
// every group, in "protected" the trim stops at the first, and in "lagging" nothing is to go.
var groupsTable = table{commandColumns, groupsRows()}

// A groupsCase is one stream with many groups, each at a position of its own and with one entry pending.
type groupsCase struct {
	name, limits string
	hole         bool  // an XDEL ahead of every group keeps Redis from telling their lag
	keeps        int64 // entries
}

func groupsRows() (rows []row) {
	for _, groups := range []int64{1000, 10_000} {
		for _, c := range []groupsCase{
			{name: "trimmed", limits: "maxlen = 100", keeps: 100},
			{name: "protected", limits: "maxlen = 100\nprotect_unacked = true", keeps: groupsSpan},
			{name: "lagging", limits: "maxlen = 1000000", hole: true, keeps: groupsEntries - 1},
		} {
			name := fmt.Sprintf("Groups: %s %s", humanize.Comma(groups), c.name)
			rows = append(rows,
				row{name: name + ", sweep", run: func(t trial) ([]float64, error) { return c.sweep(t, groups) }},
				row{name: name + ", plan", run: func(t trial) ([]float64, error) { return c.plan(t, groups) }})
		}
	}
	return rows
}

func (c groupsCase) fill(t trial, groups int64) error {
	first := time.Now().Add(-time.Hour)
	if err := t.fillStream(sweptKey, groupsEntries, 100, first, 1); err != nil {
		return err
	}
	const addGroup = `
		redis.call('XGROUP', 'CREATE', ARGV[1], 'g' .. i, string.format('%.0f-0', ARGV[2] + i * ARGV[3]))
		redis.call('XREADGROUP', 'GROUP', 'g' .. i, 'c', 'COUNT', 1, 'STREAMS', ARGV[1], '>')`
	end := first.UnixMilli() + groupsEntries
	if err := t.forEach(groups, addGroup, sweptKey, end-groupsSpan-1, groupsSpan/groups); err != nil || !c.hole {
		return err
	}
	return t.client.XDel(t.ctx, sweptKey, fmt.Sprintf("%d-0", end-2)).Err()
}

func (c groupsCase) sweep(t trial, groups int64) ([]float64, error) {
	if err := c.fill(t, groups); err != nil {
		return nil, err
	}
	figures, out, err := t.runCommand(c.limits, "sweep", "--json")
	if err != nil {
		return nil, err
	}
	var report struct{ Rules []struct{ Entries int64 } }
	if err := json.Unmarshal(out, &report); err != nil || len(report.Rules) != 1 {
		return figures, fmt.Errorf("weir sweep printed %.200q", out)
	}
	return figures, errors.Join(
		expect("the length that the sweep reports", report.Rules[0].Entries, c.keeps, c.keeps+nodeEntries),
		t.expectLength(c.keeps, c.keeps+nodeEntries))
}

func (c groupsCase) plan(t trial, groups int64) ([]float64, error) {
	if err := c.fill(t, groups); err != nil {
		return nil, err
	}
	figures, out, err := t.runCommand(c.limits, "plan", "--json")
	if err != nil {
		return nil, err
	}
	var plan struct {
		Streams []struct{ Length, Remove int64 }
	}
	if err := json.Unmarshal(out, &plan); err != nil || len(plan.Streams) != 1 {
		return figures, fmt.Errorf("weir plan printed %.200q", out)
	}
	s := plan.Streams[0]
	return figures, errors.Join(
		expect("the length that the plan leaves", s.Length-s.Remove, c.keeps, c.keeps+nodeEntries),
		t.expectLength(s.Length, s.Length))
}
