package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

var sweeperTables = []table{trimTable, groupsTable, steadyTable, floodTable, reloadTable, keysTable, quietTable, surveyTable, overshootTable, roomTable,
	archiveBacklogTable, archiveBusyTable, archiveSlowTable, besideTable, rulesTable}

// A table is the sweeper's rows that report the same figures.
type table struct {
	columns []column
	rows    []row
}

type column struct{ title, format string }

// A row is one piece of work for the sweeper. run is given an empty Redis, and returns a figure for
// each column. If weir did the wrong thing, run returns an error, along with any figures that it has.
// No figure is held against a goal, since figures depend on the machine. Unless a row
// says otherwise, weir has the default commands_per_second.
type row struct {
	name string
	long bool // run only with -long
	run  func(trial) ([]float64, error)
}

// A trial is one run of a row on one build.
type trial struct {
	*lab
	build   build
	options options
}

func (t table) chosen(o options) []row {
	return slices.DeleteFunc(slices.Clone(t.rows), func(r row) bool { return r.long && !o.long || !o.only.MatchString(r.name) })
}

// measureSweeper goes on after a row has failed. A failure of the baseline is printed, and is no error.
func measureSweeper(ctx context.Context, dir string, builds []build, o options) error {
	var failures []error
	for _, t := range sweeperTables {
		rows := t.chosen(o)
		if len(rows) == 0 {
			continue
		}
		t.printHeader()
		for _, r := range rows {
			results := r.measure(ctx, dir, builds, o)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			for i, b := range builds {
				t.printResult(r, b, results[i])
				if results[i].err != nil && !b.baseline {
					failures = append(failures, fmt.Errorf("%s: %w", r.name, results[i].err))
				}
			}
		}
		fmt.Println()
	}
	return errors.Join(failures...)
}

// A result is the runs of one row on one build, up to the first that failed.
type result struct {
	runs [][]float64
	err  error
}

func (r row) measure(ctx context.Context, dir string, builds []build, o options) []result {
	results := make([]result, len(builds))
	for i := range turns(o.sweepRuns, len(builds)) {
		if res := &results[i]; res.err == nil {
			var figures []float64
			figures, res.err = r.runOnce(ctx, dir, builds[i], o)
			if figures != nil {
				res.runs = append(res.runs, figures)
			}
		}
	}
	return results
}

func (r row) runOnce(ctx context.Context, dir string, b build, o options) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	l, err := newLab(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer l.close()
	figures, err := r.run(trial{l, b, o})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("not done within the -timeout of %s", o.timeout)
	}
	return figures, err
}

func (t table) printHeader() {
	fmt.Print("| Work | Build |")
	for _, c := range t.columns {
		fmt.Printf(" %s |", c.title)
	}
	fmt.Printf(" Check |\n|---|---|%s---|\n", strings.Repeat("--:|", len(t.columns)))
}

func (t table) printResult(r row, b build, res result) {
	fmt.Printf("| %s | %s |", r.name, b.name)
	for i, c := range t.columns {
		if figure := medianOf(res.runs, func(run []float64) float64 { return run[i] }); !math.IsNaN(figure) {
			fmt.Printf(" "+c.format, figure)
		}
		fmt.Print(" |")
	}
	if res.err != nil {
		fmt.Printf(" FAILED: %s |\n", strings.ReplaceAll(res.err.Error(), "\n", "; "))
	} else {
		fmt.Println(" ok |")
	}
}
