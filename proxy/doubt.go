package proxy

import "weir/resp"

// Redis 8.8 leaves out the error for a failed login if other output is waiting. So what
// seems to be a login's reply may be the next command's, and so may all that follow.

// inStep reports whether each reply so far is known to have gone to its own request.
// It has if no request is left without one.
func (l *ledger) inStep() bool { return l.doubts == 0 || l.pending.len() == 0 }

// checkStep weighs the reply starting with t, which has just been paired with req.
// It returns false if that cannot be right.
func (l *ledger) checkStep(req *request, t *resp.Token) bool {
	queued := isStatus(t, "QUEUED")
	if l.answered > 1 && (req.kind == auth || req.kind == hello && len(req.detail.args) > 1) {
		l.doubts++
		fits := req.kind == auth && isStatus(t, "OK") ||
			req.kind == hello && (t.Kind == resp.Map || t.Kind == resp.Array)
		if !fits && !queued && t.Kind != resp.Error {
			return false
		}
	}
	// A busy producer may never have all its replies. But if one were missing, this would be the next request's.
	if l.doubts == 1 && l.pending.len() > 0 && l.pending.front().kind == xadd {
		if fitsXAdd := queued || t.Kind == resp.Bulk || t.Kind == resp.Null || t.Kind == resp.Error; !fitsXAdd {
			l.doubts = 0
		}
	}
	return true
}
