package sweep

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/keyspace"
	"weir/internal/loss"
)

const (
	// A group that keeps losing entries gets a line this often, for all that it has lost since the last.
	lossLinePause = 10 * time.Second

	lossLinesPerSecond = 20
	lossLineBurst      = 200
	maxLossLines       = 10_000 // that wait for their turn
)

var lossMessages = [...]string{
	loss.Unread:      "entries were trimmed before a group read them",
	loss.Pending:     "entries were trimmed before a group acknowledged them",
	loss.Unaccounted: "entries may have been trimmed before a group finished them",
	loss.Unbounded:   "a group may have lost any number of entries",
	loss.Vanished:    "a stream or a group has gone with unfinished entries",
}

var expiryMessages = [len(lossMessages)]string{
	loss.Unread:      "a group has expired with entries that it had not read",
	loss.Pending:     "a group has expired with entries that it had not acknowledged",
	loss.Unaccounted: "a group has expired, and may have had more entries to finish",
	loss.Unbounded:   lossMessages[loss.Unbounded],
}

// A lossLog logs every finding, or says how many it has left out.
type lossLog struct {
	log     *slog.Logger
	limiter *rate.Limiter

	mu        sync.Mutex
	lines     map[lossKey]*lossLine
	leftOut   struct{ lines, entries int64 }
	leftOutAt time.Time // when that was last logged
}

type lossKey struct {
	db            int
	stream, group keyspace.Name
	kind          loss.Kind
	expired       bool // the group's last line does not merge with those before
}

type lossLine struct {
	ref     keyspace.Ref
	finding *loss.Finding // nil once it has been logged
	removed attribution
	logged  time.Time
}

func newLossLog(log *slog.Logger) *lossLog {
	return &lossLog{log: log, limiter: rate.NewLimiter(lossLinesPerSecond, lossLineBurst), lines: make(map[lossKey]*lossLine)}
}

func (l *lossLog) add(ref keyspace.Ref, f loss.Finding, removed attribution) {
	ref = ref.Clipped()
	key := lossKey{ref.DB, ref.Key, keyspace.Name(f.Group).Clipped(), f.Kind, removed == byExpireGroups}
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.lines[key]
	if line == nil && len(l.lines) == maxLossLines {
		l.leaveOut(&f)
		return
	}
	if line == nil {
		line = new(lossLine)
		l.lines[key] = line
	}
	if line.finding != nil {
		f.Add(line.finding.Entries)
	}
	f.Group = string(key.group)
	line.ref, line.finding, line.removed = ref, &f, removed
}

func (l *lossLog) leaveOut(f *loss.Finding) {
	l.leftOut.lines++
	l.leftOut.entries += f.Count
}

// flush logs the lines whose turn has come, or with all, every one.
func (l *lossLog) flush(now time.Time, all bool) {
	var due []lossLine
	l.mu.Lock()
	for key, line := range l.lines {
		switch {
		case !all && now.Sub(line.logged) < lossLinePause:
		case line.finding == nil:
			delete(l.lines, key)
		case l.limiter.AllowN(now, 1):
			due = append(due, *line)
			line.finding, line.logged = nil, now
		default:
			l.leaveOut(line.finding)
			line.finding, line.logged = nil, now
		}
	}
	leftOut := l.leftOut
	tell := leftOut.lines > 0 && (all || now.Sub(l.leftOutAt) >= time.Second)
	if tell {
		l.leftOut.lines, l.leftOut.entries, l.leftOutAt = 0, 0, now
	}
	l.mu.Unlock()

	for _, line := range due {
		l.write(line)
	}
	if tell {
		l.log.Warn("more losses were found than the log takes; the metrics and the journal have them all", "losses", leftOut.lines, "count", leftOut.entries)
	}
}

func (l *lossLog) write(line lossLine) {
	f, level := line.finding, slog.LevelWarn
	list := attrs(line.ref, "group", f.Group)
	if f.Kind == loss.Unbounded {
		level = slog.LevelInfo // on Redis 6.2 it is the usual state
	} else {
		list = append(list, "count", f.Count)
	}
	if !f.Below.IsZero() {
		list = append(list, "from", f.From.String(), "below", f.Below.String())
	}
	for _, attr := range [...][2]string{{"by", string(line.removed.by)}, {"limit", line.removed.limit}, {"why", string(f.Why)}} {
		if attr[1] != "" {
			list = append(list, attr[0], attr[1])
		}
	}
	if line.removed.archived {
		list = append(list, "archived", true)
	}
	if f.Earlier {
		list = append(list, "when", "before weir first looked")
	}
	messages := lossMessages
	if line.removed == byExpireGroups {
		messages = expiryMessages
	}
	l.log.Log(context.Background(), level, messages[f.Kind], list...)
}
