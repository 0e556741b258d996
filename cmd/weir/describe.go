package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"weir/rules"
)

// describeSettings lists what decides which of a rule's entries stay: its limits, holds and ceilings.
func describeSettings(r *rules.Rule) string {
	var settings []string
	add := func(set bool, text string) {
		if set {
			settings = append(settings, text)
		}
	}
	add(r.Exempt, "exempt")
	add(r.Mode == rules.Observe, "observe")
	add(r.MaxLen > 0, "maxlen "+humanize.Comma(r.MaxLen))
	add(r.MaxAge > 0, "max_age "+describePeriod(r.MaxAge))
	add(!r.MinID.IsZero(), "minid "+r.MinID.String())
	add(r.MaxBytes > 0, "max_bytes "+humanize.IBytes(uint64(r.MaxBytes)))
	add(r.TotalBytes.Bytes > 0, "total_bytes "+humanize.IBytes(uint64(r.TotalBytes.Bytes)))
	add(r.TotalBytes.Percent > 0, fmt.Sprintf("total_bytes %g%%", r.TotalBytes.Percent))
	add(r.ExpireIdle > 0, "expire_idle "+describePeriod(r.ExpireIdle))
	add(r.ExpireConsumers > 0, "expire_consumers "+describePeriod(r.ExpireConsumers))
	add(r.ExpireGroups > 0, "expire_groups "+describePeriod(r.ExpireGroups))
	add(r.ProtectUnacked, "protect_unacked")
	add(r.Archive, "archive")
	add(r.References != rules.ProducerRefs, "references "+r.References.String())
	add(r.HardMaxLen > 0, "hard_maxlen "+humanize.Comma(r.HardMaxLen))
	add(r.OnFull != rules.Drop, "on_full "+r.OnFull.String())
	add(r.HardMaxAge > 0, "hard_max_age "+describePeriod(r.HardMaxAge))
	return strings.Join(settings, ", ")
}

// describePeriod uses the largest unit that divides d, as in a config file.
func describePeriod(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d%unit.size == 0 {
			return fmt.Sprint(int64(d/unit.size), unit.name)
		}
	}
	return d.String()
}
