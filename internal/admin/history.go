package admin

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"weir/internal/metrics"
	"weir/internal/threads"
)

const (
	sampleEvery = 5 * time.Second
	// recently is how far back the graphs and the verdicts look.
	recently   = 10 * time.Minute
	maxSamples = int(recently/sampleEvery) + 1
)

// A sample is the metrics at one moment.
type sample struct {
	metrics.Snapshot
	time time.Time
}

// A history keeps the recent samples, so that a page just opened has full graphs.
type history struct {
	mu      sync.Mutex
	samples []sample // oldest first
}

func (h *history) record(ctx context.Context, m *metrics.Metrics) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			giveBack := threads.Borrow()
			h.add(sample{m.Snapshot(), time.Now()})
			giveBack()
		}
	}
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.samples) == maxSamples {
		h.samples = slices.Delete(h.samples, 0, 1)
	}
	if n := len(h.samples); n > 0 && maps.Equal(s.Rules, h.samples[n-1].Rules) {
		s.Rules = h.samples[n-1].Rules // there may be thousands
	}
	h.samples = append(h.samples, s)
}

func (h *history) recent() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}

// A graph is one rule's rates per second, one for each step, oldest first.
type graph struct {
	XAdds     []float64 `json:"xadds"`
	Rewritten []float64 `json:"rewritten"`
	Swept     []float64 `json:"swept"`
}

func graphOf(samples []sample, rule string) graph {
	return graph{
		XAdds:     rates(samples, func(s sample) int64 { return s.Rules[rule].XAdds }),
		Rewritten: rates(samples, func(s sample) int64 { return s.Rules[rule].Rewritten }),
		Swept:     rates(samples, func(s sample) int64 { return s.Rules[rule].Swept }),
	}
}

func rates(samples []sample, total func(sample) int64) []float64 {
	list := make([]float64, 0, len(samples))
	for i := 1; i < len(samples); i++ {
		before, after := samples[i-1], samples[i]
		rate := float64(total(after)-total(before)) / after.time.Sub(before.time).Seconds()
		list = append(list, math.Round(rate*100)/100)
	}
	return list
}
