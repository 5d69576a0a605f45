package usage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// statementsPerRound is as many as a remote counter takes in one round trip.
	statementsPerRound = 384
	// roundsPerPass bounds a pass, so that a backlog keeps no reset waiting.
	roundsPerPass = 8
	// maxIdleQuotas is the size of the table past which quotas without units are dropped.
	maxIdleQuotas = maxUnsaved / 2
	// renewalsPerSecond is the rate to which leases are stretched while the database is away.
	renewalsPerSecond = 2500
	// lapseCheck is the time between readings while another limiter's share may be about to lapse.
	lapseCheck = count.ShareLease / 4
	// outageGrace is the time that other instances get to renew their shares after
	// an outage of the counter, before this one gives any back.
	outageGrace = int64(3 * time.Second / time.Microsecond)
)

// A reconciler is the state of the loop that writes to the counter.
type reconciler struct {
	wake chan struct{}

	mu sync.Mutex
	// due are the quotas that wait for a statement, and newResets those that no pass has seen.
	due []*quota
	// renewals go first, so that no backlog lets a running estimate lapse. They may have
	// left an entry in due, which is then skipped.
	renewals  []*quota
	newResets []count.Reset

	// busy guards the rest.
	busy lock
	// unsentResets have not reached the counter yet.
	unsentResets []count.Reset
	// preloaded has the record, as of the steady time preloadedAt, of the owners whose
	// resets are older than this instance and have not been sent yet.
	preloaded   map[count.Owner][]count.Statement
	preloadedAt int64
	// wasDown is set if the last round found the counter down, in whole or in part.
	wasDown bool
	// graceEnd is the steady time until which no counter is lowered.
	graceEnd int64
}

// markQueued reports whether the caller must enqueue the quota. Its shard is locked.
func (q *quota) markQueued() bool {
	if q.stage != idle {
		return false
	}
	q.stage = queued
	return true
}

func (c *reconciler) enqueue(quotas []*quota) {
	if len(quotas) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = append(c.due, quotas...)
	signal(c.wake)
}

// dequeue takes up to n quotas.
func (c *reconciler) dequeue(n int) []*quota {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := &c.due
	if len(c.renewals) > 0 {
		queue = &c.renewals
	}
	n = min(n, len(*queue))
	taken := (*queue)[:n:n]
	if *queue = (*queue)[n:]; len(*queue) == 0 {
		*queue = nil
	}
	return taken
}

func (c *reconciler) backlog() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.due) + len(c.renewals)
}

// KeepReconciling sends statements as they fall due, until the context ends.
func (r *Recorder) KeepReconciling(ctx context.Context) {
	nextScan := r.steadyNow() + tick.Microseconds()
	for clock.SleepOrWake(ctx, r.host.Clock, count.Duration(nextScan-r.steadyNow()), r.reconciler.wake) {
		if now := r.steadyNow(); now >= nextScan {
			nextScan = now + tick.Microseconds()
			r.scan(false)
		}
		if r.pass(ctx, roundsPerPass) == nil && r.reconciler.backlog() > 0 {
			signal(r.reconciler.wake)
		}
	}
}

// Reconcile sends the resets and statements that are due, and returns once the
// counter has answered or failed.
func (r *Recorder) Reconcile(ctx context.Context) error {
	return r.pass(ctx, r.reconciler.backlog()/statementsPerRound+2)
}

// Release gives back the estimates of the requests that still run, as far as the
// context allows. The rest lapse. Nothing that is charged afterwards is recorded.
func (r *Recorder) Release(ctx context.Context) {
	r.released.Store(true)
	r.scan(true)
	_ = r.Reconcile(ctx) // it fails only when the context ends
}

// scan queues the quotas whose statement is due, or all that need one, and drops
// those that are no longer needed.
func (r *Recorder) scan(all bool) {
	table := &r.quotas
	if table.size.Load() == 0 {
		return
	}
	now, epoch, failing := r.host.Clock.Now(), r.epochs.current.Load(), r.saver.failing.Load()
	var due, renewals []*quota
	soon := now.Steady + count.ShareLease/5
	for i := range table.shards {
		table.shards[i].each(func(q *quota) {
			q.dropEmptyTallies(epoch)
			// Dropping a quota without units only puts a repair off until its next request.
			spare := len(q.tallies) == 0 && (q.readAt != atOnce || failing) && table.size.Load() > maxIdleQuotas
			switch {
			case q.done() || spare:
				table.remove(q)
			case !q.needsStatement(now.Wall):
			case !all && (q.stateAt == 0 || q.stateAt > soon && q.changedIn != 0):
				q.stateAt = soon // a reading should come first
			case !all && q.stateAt <= now.Steady && q.hasRunning():
				if q.stage <= queued {
					q.stage, renewals = queuedForRenewal, append(renewals, q)
				}
			case (all || q.stateAt <= now.Steady) && q.markQueued():
				due = append(due, q)
			}
		})
	}
	c := &r.reconciler
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due, c.renewals = append(c.due, due...), append(c.renewals, renewals...)
}

// pass ends an epoch, applies new resets, and sends up to so many rounds of statements.
func (r *Recorder) pass(ctx context.Context, rounds int) error {
	c := &r.reconciler
	if err := c.busy.acquire(ctx); err != nil {
		return err
	}
	defer c.busy.release()

	c.mu.Lock()
	resets, generation, noneDue := len(c.newResets), r.generation.Load(), len(c.due)+len(c.renewals) == 0
	c.mu.Unlock()
	if noneDue && resets+len(c.unsentResets) == 0 {
		return nil
	}
	epoch, err := r.epochs.end(ctx)
	if err != nil {
		return err
	}
	r.voidTallies(resets)
	r.sendResets(ctx)
	for ; rounds > 0 && ctx.Err() == nil; rounds-- {
		quotas := c.dequeue(statementsPerRound)
		if len(quotas) == 0 {
			break
		}
		r.sendStatements(quotas, epoch, generation)
	}
	return ctx.Err()
}

// lease returns how long shares stay in force. While the database is away each
// unsaved tally needs renewing, so the lease grows to keep that work bounded.
func (r *Recorder) lease() int64 {
	if !r.saver.failing.Load() {
		return count.ShareLease
	}
	return max(count.ShareLease, 3*r.quotas.unsaved.Load()*time.Second.Microseconds()/renewalsPerSecond)
}

// sendStatements makes one round trip, with what the quotas came to when an epoch ended.
func (r *Recorder) sendStatements(quotas []*quota, epoch, generation int64) {
	c, now := &r.reconciler, r.steadyNow()
	if c.wasDown { // this round may be the first after the outage
		c.graceEnd = now + outageGrace
	}
	blank := count.Statement{Generation: generation, Epoch: epoch, Lease: r.lease()}
	statements, readings := make([]count.Statement, 0, len(quotas)), make([]*reading, 0, len(quotas))
	quotas = slices.DeleteFunc(quotas, func(q *quota) bool {
		q.shard.mu.Lock()
		defer q.shard.mu.Unlock()
		if q.removed || q.stage == idle || q.stage == sending {
			return true
		}
		st, sent := q.state(blank, now, !r.released.Load())
		st.Reading.MayLower = st.Reading.MayLower && now >= c.graceEnd
		q.stage, statements, readings = sending, append(statements, st), append(readings, sent)
		return false
	})
	c.wasDown = r.counter.Reconcile(statements)

	var again []*quota
	for i, q := range quotas {
		q.shard.mu.Lock()
		// A reading that came meanwhile found the quota in hand, and left it to this.
		hasNews := q.reading != nil
		q.takeAnswer(&statements[i], readings[i], now, c.graceEnd)
		if q.stage = idle; hasNews && q.markQueued() {
			again = append(again, q)
		}
		if q.dropEmptyTallies(epoch + 1); q.done() && !q.removed {
			r.quotas.remove(q)
		}
		q.shard.mu.Unlock()
	}
	c.enqueue(again)
}

// state completes a statement for the quota, and takes its reading, which may be nil.
func (q *quota) state(st count.Statement, now int64, withRunning bool) (count.Statement, *reading) {
	st.RuleID, st.Owner, st.End, st.Share = q.key.rule, q.key.owner, q.end, q.share(st.Epoch, withRunning)
	sent := q.reading
	q.reading = nil
	if sent == nil || sent.end <= q.at {
		return st, nil
	}
	p := sent.period
	st.End, st.Generation, st.HasReading = sent.end, min(st.Generation, sent.generation), true
	st.Reading = count.Reading{
		HasRow: p.End != 0, Start: p.Start, Used: min(max(p.Used, 0), count.MaxUsed), Age: now - sent.began,
		Saved: sent.saved, SavedFrom: sent.savedFrom, MayLower: sent.mayLower,
	}
	return st, sent
}

// takeAnswer plans the quota's next statement and reading, from the answer to the
// statement that was sent at the given time.
func (q *quota) takeAnswer(st *count.Statement, sent *reading, now, graceEnd int64) {
	if st.Answer&count.Applied == 0 {
		q.changedIn, q.stateAt = max(q.changedIn, st.Epoch), now
		switch {
		case st.Answer == count.Outdated:
			q.readBy(atOnce)
		case sent != nil && q.reading != nil:
			q.reading.absorb(sent)
		case sent != nil:
			q.reading, sent.repeated = sent, true
		}
		return
	}
	if q.stateAt = now + st.Lease/4; q.changedIn <= st.Epoch {
		q.changedIn = 0
	}
	if sent == nil {
		return
	}
	if st.Answer&count.Shared == 0 {
		q.lapseAt = 0
	} else if q.watchOthers {
		q.lapseAt, q.watchOthers = now+count.ShareLease+tick.Microseconds()/2, false
	}
	switch {
	case st.Answer&count.Auditing != 0:
		q.readBy(atOnce)
	case sent.repeated || now < graceEnd:
		// The reading was old, or was not allowed to lower.
		q.readBy(max(graceEnd, atOnce))
	case q.lapseAt > now:
		// A share that was there before the last request lapses sooner.
		q.readBy(min(q.lapseAt, now+lapseCheck))
	}
}

// readBy has the record read no later than the given time.
func (q *quota) readBy(at int64) {
	if q.readAt == 0 || at < q.readAt {
		q.readAt = at
	}
}
