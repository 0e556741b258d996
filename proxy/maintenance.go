package proxy

import "weir/resp"

// Redis Cloud and Redis Software tell a client that has sent CLIENT MAINT_NOTIFICATIONS ON
// to reconnect to another address, which would take it around weir. So weir asks for OFF in
// its place, and yielder the server's consent into an error. A server that lacks the
// subcommand gives the error that it would have given.

var notificationsOff = [][]byte{[]byte("OFF")}

// stageNotificationsOff stages CLIENT MAINT_NOTIFICATIONS OFF in the place of r.
func (f *forwarder) stageNotificationsOff(r *resp.Request) {
	const afterSubcommand = 2
	if r.Irregular || r.Form == resp.Head {
		f.stageOpaque(r.Raw) // it cannot be encoded afresh, so the relay has to drop the pushes
		return
	}
	f.staged, f.ownOnly = r.AppendSpliced(f.buffer(), afterSubcommand, r.Argc, notificationsOff), true
}
