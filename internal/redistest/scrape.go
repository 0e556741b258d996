package redistest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Samples are the values of one scrape. A histogram appears as its _bucket, _sum and _count series.
type Samples []*model.Sample

// Scrape reads /metrics from an admin port that speaks plain HTTP.
func Scrape(adminAddr string) (Samples, error) {
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + adminAddr + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET /metrics: %s", response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return nil, err
	}
	vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	return Samples(vector), err
}

// Sum adds up the series of a name that have the given labels: Sum("weir_xadd_total", "rule", "orders").
func (s Samples) Sum(name string, labelPairs ...string) float64 {
	labelPairs = append([]string{model.MetricNameLabel, name}, labelPairs...)
	var sum float64
	for _, sample := range s {
		if hasLabels(sample.Metric, labelPairs) {
			sum += float64(sample.Value)
		}
	}
	return sum
}

func hasLabels(metric model.Metric, labelPairs []string) bool {
	for pair := range slices.Chunk(labelPairs, 2) {
		if string(metric[model.LabelName(pair[0])]) != pair[1] {
			return false
		}
	}
	return true
}
