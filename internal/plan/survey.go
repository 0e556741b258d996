package plan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"weir/internal/display"
	"weir/internal/family"
	"weir/internal/keyspace"
	"weir/internal/upstream"
	"weir/rules"
)

const (
	maxFailures = 100 // that a survey lists

	// Among more families than this, the small streams that are in none become one row and one rule.
	screenful  = 15
	smallShare = 0.01
)

// A Survey is what the streams of a Redis are, by family.
type Survey struct {
	Streams  int64              `json:"streams"`
	Entries  int64              `json:"entries"`
	Bytes    int64              `json:"bytes"`
	Families []*Family          `json:"families"` // the largest first
	Servers  []Server           `json:"servers"`
	Notes    []string           `json:"notes"`  // what could not be found out
	Failed   int                `json:"failed"` // streams, databases and servers; Failures has the first
	Failures []keyspace.Failure `json:"failures"`
}

// SurveyOptions say how a survey goes about it.
type SurveyOptions struct {
	CommandsPerSecond int
	Apart             []string      // patterns that are families of their own, ahead of all others
	Watch             time.Duration // the least time between two looks at a stream, for its write rate
	Dead              time.Duration // a consumer that has not been seen for this long looks dead

	// Progress is told of each stage, with its total or -1.
	Progress func(doing string, total int) (advance, finish func())
}

type surveyor struct {
	SurveyOptions
	Survey
	upstream *upstream.Upstream
	pacer    *keyspace.Pacer
	tells    map[*upstream.Node]bool // of silenceTells
}

// TakeSurvey sends only commands that read, to an Upstream that has been probed. It fails only if ctx ends.
//
// It scans twice: for the names, from which the patterns follow, and then to count each stream
// under the first pattern that matches it. So a family holds just what a rule for it would get.
func TakeSurvey(ctx context.Context, u *upstream.Upstream, o SurveyOptions) (*Survey, error) {
	v := &surveyor{SurveyOptions: o, upstream: u, pacer: keyspace.NewPacer(o.CommandsPerSecond), tells: make(map[*upstream.Node]bool)}
	v.Notes, v.Failures = []string{}, []keyspace.Failure{}
	patterns, keys, err := v.findPatterns(ctx)
	if err != nil {
		return nil, err
	}
	if err := v.count(ctx, patterns, keys); err != nil {
		return nil, err
	}
	if err := v.watch(ctx); err != nil {
		return nil, err
	}
	v.sumUp()
	v.explainGaps(ctx)
	v.Servers = serversOf(u)
	return &v.Survey, nil
}

func (v *surveyor) findPatterns(ctx context.Context) (patterns []family.Pattern, keys int, err error) {
	advance, finish := v.Progress("finding streams", -1)
	defer finish()
	var finder family.Finder
	apart := rules.NewSet([]rules.Rule{{Match: v.Apart}})
	walk := keyspace.Walk{
		Rules: func() *rules.Set { return apart }, Pacer: v.pacer,
		Fail: func(keyspace.Failure) {}, // the second scan meets it again
		Name: func(key string) {
			advance()
			keys++
			if apart.Match([]byte(key), 0) == nil {
				finder.Add(key)
			}
		},
	}
	_, err = walk.Run(ctx, v.upstream)
	for _, glob := range v.Apart {
		patterns = append(patterns, family.Pattern{Glob: glob})
	}
	return append(patterns, finder.Patterns()...), keys, err
}

func (v *surveyor) count(ctx context.Context, patterns []family.Pattern, keys int) error {
	advance, finish := v.Progress("reading streams", max(1, keys))
	defer finish()
	list, byGlob := make([]rules.Rule, len(patterns)), make(map[string]*Family)
	for i, p := range patterns {
		list[i] = rules.Rule{Name: p.Glob, Match: []string{p.Glob}}
		byGlob[p.Glob] = &Family{Match: list[i].Match, Order: i, single: p.Single, within: p.Within}
	}
	set := rules.NewSet(list)
	walk := keyspace.Walk{
		Rules: func() *rules.Set { return set }, Pacer: v.pacer, Wary: true, Fail: v.fail,
		Each: func(ctx context.Context, s *keyspace.Stream, err error) error {
			advance()
			if err != nil {
				return err
			}
			return byGlob[s.Rule.Name].add(ctx, s, v.Dead, v.silenceTells(ctx, s.DB))
		},
	}
	_, err := walk.Run(ctx, v.upstream)
	v.Families = []*Family{}
	for _, p := range patterns {
		if f := byGlob[p.Glob]; f.Streams > 0 {
			v.Families = append(v.Families, f)
		}
	}
	return err
}

// silenceTells reports whether a live consumer with nothing to do would still be seen. Before
// Redis 7.2 an empty poll leaves no mark, and on no server does waiting in a blocking read.
func (v *surveyor) silenceTells(ctx context.Context, d *keyspace.Database) bool {
	if _, asked := v.tells[d.Node]; !asked {
		readers, err := d.Readers(ctx)
		v.tells[d.Node] = err == nil && !readers.Blocked && d.Node.Status().AtLeast(7, 2)
	}
	return v.tells[d.Node]
}

func (v *surveyor) fail(f keyspace.Failure) {
	if f.Cause.Routine() {
		return
	}
	v.Failed++
	if len(v.Failures) < maxFailures {
		f.Ref = keyspace.NewRef(f.DB, string(f.Key.Clipped()), nil)
		v.Failures = append(v.Failures, f)
	}
}

func (v *surveyor) sumUp() {
	for _, f := range v.Families {
		v.Streams, v.Entries, v.Bytes = v.Streams+f.Streams, v.Entries+f.Entries, v.Bytes+f.Bytes
	}
	v.rejoin()
	isSmall := func(f *Family) bool { return f.single && float64(f.Bytes) <= smallShare*float64(v.Bytes) }
	if first := slices.IndexFunc(v.Families, isSmall); first >= 0 && len(v.Families) > screenful {
		others := v.Families[first]
		for _, f := range v.Families[first+1:] {
			if isSmall(f) {
				others.absorb(f)
				others.Match = append(others.Match, f.Match...)
			}
		}
		v.Families = slices.DeleteFunc(v.Families, func(f *Family) bool { return f != others && isSmall(f) })
	}
	for _, f := range v.Families {
		f.Share = float64(f.Bytes) / float64(max(1, v.Bytes))
		slices.Sort(f.Databases)
	}
	slices.SortStableFunc(v.Families, func(a, b *Family) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Entries, a.Entries))
	})
}

// rejoin gives a named stream to the family whose pattern matches it, unless it is far longer or larger than those.
func (v *surveyor) rejoin() {
	byGlob := make(map[string]*Family)
	for _, f := range v.Families {
		byGlob[f.Match[0]] = f
	}
	left := []*Family{}
	for _, f := range v.Families {
		if wide := byGlob[f.within]; wide != nil && f.Longest <= Round(2*wide.UsualLength()) && f.MaxBytes <= 2*wide.MaxBytes {
			wide.absorb(f)
		} else {
			left = append(left, f)
		}
	}
	v.Families = left
}

func (v *surveyor) explainGaps(ctx context.Context) {
	var unopened, unlisted int64
	for _, f := range v.Families {
		unopened, unlisted = unopened+f.Unopened, unlisted+f.Unlisted
	}
	for _, node := range v.upstream.Primaries() {
		if exposure, _ := keyspace.ExposureOf(ctx, node); exposure != nil && unopened > 0 {
			v.note("Of %s, only the memory is known. %s, so to read them could change what it evicts; %s.",
				display.Count(unopened, "stream"), exposure.Cause(), exposure.Fix())
			break
		}
	}
	if unlisted > 0 {
		v.note("Whether %s may be dead is not known: a stream has too many, or XINFO CONSUMERS or TIME is denied.", display.Count(unlisted, "consumer"))
	}
	if v.Streams > 0 && v.Bytes == 0 {
		v.note("Memory is unknown: Redis refuses MEMORY USAGE.")
	}
	var used int64
	for _, node := range v.upstream.Primaries() {
		status := node.Status()
		used += status.Memory.Used
		if status.Role == upstream.Replica {
			v.note("%s is a replica, which has not seen its primary's consumers poll. Point weir at the primary.", status.Address)
		}
	}
	if used > 0 && v.Bytes > used {
		v.note("The streams add up to more than Redis uses: this server's MEMORY USAGE overstates them.")
	}
	if slices.ContainsFunc(v.upstream.Primaries(), func(n *upstream.Node) bool { return n.Status().Up && n.Server(time.Now()).Now == 0 }) {
		v.note("Redis refuses TIME, so ages go by this machine's clock.")
	}
}

func (v *surveyor) note(format string, args ...any) { (*sentences)(&v.Notes).say(format, args...) }
