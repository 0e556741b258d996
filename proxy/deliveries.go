package proxy

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir/internal/metrics"
	"weir/internal/traffic"
	"weir/proxy/internal/pairing"
	"weir/rules"
)

// A deliveryCounter counts what a client's reads and claims are given, and tells the sweeper.
type deliveryCounter struct {
	traffic *traffic.Table // nil if nothing is noted
	reader  *traffic.Reader
	claims  *claimReporter
	metrics *metrics.Metrics

	last    deliveredBy
	counter prometheus.Counter // of last
}

type deliveredBy struct {
	policy     *policy
	db         int
	key, group string
}

// count takes a run of replies to like requests at a time.
func (c *deliveryCounter) count(list []pairing.Delivery, now time.Time) {
	var buffer [16]traffic.Delivery
	run, entries := buffer[:0], int64(0)
	for i := range list {
		d := &list[i]
		run = append(run, traffic.Delivery{Count: d.Count, First: d.First, Last: d.Last, NoAck: d.NoAck})
		entries += d.Count
		if c.traffic != nil && len(d.Withheld)+len(d.Claimed)+len(d.Gone) > 0 {
			c.noteSightings(d, now)
		}
		if i+1 < len(list) && list[i+1].Read == d.Read && list[i+1].Key == d.Key && list[i+1].DB == d.DB {
			continue
		}
		if entries > 0 {
			c.counterFor(d).Add(float64(entries))
		}
		if c.traffic != nil {
			c.traffic.Deliver(consumerOf(d.Read, d.Key, d.DB), c.reader, now, run...)
		}
		run, entries = run[:0], 0
	}
}

func (c *deliveryCounter) counterFor(d *pairing.Delivery) prometheus.Counter {
	if by := (deliveredBy{c.claims.policy.Load(), d.DB, d.Key, d.Group}); by != c.last {
		_, rule := c.claims.ruleFor(d.Key, d.DB)
		c.last, c.counter = by, c.metrics.Delivered(rule, d.Group)
	}
	return c.counter
}

func (c *deliveryCounter) noteSightings(d *pairing.Delivery, now time.Time) {
	for fate, ids := range [...][]rules.ID{traffic.Withheld: d.Withheld, traffic.Claimed: d.Claimed, traffic.Bodiless: d.Gone} {
		c.traffic.Sight(consumerOf(d.Read, d.Key, d.DB), ids, traffic.Fate(fate), now)
	}
}
