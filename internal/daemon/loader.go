package daemon

import (
	"context"
	"fmt"
	"time"

	"weir/config"
)

const (
	loadTimeout   = 15 * time.Second
	maxStuckLoads = 3 // together they stay within the minute that the admin port has for a reply
)

// A loader reads the configuration file again. A read from a pipe or a hung mount cannot be
// cancelled and holds a thread, so the loader abandons it, and bounds how many it leaves behind.
type loader struct {
	path    string
	timeout time.Duration
	reading chan struct{} // one element for each read that has not returned
}

func newLoader(path string) *loader {
	return &loader{path: path, timeout: loadTimeout, reading: make(chan struct{}, maxStuckLoads)}
}

func (l *loader) load(ctx context.Context) (*config.Config, error) {
	const advice = "look for a pipe or a hung mount at the file and those that it names"
	select {
	case l.reading <- struct{}{}:
	default:
		return nil, fmt.Errorf("%d earlier reloads are still reading the configuration: %s, or restart", maxStuckLoads, advice)
	}
	var next *config.Config
	var err error
	loaded := make(chan struct{})
	go func() {
		defer close(loaded)
		next, err = config.Load(l.path, config.Serving)
		<-l.reading
	}()
	select {
	case <-loaded:
		return next, err
	case <-time.After(l.timeout):
		return nil, fmt.Errorf("reading the configuration took more than %s: %s", l.timeout, advice)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
