package admin

import "weir/rules"

// settings is a rule in JSON, under the names that the configuration uses.
type settings struct {
	Name           string  `json:"name"`
	Match          []name  `json:"match"`
	Databases      []int   `json:"databases,omitempty"`
	Mode           string  `json:"mode"`
	Exempt         bool    `json:"exempt,omitempty"`
	MaxLen         int64   `json:"maxlen,omitempty"`
	MaxAge         float64 `json:"max_age_seconds,omitempty"`
	MinID          string  `json:"minid,omitempty"`
	MaxBytes       int64   `json:"max_bytes,omitempty"`
	ExpireIdle     float64 `json:"expire_idle_seconds,omitempty"`
	ProtectUnacked bool    `json:"protect_unacked,omitempty"`
	HardMaxLen     int64   `json:"hard_maxlen,omitempty"`
	Exact          bool    `json:"exact,omitempty"`
	Limit          *int64  `json:"limit,omitempty"`
	ProducerTrim   string  `json:"producer_trim"`
	References     string  `json:"references,omitempty"`
	Annotate       bool    `json:"annotate,omitempty"`
}

func settingsOf(r *rules.Rule) settings {
	s := settings{
		Name:           r.Name,
		Match:          convert(r.Match, nameOf),
		Databases:      r.Databases,
		Mode:           r.Mode.String(),
		Exempt:         r.Exempt,
		MaxLen:         r.MaxLen,
		MaxAge:         r.MaxAge.Seconds(),
		MaxBytes:       r.MaxBytes,
		ExpireIdle:     r.ExpireIdle.Seconds(),
		ProtectUnacked: r.ProtectUnacked,
		HardMaxLen:     r.HardMaxLen,
		Exact:          r.Exact,
		Limit:          r.Limit,
		ProducerTrim:   r.ProducerTrim.String(),
		References:     r.References.String(),
		Annotate:       r.Annotate,
	}
	if !r.MinID.IsZero() {
		s.MinID = r.MinID.String()
	}
	return s
}
