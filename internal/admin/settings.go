package admin

import "weir/rules"

// settings is a rule in JSON, under the names that the configuration uses.
type settings struct {
	Name            string  `json:"name"`
	Match           []name  `json:"match"`
	Databases       []int   `json:"databases,omitempty"`
	Mode            string  `json:"mode"`
	Exempt          bool    `json:"exempt,omitempty"`
	MaxLen          int64   `json:"maxlen,omitempty"`
	MaxAge          float64 `json:"max_age_seconds,omitempty"`
	MinID           string  `json:"minid,omitempty"`
	MaxBytes        int64   `json:"max_bytes,omitempty"`
	TotalBytes      int64   `json:"total_bytes,omitempty"`
	TotalPercent    float64 `json:"total_bytes_percent,omitempty"`
	ExpireIdle      float64 `json:"expire_idle_seconds,omitempty"`
	ExpireConsumers float64 `json:"expire_consumers_seconds,omitempty"`
	ExpireGroups    float64 `json:"expire_groups_seconds,omitempty"`
	ProtectUnacked  bool    `json:"protect_unacked,omitempty"`
	Archive         bool    `json:"archive,omitempty"`
	HardMaxLen      int64   `json:"hard_maxlen,omitempty"`
	OnFull          string  `json:"on_full,omitempty"`
	HardMaxAge      float64 `json:"hard_max_age_seconds,omitempty"`
	Exact           bool    `json:"exact,omitempty"`
	Limit           *int64  `json:"limit,omitempty"`
	ProducerTrim    string  `json:"producer_trim"`
	References      string  `json:"references,omitempty"`
	Annotate        bool    `json:"annotate,omitempty"`
}

func settingsOf(r *rules.Rule) settings {
	s := settings{
		Name:            r.Name,
		Match:           convert(r.Match, nameOf),
		Databases:       r.Databases,
		Mode:            r.Mode.String(),
		Exempt:          r.Exempt,
		MaxLen:          r.MaxLen,
		MaxAge:          r.MaxAge.Seconds(),
		MaxBytes:        r.MaxBytes,
		TotalBytes:      r.TotalBytes.Bytes,
		TotalPercent:    r.TotalBytes.Percent,
		ExpireIdle:      r.ExpireIdle.Seconds(),
		ExpireConsumers: r.ExpireConsumers.Seconds(),
		ExpireGroups:    r.ExpireGroups.Seconds(),
		ProtectUnacked:  r.ProtectUnacked,
		Archive:         r.Archive,
		HardMaxLen:      r.HardMaxLen,
		HardMaxAge:      r.HardMaxAge.Seconds(),
		Exact:           r.Exact,
		Limit:           r.Limit,
		ProducerTrim:    r.ProducerTrim.String(),
		References:      r.References.String(),
		Annotate:        r.Annotate,
	}
	if r.HardMaxLen > 0 {
		s.OnFull = r.OnFull.String()
	}
	if !r.MinID.IsZero() {
		s.MinID = r.MinID.String()
	}
	return s
}
