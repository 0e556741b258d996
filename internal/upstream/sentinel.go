package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Only the Sentinel that leads a failover knows the new primary at first, and it is the last to
	// publish +switch-master. So weir polls briskly, and takes any event as a reason to ask again.
	sentinelInterval = 500 * time.Millisecond
	sentinelTimeout  = 2 * time.Second
	resubscribeAfter = 30 * time.Second // of silence, in case the connection has died unnoticed
)

// An opinion is one Sentinel's latest answer.
type opinion struct {
	sentinel    int
	addr        string
	configEpoch uint64 // rises with each failover; 0 if the Sentinel would not say
	err         error
}

// followSentinels points the Node at whichever server the Sentinels name, until ctx ends.
// Each Sentinel is asked apart from the others, so a silent one delays only the start.
func (u *Upstream) followSentinels(ctx context.Context, discovered func()) {
	config := u.config.Sentinel
	answers := make(chan opinion)
	for i, addr := range config.Addresses {
		e := u.sentinel(addr)
		poll := newTrigger()
		u.watchers.Go(func() { pollSentinel(ctx, e, config.Master, poll, i, answers) })
		u.watchers.Go(func() { listenToSentinel(ctx, e, poll) })
	}

	node := u.Nodes()[0]
	opinions := map[int]opinion{}
	var followed opinion
	for {
		select {
		case answer := <-answers:
			opinions[answer.sentinel] = answer
		case <-ctx.Done():
			return
		}
		if len(opinions) < len(config.Addresses) {
			continue
		}
		status := node.Status()
		chosen, err := choosePrimary(opinions, followed, status.Up && status.Role != Replica)
		u.noteDiscovery(err)
		if chosen.addr != followed.addr {
			u.log.Info("Sentinel names a primary", "master", config.Master, "address", chosen.addr, "previous", followed.addr)
			next := node.newServer(chosen.addr)
			u.watch(ctx, next)
			node.current.Swap(next).endTerm()
		}
		followed = chosen
		discovered()
	}
}

// choosePrimary takes the opinion with the highest epoch. A Sentinel that missed a failover must not
// lead weir back while a better informed one is silent, but Sentinels that are set up afresh count from
// zero again. So a lower epoch counts if all answer, or if the primary in use has failed and none stands by it.
//
// "All" means the configured addresses, so each must be one Sentinel's own: behind a load balancer, a stale one could
// answer for all. If none answers, the primary in use stays; only then is there an error.
func choosePrimary(opinions map[int]opinion, followed opinion, healthy bool) (opinion, error) {
	var best opinion
	var failures []string
	backed := false
	for i := range len(opinions) {
		o := opinions[i]
		if o.err != nil {
			failures = append(failures, o.err.Error())
			continue
		}
		agrees := o.addr == followed.addr
		backed = backed || agrees
		if best.addr == "" || o.configEpoch > best.configEpoch || o.configEpoch == best.configEpoch && agrees {
			best = o
		}
	}
	switch {
	case best.addr == "":
		return followed, errors.New(strings.Join(failures, "; "))
	case best.configEpoch >= followed.configEpoch, len(failures) == 0, !backed && !healthy:
		return best, nil
	default:
		return followed, nil
	}
}

func pollSentinel(ctx context.Context, e endpoint, master string, poll *trigger, index int, answers chan<- opinion) {
	used := e.account.current.Load()
	client, hangUp := e.connect(ctx, e.options(0))
	defer func() { hangUp() }()
	reconnect := func() {
		hangUp()
		used = e.account.current.Load()
		client, hangUp = e.connect(ctx, e.options(0))
	}
	poll.run(ctx, func(bool) time.Duration {
		if used.term.Err() != nil {
			reconnect()
		}
		answer := opinion{sentinel: index}
		var err error
		if answer.addr, answer.configEpoch, err = askSentinel(ctx, client, master); err != nil {
			answer.err = fmt.Errorf("the Sentinel at %s: %s", e.addr, e.describeFirst(err))
			reconnect() // a pool that has failed to dial a few times stops trying for a while
		}
		select {
		case answers <- answer:
		case <-ctx.Done():
		}
		return sentinelInterval
	})
}

// askSentinel reads the epoch first, so that a new epoch never comes with an old address.
// SENTINEL MASTER has an address too, but keeps the old one until a failover is over.
func askSentinel(ctx context.Context, client *redis.Client, master string) (addr string, configEpoch uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, sentinelTimeout)
	defer cancel()
	state, err := client.Do(ctx, "SENTINEL", "MASTER", master).Result()
	if _, refused := refusal(err); err != nil && !refused {
		return "", 0, err
	}
	text, _ := fields(state)["config-epoch"].(string)
	configEpoch, _ = strconv.ParseUint(text, 10, 64)

	primary, err := client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", master).StringSlice()
	if err != nil && !errors.Is(err, redis.Nil) {
		return "", 0, err
	}
	if len(primary) != 2 {
		return "", 0, fmt.Errorf("it watches no master named %q", master)
	}
	return net.JoinHostPort(primary[0], primary[1]), configEpoch, nil
}

// listenToSentinel only hastens the next poll, which is also what reports failures.
func listenToSentinel(ctx context.Context, e endpoint, poll *trigger) {
	for ctx.Err() == nil {
		client, hangUp := e.connect(ctx, e.options(0))
		stop := context.AfterFunc(e.account.current.Load().term, hangUp)
		events := client.Subscribe(ctx, "+switch-master", "+promoted-slave")
		for {
			if _, err := events.ReceiveTimeout(ctx, resubscribeAfter); err != nil {
				break
			}
			poll.request()
		}
		stop()
		events.Close()
		hangUp()
		sleep(ctx, sentinelInterval)
	}
}
