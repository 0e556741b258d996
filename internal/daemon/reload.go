package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"weir/config"
	"weir/internal/ceiling"
	"weir/internal/keyspace"
	"weir/internal/threads"
	"weir/rules"
)

// checkTimeout bounds what a reload asks of Redis.
const checkTimeout = 10 * time.Second

type reloadRequest struct {
	force   bool
	outcome chan<- error // nil for a signal
}

// A proposal is a configuration to put in force, or the reasons not to.
type proposal struct {
	next      *config.Config
	refused   error
	force     bool
	concluded chan struct{} // closed once the outcome is in force and reported
}

var errDraining = errors.New("weir is draining")

// requestReload asks for a reload, and waits for the outcome.
func (d *daemon) requestReload(force bool) error {
	outcome := make(chan error, 1)
	select {
	case d.reloads <- reloadRequest{force, outcome}:
	case <-d.draining:
		return errDraining
	}
	select {
	case err := <-outcome:
		return err
	case <-d.draining:
		return errDraining
	}
}

// prepareReloads does the slow part of each reload, one at a time, and leaves the rest to supervise.
func (d *daemon) prepareReloads(ctx context.Context, proposals chan<- proposal) {
	loader := newLoader(d.Path)
	for {
		var request reloadRequest
		select {
		case <-d.Reload:
		case request = <-d.reloads:
		case <-ctx.Done():
			return
		}
		giveBack := threads.Borrow() // if ctx ends, they stay for the drain
		d.systemd.reloading()
		if d.sweeper != nil {
			d.sweeper.ReopenJournal() // whatever becomes of the reload
		}
		p := proposal{force: request.force, concluded: make(chan struct{})}
		p.next, p.refused = loader.load(ctx)
		if p.refused == nil {
			p.refused = d.vet(ctx, p.next, p.force)
		}
		if p.refused == nil && ctx.Err() == nil {
			d.adoptLogins(ctx, p.next)
		}
		if ctx.Err() != nil {
			return // the checks were cut short, so their verdict means nothing
		}
		select {
		case proposals <- p:
			<-p.concluded
		case <-ctx.Done():
			return
		}
		giveBack()
		if request.outcome != nil {
			request.outcome <- p.refused
		}
	}
}

// conclude applies all of a file or none of it. Only supervise calls it.
func (d *daemon) conclude(p proposal) {
	if p.refused != nil {
		d.metrics.ReloadSuccessful.Set(0)
		d.Log.Error("reload refused: the old configuration stays in force", "error", p.refused)
		d.systemd.ready("Serving the old configuration: the last reload was refused")
		return
	}
	d.proxy.SetRules(p.next.Rules)
	d.adopt(p.next)
	d.Log.Info("reloaded", "rules", len(p.next.Rules.Rules()), "hash", p.next.Rules.Hash(), "forced", p.force)
	d.systemd.ready("Serving")
}

// adopt makes next the configuration in force.
func (d *daemon) adopt(next *config.Config) {
	old, hash := d.current.Load(), next.Rules.Hash()
	var oldHash string
	if old != nil {
		oldHash = old.Rules.Hash()
	}
	if oldHash != hash {
		d.rulesSince.Store(new(time.Now())) // first, so that no sweep by the new rules starts earlier
	}
	d.current.Store(next)
	d.metrics.ConfigInfo.WithLabelValues(hash).Set(1)
	if old != nil && oldHash != hash {
		d.metrics.ConfigInfo.DeleteLabelValues(oldHash)
	}
	d.metrics.ReloadSuccessful.Set(1)
	for _, w := range next.Warnings {
		d.Log.Warn("configuration warning", "at", w.Position(), "warning", w.Summary, "fix", w.Fix)
	}
}

// vet returns every reason not to reload a file that is valid in itself.
func (d *daemon) vet(ctx context.Context, next *config.Config, force bool) error {
	old := d.current.Load()
	var reasons []error
	if settings := needRestart(old, next); settings != nil {
		reasons = append(reasons, fmt.Errorf("only a restart can change %s", strings.Join(settings, ", ")))
	}
	if !force && next.Rules.Hash() != old.Rules.Hash() {
		var maxMemory int64
		for _, node := range d.upstream.Primaries() {
			maxMemory = max(maxMemory, node.Status().Memory.Max)
		}
		reasons = append(reasons, vetLowering(ctx, old.Rules, next.Rules, maxMemory))
	}
	lacks, err := d.vetUpstream(ctx, old, next)
	reasons = append(reasons, err)
	for i, name := range slices.Sorted(maps.Keys(lacks)) {
		if i == maxReasonsShown {
			reasons = append(reasons, fmt.Errorf("and so would %d more", len(lacks)-i))
			break
		}
		reasons = append(reasons, fmt.Errorf("rule %q would be suspended: %s", name, lacks[name]))
	}
	return errors.Join(reasons...)
}

// changedRules returns the rules that are new or edited. One that is suspended
// already, and stays as it is, must not stand in the way of a renewed certificate.
func changedRules(old, next *rules.Set) []*rules.Rule {
	before := byName(old)
	return slices.DeleteFunc(slices.Clone(next.Rules()), func(r *rules.Rule) bool { return reflect.DeepEqual(r, before[r.Name]) })
}

// wouldSuspend returns what weir lacks for some of a set's rules, by name.
func (d *daemon) wouldSuspend(ctx context.Context, some []*rules.Rule, set *rules.Set) map[string]string {
	lacks := Lacks(d.upstream, some)
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	unchecked, _ := ceiling.Check(ctx, d.upstream, some)
	maps.Copy(lacks, unchecked)
	if d.sweeper == nil || len(some) == 0 {
		return lacks
	}
	for _, problem := range keyspace.CheckSome(ctx, d.upstream, set, some) {
		if lacks[problem.Rule] == "" {
			lacks[problem.Rule] = problem.Error()
		}
	}
	return lacks
}
