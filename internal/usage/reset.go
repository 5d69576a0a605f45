package usage

import (
	"context"
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
)

// maxUnsentResets bounds the resets that wait for a counter that is down. The oldest
// are forgotten first: their windows end by themselves, and their quotas are repaired.
const maxUnsentResets = 100_000

// Apply takes in the resets of usage and the balances that a poll has found. It clears
// the counters in memory, and leaves a remote one to the background.
func (r *Recorder) Apply(update *feed.Update) {
	resets := make([]count.Reset, len(update.Resets))
	for i, reset := range update.Resets {
		resets[i] = count.Reset{Owner: feed.OwnerOf(reset.Customer), Generation: reset.Generation}
		r.balances.Reset(resets[i].Owner)
	}
	r.balances.Apply(update.Balances)

	c := &r.reconciler
	c.mu.Lock()
	// A database that was restored has an older generation, until its next reset.
	r.generation.Store(max(r.generation.Load(), update.Generation))
	r.counter.ResetLocal(slices.Clone(resets))
	r.counter.ReconcileLocal(r.keptBy(resets))
	c.newResets = append(c.newResets, resets...)
	c.mu.Unlock()
	if len(resets) > 0 {
		signal(c.wake)
	}
}

// keptBy returns statements of the use that the resets leave in the record.
func (r *Recorder) keptBy(resets []count.Reset) (statements []count.Statement) {
	for _, reset := range resets {
		statements = append(statements, r.balances.Kept(reset.Owner, r.generation.Load())...)
	}
	return statements
}

// usedSince returns statements of what was recorded after the resets that are older than this
// instance. A counter that was wiped or restored has forgotten those, so they clear it once more.
func (r *Recorder) usedSince(resets []count.Reset) (statements []count.Statement) {
	c := &r.reconciler
	for _, reset := range resets {
		for _, st := range c.preloaded[reset.Owner] {
			st.Reading.Age = r.steadyNow() - c.preloadedAt // so that a later reset outranks it
			statements = append(statements, st)
		}
		delete(c.preloaded, reset.Owner)
	}
	return statements
}

// FinishResets returns once the resets found so far have been sent to the counter.
func (r *Recorder) FinishResets(ctx context.Context) error { return r.pass(ctx, 0) }

// voidTallies takes the first n new resets, and puts their customers' earlier charges
// out of force. They are still sent to the database, which knows which to leave out.
func (r *Recorder) voidTallies(n int) {
	c := &r.reconciler
	c.mu.Lock()
	resets := c.newResets[:n:n]
	c.newResets = slices.Clone(c.newResets[n:])
	c.mu.Unlock()

	r.quotas.eachOf(resets, func(q *quota, generation int64) {
		if q.resetIn = max(q.resetIn, generation); q.reading != nil && q.reading.generation < generation {
			q.reading = nil
		}
	})
	c.unsentResets = append(c.unsentResets, resets...)
	c.unsentResets = c.unsentResets[max(len(c.unsentResets)-maxUnsentResets, 0):]
}

// sendResets sends the counter the resets that it has yet to get. A reset also wipes
// what was charged since it was made, so the quotas concerned are then stated again.
func (r *Recorder) sendResets(ctx context.Context) {
	c := &r.reconciler
	for resets := range slices.Chunk(c.unsentResets, statementsPerRound) {
		if ctx.Err() == nil {
			r.counter.Reset(resets)
		}
	}
	var done, left []count.Reset
	for _, reset := range c.unsentResets {
		if reset.Done {
			done = append(done, reset)
		} else {
			left = append(left, reset)
		}
	}
	c.unsentResets = left
	// If these fail, the customer's next request brings the usual repair.
	for statements := range slices.Chunk(append(r.keptBy(done), r.usedSince(done)...), statementsPerRound) {
		r.counter.Reconcile(statements)
	}

	var due []*quota
	r.quotas.eachOf(done, func(q *quota, _ int64) {
		if q.readAt = atOnce; q.markQueued() {
			due = append(due, q)
		}
	})
	c.enqueue(due)
}

// eachOf visits, with its shard locked, each quota of an owner that the resets name.
func (table *quotaTable) eachOf(resets []count.Reset, visit func(q *quota, generation int64)) {
	generations, shards := map[count.Owner]int64{}, map[*shard]bool{}
	for _, reset := range resets {
		generations[reset.Owner], shards[table.shardOf(reset.Owner)] = max(generations[reset.Owner], reset.Generation), true
	}
	for sh := range shards {
		sh.each(func(q *quota) {
			if generation, named := generations[q.key.owner]; named {
				visit(q, generation)
			}
		})
	}
}
