package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"weir/internal/redistest"
)

//go:embed policy.hcl
var policy string

// A runningWeir is a real `weir run` process, built from this checkout.
type runningWeir struct {
	*redistest.Weir
	addr, adminAddr string
	binary          string // alone in its directory
}

func launchWeir(redisAddr string) (w *runningWeir, err error) {
	dir, err := os.MkdirTemp("", "weir-demo")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	binary, err := redistest.BuildWeir(dir)
	if err != nil {
		return nil, err
	}
	w = &runningWeir{binary: binary}
	if w.addr, err = redistest.FreeAddr(); err != nil {
		return nil, err
	}
	if w.adminAddr, err = redistest.FreeAddr(); err != nil {
		return nil, err
	}
	config := fmt.Sprintf("listen { address = %q }\nupstream { address = %q }\nadmin { address = %q }\n\n%s",
		w.addr, redisAddr, w.adminAddr, policy)
	if w.Weir, err = redistest.LaunchWeir(binary, config); err != nil {
		return nil, err
	}
	return w, nil
}

// awaitCounts returns weir's metrics once they cover what the story lost, since weir counts when it
// next visits the stream. If they never do, it returns them as they are, for the report to show.
func (w *runningWeir) awaitCounts(ctx context.Context, o outcome) (redistest.Samples, error) {
	for deadline := time.Now().Add(10 * time.Second); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		samples, err := redistest.Scrape(w.adminAddr)
		missed := samples.Sum(unreadTrimmed, "group", shipping) + samples.Sum(unaccounted, "group", shipping)
		covered := int64(missed) >= o.missed && int64(samples.Sum(pendingTrimmed, "group", billing)) >= o.lost
		if err != nil || covered || time.Now().After(deadline) {
			return samples, err
		}
	}
	return nil, ctx.Err()
}

func (w *runningWeir) Close() {
	w.Weir.Close()
	_ = os.RemoveAll(filepath.Dir(w.binary))
}
