package usage

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/rules"
)

var hashSeed = maphash.MakeSeed()

// A quotaTable holds the quotas for which this instance has work left to do.
type quotaTable struct {
	shards [256]shard
	// size counts the quotas, and unsaved the tallies that have units to save.
	size, unsaved atomic.Int64
}

// A shard's lock guards its quotas and their tallies.
type shard struct {
	mu     sync.Mutex
	quotas map[quotaKey]*quota
}

type quotaKey struct {
	owner count.Owner
	rule  uint64
}

// A quota is what this instance knows of one customer's counter under one limit.
// Its times are steady ones, unless they belong to the period.
type quota struct {
	key   quotaKey
	shard *shard
	// These are of the latest request or look-up: its basis and anchor, its time by
	// the counter's clock, and the end of the period that it met.
	Basis
	anchor, at, end int64
	tallies         []*Tally
	// resetIn is the generation of the customer's last reset, if one came since
	// the quota was made.
	resetIn int64

	// readAt is when the record should next be read, or zero if it need not be.
	readAt int64
	// reading is one that no statement has delivered yet.
	reading *reading
	// changedIn is the last epoch with a charge that no statement has covered, or zero.
	changedIn int64
	// stateAt is when a statement is due without a new reading, or zero if that is not set yet.
	stateAt int64

	// lapseAt is when the shares that other limiters had at the last request will have
	// lapsed, if those limiters are gone. watchOthers says that it has yet to be set.
	lapseAt     int64
	watchOthers bool
	// inBatch says that the saver has the quota in hand, and stage how far the reconciler is with it.
	inBatch bool
	stage   stage
	// removed is set once the table no longer has the quota.
	removed bool
}

// A stage is how far a quota's next statement has come. A quota has one statement under
// way at most: two might overtake each other.
type stage uint8

const (
	idle stage = iota
	queued
	queuedForRenewal
	sending
)

// atOnce is a steady time that has always passed.
const atOnce = 1

// A reading is what the database said of a quota's period.
type reading struct {
	// period is zero if nothing is recorded, and end is the period's end either way. If a
	// restart has closed the period while its counter is in use, end is the counter's.
	period feed.Period
	end    int64
	// began is when the call began, and generation the newest reset known then.
	began, generation int64
	// saved and savedFrom are as in [count.Reading].
	saved, savedFrom int64
	mayLower         bool
	// repeated is set if a statement with the reading has failed.
	repeated bool
}

// absorb adds what an earlier reading, which may be nil, says was saved.
func (r *reading) absorb(earlier *reading) {
	if earlier != nil && earlier.saved > 0 && earlier.end == r.end {
		r.saved, r.savedFrom = r.saved+earlier.saved, earlier.savedFrom
	}
}

// A Tally is this instance's charges to one quota, in one period and generation and
// under the same terms, that are not in the record yet.
type Tally struct {
	quota           *quota
	end, generation int64
	// at is the time of the latest charge, and limit that of the latest to finish. anchor
	// and terms are the first one's.
	at, anchor int64
	limit      *rules.Limit
	terms      *balance.Terms

	// Units move from running to unsaved when their request finishes, on to saving
	// while a batch has them, and out of the tally once that is committed.
	running, unsaved, saving int64
	// firstAt is when the earliest of the unsaved ones was charged.
	firstAt int64
	// within is how many of the unsaved ones had room when they were admitted.
	within feed.Within
	// recent is the net change that the charges of recentEpoch made.
	recentEpoch, recent int64
}

func (t *Tally) hasUnitsToSave() bool { return t.unsaved+t.saving > 0 }

// addUnsaved adds finished units, of which the earliest was charged at the given time.
func (t *Tally) addUnsaved(units, firstAt int64, within feed.Within) {
	if t.unsaved == 0 {
		t.firstAt = t.at
	}
	t.unsaved, t.firstAt, t.within = min(t.unsaved+units, count.MaxUsed), min(t.firstAt, firstAt), t.within.Plus(within)
}

// inForce reports whether the tally belongs in its counter: its period has not
// ended, and the customer has not been reset since.
func (t *Tally) inForce() bool { return t.end > t.quota.at && t.generation >= t.quota.resetIn }

// change notes a charge or, if negative, a give-back that was made in an epoch.
func (t *Tally) change(epoch, units int64) {
	if epoch > t.recentEpoch {
		t.recentEpoch, t.recent = epoch, 0
	}
	if epoch == t.recentEpoch {
		t.recent += units
	}
	t.running += units
}

func (table *quotaTable) shardOf(owner count.Owner) *shard {
	return &table.shards[maphash.String(hashSeed, owner.Name)%uint64(len(table.shards))]
}

// add makes a quota in a shard, which is locked.
func (table *quotaTable) add(sh *shard, key quotaKey) *quota {
	// The name may be part of a much longer string, such as a header.
	key.owner.Name = strings.Clone(key.owner.Name)
	q := &quota{key: key, shard: sh}
	if sh.quotas == nil {
		sh.quotas = map[quotaKey]*quota{}
	}
	sh.quotas[key] = q
	table.size.Add(1)
	return q
}

// remove takes out a quota, whose shard is locked.
func (table *quotaTable) remove(q *quota) {
	q.removed = true
	table.size.Add(-1)
	if delete(q.shard.quotas, q.key); len(q.shard.quotas) == 0 {
		q.shard.quotas = nil // a map never gives its memory back
	}
}

// each visits the shard's quotas with its lock held.
func (sh *shard) each(visit func(*quota)) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, q := range sh.quotas {
		visit(q)
	}
}

// meet notes a request or a look-up, whose charge has its answer. The record is then
// read again, which is what repairs a counter that has gone wrong.
func (q *quota) meet(b *Basis, c *count.Charge, at int64) {
	if at = min(at, c.Mark-1); at >= q.at {
		q.Limit, q.Terms, q.anchor, q.at, q.end = b.Limit, b.Terms, c.Anchor, at, c.Mark
		if q.AnchoredBy != b.AnchoredBy && len(b.AnchoredBy) <= maxRecordedName {
			q.AnchoredBy = strings.Clone(b.AnchoredBy)
		}
	}
	q.readAt, q.watchOthers = atOnce, true
}

// share returns what the charges up to and including an epoch add up to now.
func (q *quota) share(epoch int64, withRunning bool) (units int64) {
	for _, t := range q.tallies {
		if !t.inForce() {
			continue
		}
		if units += t.unsaved + t.saving; withRunning {
			units += t.running
		}
		if t.recentEpoch > epoch {
			units -= t.recent
		}
	}
	return min(units, count.MaxUsed)
}

// dropEmptyTallies keeps those that the next statement needs, given the running epoch.
func (q *quota) dropEmptyTallies(epoch int64) {
	q.tallies = slices.DeleteFunc(q.tallies, func(t *Tally) bool {
		return t.running == 0 && !t.hasUnitsToSave() && (t.recent == 0 || t.recentEpoch < epoch)
	})
}

// needsStatement reports whether the counter has something to be told, if only
// that the share is still in use.
func (q *quota) needsStatement(wall int64) bool {
	return q.reading != nil || q.changedIn != 0 ||
		slices.ContainsFunc(q.tallies, func(t *Tally) bool { return t.inForce() && t.end > wall })
}

// hasRunning reports whether any request that was charged to the quota still runs.
func (q *quota) hasRunning() bool {
	return slices.ContainsFunc(q.tallies, func(t *Tally) bool { return t.running > 0 })
}

// followPeriod gives the tallies that were made for one end the end of the recorded period
// that holds them. The two differ if the anchor changed, and the counter was away.
func (q *quota) followPeriod(end int64, p feed.Period) {
	for _, t := range q.tallies {
		if t.end == end && p.Start <= t.at && t.at < p.End {
			t.end = p.End
		}
	}
}

// done reports whether nothing is left to do for the quota.
func (q *quota) done() bool {
	return len(q.tallies) == 0 && q.readAt == 0 && q.reading == nil && q.changedIn == 0 && !q.inBatch && q.stage == idle
}
