package daemon

import (
	"log/slog"
	"sync"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// A notifier tells systemd, if it started weir, what state weir is in.
type notifier struct {
	log *slog.Logger

	mu      sync.Mutex
	stopped bool // a reload that ends during the drain must not report weir as ready
}

func (n *notifier) ready(status string) { n.send(systemd.SdNotifyReady + "\nSTATUS=" + status) }

// reloading carries the time by which Type=notify-reload tells this reload from an earlier one.
func (n *notifier) reloading() {
	n.send(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
}

func (n *notifier) stopping() { n.send(systemd.SdNotifyStopping) }

func (n *notifier) send(state string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return
	}
	n.stopped = state == systemd.SdNotifyStopping
	if _, err := systemd.SdNotify(false, state); err != nil {
		n.log.Warn("cannot notify systemd", "error", err)
	}
}
