package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
)

const (
	callersKept          = 16384
	customerRefusalsKept = 4096
	addressRefusalsKept  = 512
	shadowLimitsKept     = 1024
	// maxRemembered bounds the text that one entry can keep alive.
	maxRemembered = 4096

	callerMemory  = 7 * 24 * time.Hour
	refusalMemory = time.Hour
	shadowMemory  = 24 * time.Hour
)

// An identity is a caller as the limiter met them.
type identity struct {
	Subject, Account string
	// Claim is what the token said the tier was.
	Claim   string
	Address string
}

// An owner tells callers apart. Only anonymous ones have an address.
type owner struct{ subject, account, address string }

func (id identity) anonymous() bool { return id.Subject == "" && id.Account == "" }

func (id identity) owner() owner {
	if id.anonymous() {
		return owner{address: id.Address}
	}
	return owner{subject: id.Subject, account: id.Account}
}

// covers reports whether other is this subject or, failing one, belongs to this
// account or address.
func (id identity) covers(other identity) bool {
	switch {
	case id.Subject != "":
		return other.Subject == id.Subject
	case id.Account != "":
		return other.Account == id.Account
	}
	return other.anonymous() && other.Address == id.Address
}

type sighting struct{ claim, address string }

// A streak is refusals with no pause as long as their table's memory.
type streak struct {
	sighting
	tier string
	// cost is that of the last request.
	count, cost int64
	since       int64
}

type refusalKey struct {
	owner
	limit string
}

// refusalTables keep addresses apart, so that a flood of them pushes out no customer.
type refusalTables struct{ customers, addresses *table[refusalKey, streak] }

func newRefusalTables(memory time.Duration) refusalTables {
	return refusalTables{
		customers: newTable[refusalKey, streak](customerRefusalsKept, memory),
		addresses: newTable[refusalKey, streak](addressRefusalsKept, memory),
	}
}

func (t refusalTables) of(anonymous bool) *table[refusalKey, streak] {
	if anonymous {
		return t.addresses
	}
	return t.customers
}

// A tally is what this instance saw lately. Tokens are stored nowhere, so it is
// the only record of a caller's claimed tier and account.
type tally struct {
	callers          *table[owner, sighting]
	enforced, shadow refusalTables
	// shadowTotals has keys with no owner.
	shadowTotals *table[refusalKey, streak]
}

func newTally() *tally {
	return &tally{
		callers:  newTable[owner, sighting](callersKept, callerMemory),
		enforced: newRefusalTables(refusalMemory), shadow: newRefusalTables(shadowMemory),
		shadowTotals: newTable[refusalKey, streak](shadowLimitsKept, shadowMemory),
	}
}

// observe runs on every request.
func (t *tally) observe(e limiter.Event) {
	if len(e.Subject)+len(e.Account)+len(e.ClaimedTier)+len(e.Address) > maxRemembered {
		return
	}
	id := identity{Subject: e.Subject, Account: e.Account, Address: e.Address}
	if !id.anonymous() {
		t.callers.touch(id.owner(), time.Now(), func(s *sighting) {
			s.claim, s.address = e.ClaimedTier, cmp.Or(e.Address, s.address)
		})
	}
	for i := range e.Limits {
		switch v := &e.Limits[i]; {
		case !v.Refused:
		case !v.Shadow && e.Outcome == limiter.Refused:
			extend(t.enforced.of(id.anonymous()), refusalKey{id.owner(), v.Name}, &e)
		case v.Shadow && e.Outcome == limiter.Allowed: // enforcing it would change nothing for the others
			extend(t.shadow.of(id.anonymous()), refusalKey{id.owner(), v.Name}, &e)
			extend(t.shadowTotals, refusalKey{limit: v.Name}, &e)
		}
	}
}

func extend(in *table[refusalKey, streak], key refusalKey, e *limiter.Event) {
	now := time.Now()
	in.touch(key, now, func(s *streak) {
		*s = streak{sighting{e.ClaimedTier, e.Address}, e.Tier, s.count + 1, e.Cost, cmp.Or(s.since, now.UnixNano())}
	})
}

// A refusal is one limit's streak against one caller.
type refusal struct {
	Caller      identity
	Tier, Limit string
	Count, Cost int64
	Since, Last time.Time
}

// refusalsIn returns the latest first.
func refusalsIn(in *table[refusalKey, streak], now time.Time) []refusal {
	var list []refusal
	in.each(now, func(k refusalKey, s streak, last time.Time) {
		id := identity{k.subject, k.account, s.claim, s.address}
		list = append(list, refusal{id, s.tier, k.limit, s.count, s.cost, time.Unix(0, s.since).UTC(), last})
	})
	slices.SortFunc(list, func(a, b refusal) int { return b.Last.Compare(a.Last) })
	return list
}

// A visitor is a caller and when they were last seen.
type visitor struct {
	Caller identity
	Last   time.Time
}

// visitors returns the latest first.
func (t *tally) visitors(now time.Time, match func(identity) bool) []visitor {
	var list []visitor
	t.callers.each(now, func(o owner, s sighting, last time.Time) {
		if id := (identity{o.subject, o.account, s.claim, s.address}); match(id) {
			list = append(list, visitor{id, last})
		}
	})
	slices.SortFunc(list, func(a, b visitor) int { return b.Last.Compare(a.Last) })
	return list
}
