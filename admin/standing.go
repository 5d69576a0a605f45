package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// A standing is all that is known of one caller now.
type standing struct {
	Caller identity
	// Seen is zero if this instance has not met the caller lately.
	Seen time.Time
	// Assumed is true if the operator said what the token holds.
	Assumed bool
	// Degraded is true while Redis is down, and this instance counts alone.
	Degraded bool

	Tier      string
	Reason    engine.TierReason
	TierSetBy *tiers.Override
	Limits    []*limitStanding
	// Members are the account's recent callers, when no subject was asked for.
	Members []visitor
}

type limitStanding struct {
	// Limit has its defaults left out, as a file would.
	Limit    limiter.Limit
	Policy   string
	Override *tiers.Override
	Owner    count.Owner
	// Known is false if there is no telling which counter is the caller's.
	Known  bool
	Status limiter.Status
	// Refusals sums this instance's recent ones. Its Count may be zero.
	Refusals refusal
}

func (s *server) standing(r *request) (*standing, error) {
	asked := identity{r.query.Get("subject"), r.query.Get("account"), r.query.Get("tier"), r.query.Get("address")}
	if asked.anonymous() && asked.Address == "" {
		return nil, badRequest("The query names nobody; add subject=…, account=… or address=….")
	}
	st := &standing{Caller: asked, Assumed: r.query.Has("tier") || asked.Subject != "" && r.query.Has("account")}

	refusals := refusalsIn(s.tally.enforced.of(asked.anonymous()), r.now)
	refusals = slices.DeleteFunc(refusals, func(f refusal) bool { return !asked.covers(f.Caller) })
	visitors := s.tally.visitors(r.now, asked.covers)
	if len(visitors) > 0 {
		st.recall(r, visitors[0])
	} else if len(refusals) > 0 {
		st.recall(r, visitor{refusals[0].Caller, refusals[0].Last})
	}
	if asked.Subject == "" {
		st.Members = slices.DeleteFunc(visitors, func(v visitor) bool { return v.Caller.Subject == "" })
	}

	id := st.Caller
	live, err := s.engine.Inspect(limiter.Request{Subject: id.Subject, Account: id.Account, Tier: id.Claim, Address: id.Address}, nil)
	if err != nil {
		return nil, err
	}
	st.Tier, st.Reason, st.TierSetBy = live.Tier, live.Reason, live.TierSetBy
	st.Degraded = s.engine.Stats().Fallback
	byLimit := sumByLimit(refusals)
	for _, l := range live.Limits {
		policy, _ := l.Limit.SplitName()
		// An account has such a counter of its own only for jobs that name no subject.
		eachCallers := l.Limit.By == limiter.ByCaller && l.Owner.Kind == count.Account && l.Status.Used == 0
		st.Limits = append(st.Limits, &limitStanding{
			Limit: withoutDefaults(l.Limit.Limit), Policy: policy, Override: l.Limit.Override, Owner: l.Owner,
			Known: !l.Unknown && !eachCallers, Status: l.Status, Refusals: byLimit[l.Limit.Name],
		})
	}
	return st, nil
}

// Guessed reports whether a token that nobody here has seen could change the limits.
func (st *standing) Guessed() bool {
	return st.Seen.IsZero() && !st.Assumed && (st.Caller.Subject != "" || st.Caller.Account != "" && st.TierSetBy == nil)
}

// recall fills in what the query left open.
func (st *standing) recall(r *request, last visitor) {
	st.Seen = last.Last
	if !r.query.Has("tier") {
		st.Caller.Claim = last.Caller.Claim
	}
	if !r.query.Has("account") {
		st.Caller.Account = last.Caller.Account
	}
	if st.Caller.Subject != "" {
		st.Caller.Address = cmp.Or(st.Caller.Address, last.Caller.Address)
	}
}

// sumByLimit takes the latest first.
func sumByLimit(refusals []refusal) map[string]refusal {
	sums := map[string]refusal{}
	for _, f := range refusals {
		if sum, ok := sums[f.Limit]; ok {
			sum.Count += f.Count
			f = sum
		}
		sums[f.Limit] = f
	}
	return sums
}

func withoutDefaults(l limiter.Limit) limiter.Limit {
	if l.By == limiter.ByCaller {
		l.By = ""
	}
	if l.Queue.Size == 0 {
		l.Queue = limiter.Queue{}
	}
	return l
}

// need is what a request must find left: 1, or the cost last refused.
func (l *limitStanding) need() int64 {
	if l.Limit.Unit == limiter.UnitRequests || l.Limit.Algorithm == limiter.Concurrency {
		return 1
	}
	return max(l.Refusals.Cost, 1)
}

// Refusing reports whether the caller's next request would not fit.
func (l *limitStanding) Refusing() bool {
	return !l.Limit.Shadow && (l.Limit.Amount == 0 || l.Known && l.Status.Remaining < l.need())
}

// customer returns whose counter it is, or the zero one if it is nobody's alone.
func (l *limitStanding) customer() tiers.Customer {
	switch l.Owner.Kind {
	case count.Subject:
		return tiers.Customer{Subject: l.Owner.Name}
	case count.Account:
		return tiers.Customer{Account: l.Owner.Name}
	}
	return tiers.Customer{}
}

// customers returns the caller's subject and account, where there are any.
func (id identity) customers() []tiers.Customer {
	return slices.DeleteFunc([]tiers.Customer{{Subject: id.Subject}, {Account: id.Account}},
		func(c tiers.Customer) bool { return c == tiers.Customer{} })
}
