package main

import (
	"fmt"
	"strings"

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
	add(r.MaxAge > 0, "max_age "+r.MaxAge.String())
	add(!r.MinID.IsZero(), "minid "+r.MinID.String())
	add(r.MaxBytes > 0, "max_bytes "+humanize.IBytes(uint64(r.MaxBytes)))
	add(r.TotalBytes.Bytes > 0, "total_bytes "+humanize.IBytes(uint64(r.TotalBytes.Bytes)))
	add(r.TotalBytes.Percent > 0, fmt.Sprintf("total_bytes %g%%", r.TotalBytes.Percent))
	add(r.ExpireIdle > 0, "expire_idle "+r.ExpireIdle.String())
	add(r.ExpireConsumers > 0, "expire_consumers "+r.ExpireConsumers.String())
	add(r.ExpireGroups > 0, "expire_groups "+r.ExpireGroups.String())
	add(r.ProtectUnacked, "protect_unacked")
	add(r.References != rules.ProducerRefs, "references "+r.References.String())
	add(r.HardMaxLen > 0, "hard_maxlen "+humanize.Comma(r.HardMaxLen))
	add(r.OnFull != rules.Drop, "on_full "+r.OnFull.String())
	add(r.HardMaxAge > 0, "hard_max_age "+r.HardMaxAge.String())
	return strings.Join(settings, ", ")
}
