package engine

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

const defaultMaxWait = 30 * time.Second

// A Plan is the limits of one tier on one policy's routes, worked out once.
type Plan struct {
	Tier   string
	Limits []Limit
	// PolicyHeader is where ginmw keeps the plan's header text.
	PolicyHeader atomic.Pointer[string]

	queued bool
	// lone is true if the plan is one enforced limit on the caller, and nothing else.
	lone bool
	// needsFinish is false if the end of a request changes no counter.
	needsFinish bool
}

// A Limit is a limit made ready for requests. Its Name is as in the headers.
type Limit struct {
	limiter.Limit
	// AmountText is Amount in decimal.
	AmountText string
	// Override is the override that set the limit, or nil.
	Override *tiers.Override
	// Rule counts the limit. Charges point to it or to sharedRule, which has
	// another ID where each tier has its own counter.
	Rule       count.Rule
	sharedRule count.Rule

	countedBy countedBy
	keyName   string
	// perRequest limits count 1, whatever the cost.
	perRequest bool
	refunds    []statusRange
	gauges     *gauges
}

type countedBy uint8

const (
	byCaller countedBy = iota
	byAccount
	byAddress
	byAgent
	byAll
	byKey
)

type statusRange struct{ first, last int }

var (
	owners = map[limiter.By]countedBy{
		limiter.ByCaller: byCaller, limiter.ByAccount: byAccount, limiter.ByIP: byAddress,
		limiter.ByIPAgent: byAgent, limiter.ByAll: byAll,
	}
	kinds = map[limiter.Algorithm]count.Kind{
		limiter.TokenBucket: count.Bucket, limiter.SlidingWindow: count.Sliding, limiter.FixedWindow: count.Fixed,
		limiter.Concurrency: count.Concurrency, limiter.Quota: count.Quota,
	}
)

// A compiler makes plans, and holds what they share across snapshots.
type compiler struct {
	mu        sync.Mutex
	calendars map[calendarKey]*count.Calendar
	gauges    map[string]*gauges
}

type calendarKey struct {
	period limiter.Period
	zone   string
}

// gauges are this instance's live figures for the limits of one name.
type gauges struct{ permits, waiting atomic.Int64 }

// compile takes valid limits.
func (c *compiler) compile(tier string, applied []tiers.Applied) *Plan {
	plan := &Plan{Tier: tier, Limits: make([]Limit, len(applied))}
	for i, a := range applied {
		l := &plan.Limits[i]
		l.Limit, l.Override = a.Limit, a.Override
		l.fillDefaults()
		l.prepare(tier)
		c.share(l)

		plan.queued = plan.queued || l.Queue.Size > 0
		plan.needsFinish = plan.needsFinish || l.Rule.Kind == count.Quota || l.Rule.Kind == count.Concurrency || l.refunds != nil
	}
	plan.lone = len(applied) == 1 && !plan.queued && !plan.needsFinish && !plan.Limits[0].Shadow && plan.Limits[0].countedBy == byCaller
	return plan
}

func (l *Limit) fillDefaults() {
	l.By = cmp.Or(l.By, limiter.ByCaller)
	l.Queue.Order = cmp.Or(l.Queue.Order, limiter.OldestFirst)
	l.Queue.MaxWait = cmp.Or(l.Queue.MaxWait, defaultMaxWait)
}

func (l *Limit) prepare(tier string) {
	l.AmountText, l.countedBy = strconv.FormatInt(l.Amount, 10), owners[l.By]
	if name, ok := strings.CutPrefix(string(l.By), "key:"); ok {
		l.countedBy, l.keyName = byKey, name
	}
	l.perRequest = l.Unit == limiter.UnitRequests || l.Algorithm == limiter.Concurrency
	for _, status := range l.Refund {
		first, _ := strconv.Atoi(strings.ReplaceAll(status, "x", "0"))
		last, _ := strconv.Atoi(strings.ReplaceAll(status, "x", "9"))
		l.refunds = append(l.refunds, statusRange{first, last})
	}

	policy, name := l.SplitName()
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
	l.sharedRule = l.Rule
	if policy == "" {
		identity.Tier = tier
		l.sharedRule.ID = identity.ID()
	}
}

func (c *compiler) share(l *Limit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gauges == nil {
		c.gauges, c.calendars = map[string]*gauges{}, map[calendarKey]*count.Calendar{}
	}
	if l.Rule.Kind == count.Concurrency || l.Queue.Size > 0 {
		if c.gauges[l.Name] == nil {
			c.gauges[l.Name] = new(gauges)
		}
		l.gauges = c.gauges[l.Name]
	}
	if l.Rule.Kind == count.Quota {
		key := calendarKey{l.Period, l.Timezone}
		if c.calendars[key] == nil {
			zone, err := time.LoadLocation(l.Timezone)
			if err != nil { // validation has loaded it once
				zone = time.UTC
			}
			c.calendars[key] = count.NewCalendar(string(l.Period), zone)
		}
		l.Rule.Calendar, l.sharedRule.Calendar = c.calendars[key], c.calendars[key]
	}
}

// SplitName returns the limit's policy, empty for a tier's own limit, and its
// name there.
func (l *Limit) SplitName() (policy, name string) {
	if policy, name, ok := strings.Cut(l.Name, "."); ok {
		return policy, name
	}
	return "", l.Name
}

// Cycle returns how long a limit other than a quota takes to give its whole
// amount again, in microseconds.
func (l *Limit) Cycle() int64 {
	r := &l.Rule
	if r.Kind != count.Bucket || r.Limit == 0 {
		return r.Window
	}
	hi, lo := bits.Mul64(uint64(r.Limit), uint64(r.Window))
	if hi >= uint64(r.Refill) {
		return count.MaxWait
	}
	whole, rest := bits.Div64(hi, lo, uint64(r.Refill))
	return int64(min(whole, uint64(count.MaxWait)) + min(rest, 1))
}

func (l *Limit) refunded(status int) bool {
	return slices.ContainsFunc(l.refunds, func(r statusRange) bool { return r.first <= status && status <= r.last })
}
