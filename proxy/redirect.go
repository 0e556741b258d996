package proxy

import (
	"bytes"
	"context"
)

// Rewriting a redirect can wait for the cluster to be read again. So it is done on a
// goroutine of the one client, never on a lane's reader or under the ledger's lock.

// isRedirect reports whether an error with this code has an address for the portal to rewrite.
func (s *session) isRedirect(code string) bool {
	return s.server.portal != nil && (code == "MOVED" || code == "ASK")
}

// editLaneReplies rewrites the redirects among replies that a lane has delivered. It may wait.
// Such replies are IDs, nulls and errors, so only an error starts a line with a minus sign.
func (s *session) editLaneReplies(replies []byte) (edited []byte) {
	ctx, cancel := context.WithTimeout(s.ctx, refreshTimeout) // for all of them together
	defer cancel()
	for line := range bytes.Lines(replies) {
		if text, isError := bytes.CutPrefix(line, []byte("-")); isError && s.isRedirect(errorCode(text)) {
			if with := s.server.portal.rewriteRedirect(ctx, s.node, string(bytes.TrimSuffix(text, []byte("\r\n")))); with != nil {
				line = with
			}
		}
		edited = append(edited, line...)
	}
	return edited
}
