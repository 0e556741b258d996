package keyspace

import (
	"context"

	"weir/internal/retention"
	"weir/internal/upstream"
	"weir/rules"
)

// Budgeted reports whether the stream's rule has a total_bytes.
func (s *Stream) Budgeted() bool { return s.Limited() && !s.Rule.TotalBytes.IsZero() }

// BudgetOn returns a rule's total_bytes on a primary, or a [Problem] if it is a share of nothing.
func BudgetOn(node *upstream.Node, rule *rules.Rule) (int64, error) {
	status := node.Status()
	if rule.TotalBytes.Percent == 0 || status.Memory.Max > 0 {
		return rule.TotalBytes.On(status.Memory.Max), nil
	}
	const what, size = "total_bytes is a share of maxmemory, which ", `write a size such as "512MiB"`
	switch {
	case status.Memory.Known:
		return 0, Problem{Rule: rule.Name, What: what + "Redis does not have", Fix: "set maxmemory, or " + size}
	case status.InfoDenied:
		return 0, Problem{Rule: rule.Name, What: what + "weir may not ask for", Fix: grant("+info") + ", or " + size}
	}
	return 0, Problem{Rule: rule.Name, What: what + "Redis has not told", Fix: size}
}

// Use measures what the stream takes of a budget. Like max_bytes, that leaves out the records that no trim frees.
func (c *Counter) Use(ctx context.Context) (retention.Use, error) {
	if err := c.Measure(ctx); err != nil {
		return retention.Use{}, err
	}
	least, err := c.leastEntryBytes(ctx)
	if err != nil {
		return retention.Use{}, err
	}
	entries, err := c.likelyEntryBytes(ctx, least)
	use := retention.Use{Entries: entries, Records: c.Bytes - entries}
	if c.Nodes <= 1 {
		use.Fixed = entries
	}
	return use, err
}

// likelyEntryBytes raises the least that the entries take, if records hide much of the size. A figure that is too high
// costs other streams their entries, so it goes by the end of the stream that has the smaller ones, unless the nodes speak for the other.
func (c *Counter) likelyEntryBytes(ctx context.Context, least int64) (int64, error) {
	byNewest, err := c.sampleEntryBytes(ctx, least, "XREVRANGE", "+", "-")
	if err != nil {
		return least, err
	}
	byOldest, err := c.sampleEntryBytes(ctx, least, "XRANGE", "-", "+")
	return max(min(byNewest, byOldest), min(c.FullNodeBytes(), max(byNewest, byOldest))), err
}

// ForecastUse estimates the stream's Use once a rule's other limits have been applied. It takes the entries to be all alike.
func (c *Counter) ForecastUse(ctx context.Context, rule *rules.Rule, now int64) (retention.Use, error) {
	use, err := c.Use(ctx)
	if err != nil {
		return use, err
	}
	entries, err := c.BytesLeft(ctx, rule, now, use.Entries, 0)
	if err != nil {
		return use, err
	}
	fixed, err := c.BytesLeft(ctx, rule, now, use.Entries, LowestLevel)
	return retention.Use{Entries: entries, Fixed: min(fixed, entries), Records: use.Records}, err
}

// LowestLevel leaves a stream only what it cannot give.
const LowestLevel = 1

// BytesLeft estimates how many of the entries' bytes a rule would leave at a budget's level. At 0, only its other limits apply.
func (c *Counter) BytesLeft(ctx context.Context, rule *rules.Rule, now, bytes, level int64) (int64, error) {
	defer func(was int64) { c.Level = was }(c.Level)
	c.Level = level
	r, err := c.DryRun(ctx, rule, now)
	switch {
	case r.Expired:
		return 0, err
	case c.Nodes <= 1:
		return bytes, err
	}
	return max(bytes/c.Nodes, int64(float64(bytes)*float64(c.Length-r.N)/float64(max(1, c.Length)))), err
}

// MostLengths is how many keys to give Lengths at once.
const MostLengths = 1000

// Lengths returns the length of each of the keys: 0 for one that holds no stream here, or cannot be read.
// In a long pipeline an XLEN costs Redis little more than finding its key, and is charged so.
func (d *Database) Lengths(ctx context.Context, keys []string) ([]int64, error) {
	if err := d.Pacer.wait(ctx); err != nil {
		return nil, err
	}
	d.Pacer.chargeWork(workPerCommand + workPerKey*int64(len(keys)))
	commands, replies := make([]command, len(keys)), make([]summary, len(keys))
	for i, key := range keys {
		commands[i] = command{"XLEN", key}
	}
	err := d.send(ctx, replies, commands)
	lengths := make([]int64, len(keys))
	for i := range replies {
		lengths[i] = replies[i].number()
	}
	return lengths, err
}
