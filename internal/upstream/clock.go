package upstream

import "time"

// A clock is one reading of Redis's TIME. Redis read it before the reply arrived, so adding
// the time since then, on the monotonic clock, stays behind Redis whatever this host's date is.
type clock struct {
	reading  time.Time
	received time.Time
}

// at returns a lower bound on Redis's clock in Unix milliseconds, or 0 if there is no reading.
func (c *clock) at(now time.Time) int64 {
	if c.reading.IsZero() {
		return 0
	}
	elapsed := now.Sub(c.received)
	drift := elapsed.Abs() / 1000 // NTP slews each of the two clocks by at most half of this
	return c.reading.Add(elapsed - drift).UnixMilli()
}
