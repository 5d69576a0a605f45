package rules

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// DefaultMaxWait is the longest wait in a queue that sets none.
const DefaultMaxWait = 30 * time.Second

var kinds = map[limiter.Algorithm]count.Kind{
	limiter.TokenBucket: count.Bucket, limiter.SlidingWindow: count.Sliding, limiter.FixedWindow: count.Fixed,
	limiter.Concurrency: count.Concurrency, limiter.Quota: count.Quota,
}

// A compiler makes limits, and holds what they share across snapshots.
type compiler struct {
	mu        sync.Mutex
	calendars map[calendarKey]*count.Calendar
	// occupiable has the names of the limits that have had permits or a queue.
	occupiable map[string]bool
}

type calendarKey struct {
	period limiter.Period
	zone   string
}

func newCompiler() *compiler {
	return &compiler{calendars: map[calendarKey]*count.Calendar{}, occupiable: map[string]bool{}}
}

// compile turns a limit that applies to a tier into the form that requests use.
// The limit must be valid.
func (c *compiler) compile(tier string, applied tiers.Applied) *Limit {
	l := &Limit{Limit: applied.Limit, Tier: tier, Override: applied.Override}
	l.By = cmp.Or(l.By, limiter.ByCaller)
	l.Queue.Order = cmp.Or(l.Queue.Order, limiter.OldestFirst)
	l.Queue.MaxWait = cmp.Or(l.Queue.MaxWait, DefaultMaxWait)

	l.AmountText = strconv.FormatInt(l.Amount, 10)
	l.PerRequest = l.Unit == limiter.UnitRequests || l.Algorithm == limiter.Concurrency
	l.Meter, _ = l.Unit.Meter()
	l.countedBy, l.keyName = parseBy(l.By)
	for _, status := range l.Refund {
		first, _ := strconv.Atoi(strings.ReplaceAll(status, "x", "0"))
		last, _ := strconv.Atoi(strings.ReplaceAll(status, "x", "9"))
		l.refunds = append(l.refunds, statusRange{first, last})
	}

	policy, name := l.SplitName()
	l.InPolicy = policy != ""
	identity := count.Identity{
		Policy: policy, Name: name, Algorithm: string(l.Algorithm), Window: l.Window.Microseconds(),
		Segments: l.Segments, Period: string(l.Period), By: string(l.By),
	}
	l.Rule = count.Rule{
		ID: identity.ID(), Kind: kinds[l.Algorithm], Shadow: l.Shadow, Limit: l.Amount,
		Window: identity.Window, Refill: cmp.Or(l.Refill, l.Amount, 1), Segment: 1,
	}
	if l.Segments > 0 {
		l.Rule.Segment = identity.Window / int64(l.Segments)
	}
	if l.Rule.Kind == count.Quota {
		l.Rule.Calendar = c.calendar(calendarKey{l.Period, l.Timezone})
	}
	l.Cycle = cycleOf(&l.Rule)
	l.CycleText = strconv.FormatInt(count.Seconds(l.Cycle), 10)
	l.sharedRule = l.Rule
	if policy == "" {
		identity.Tier = tier
		l.sharedRule.ID = identity.ID()
	}
	if l.Rule.Kind == count.Concurrency || l.Queue.Size > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.occupiable[l.Name] = true
	}
	return l
}

func (c *compiler) calendar(key calendarKey) *count.Calendar {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calendars[key] == nil {
		zone, err := time.LoadLocation(key.zone)
		if err != nil { // validation has loaded it once
			zone = time.UTC
		}
		c.calendars[key] = count.NewCalendar(string(key.period), zone)
	}
	return c.calendars[key]
}

// OccupiableLimits returns the names of the limits that requests have met so far
// and that can have permits held or requests waiting.
func (s *Snapshot) OccupiableLimits() []string {
	s.compiler.mu.Lock()
	defer s.compiler.mu.Unlock()
	return slices.Collect(maps.Keys(s.compiler.occupiable))
}
