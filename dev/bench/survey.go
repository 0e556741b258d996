package main

import (
	"encoding/json"
	"errors"
	"time"
)

var surveyTable = table{commandColumns, []row{
	{name: "Survey: 100,000 streams", run: survey(100_000)},
	{name: "Survey: 1,000,000 streams", run: survey(1_000_000), long: true},
}}

// survey measures `weir survey` on n streams of one entry, in ten families. Their keys
// vary by a name, which unlike a number takes memory until it is seen to be one.
func survey(n int64) func(trial) ([]float64, error) {
	const add = `
		local name = string.gsub(string.sub(redis.sha1hex(math.floor(i / 10)), 1, 14), '%d', function(d) return string.char(103 + d) end)
		redis.call('XADD', 'tenant:' .. name .. '-inc:kind-' .. string.char(97 + i % 10), ARGV[1], 'f', 'v')`
	return func(t trial) ([]float64, error) {
		if err := t.forEach(n, add, time.Now().Add(-time.Hour).UnixMilli()); err != nil {
			return nil, err
		}
		figures, out, err := t.runWith("", "survey", "--json")
		if err != nil {
			return nil, err
		}
		var found struct {
			Streams  int64
			Families []struct{}
		}
		err = json.Unmarshal(out, &found)
		return figures, errors.Join(err, expect("the streams", found.Streams, n, n), expect("the families", int64(len(found.Families)), 10, 10))
	}
}
