package proxy

import (
	"weir/internal/display"
	"weir/resp"
	"weir/rules"
)

// warnOfProducer logs a warning about the XADD r, which has just been decided.
func (f *forwarder) warnOfProducer(message string, r *resp.Request, fix string) {
	rule := f.decision.Rule
	f.server.log.Warn(message, "rule", rule.Name, "mode", rule.Mode.String(), "stream", display.Clip(string(r.Args[1]), maxLoggedName),
		"client", f.conn.RemoteAddr().String(), "client_name", display.Clip(f.state.Name, maxLoggedName), "fix", fix)
}

// adviseOnLoosened says how to let the trim clause of the XADD r stand, which rule has loosened.
func adviseOnLoosened(rule rules.Rule, r *resp.Request, server rules.Server) string {
	if rule.ProtectUnacked { // it allows no other producer_trim
		return "remove the producer's clause, which would delete unacknowledged entries; " +
			"or, to let it, put a rule with exempt = true for this stream ahead of this one"
	}
	// Whether "stricter" helps depends on both clauses and on the server, so it is tried.
	rule.ProducerTrim, rule.Databases = rules.Stricter, nil
	var d rules.Decision
	rules.NewSet([]rules.Rule{rule}).Decide(&d, r.Args, r.Argc, 0, server)
	if d.Action == rules.Kept {
		return `set producer_trim = "stricter"`
	}
	return `set producer_trim = "keep"; a sweeper still trims to the rule's limits`
}
