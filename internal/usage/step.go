package usage

import (
	"slices"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/rules"
)

// A Basis is what a quota's charge was admitted under.
type Basis struct {
	Limit *rules.Limit
	Terms *balance.Terms
	// AnchoredBy is as in [feed.Entry].
	AnchoredBy string
}

func (b *Basis) restartedAt() int64 {
	if b.Terms == nil {
		return 0
	}
	return b.Terms.RestartedAt
}

// A Step is one call that a request makes to the counter. The request tags the
// call's quota charges, makes it, tells the step what came of each, and ends the
// step. Statements wait for the steps under way, so none may last longer than its call.
type Step struct {
	r                 *Recorder
	epoch, generation int64
}

// Begin starts a step. End must follow.
func (r *Recorder) Begin() Step {
	epoch := r.epochs.enter()
	// Read within the epoch, so that a reset can wait for the steps that missed it.
	return Step{r, epoch, r.generation.Load()}
}

// End ends the step. It does nothing to the zero Step.
func (s Step) End() {
	if s.r != nil {
		s.r.epochs.leave(s.epoch)
	}
}

// recordable reports whether the database can hold an owner's use.
func recordable(owner count.Owner) bool {
	return owner.Kind.Identified() && len(owner.Name) <= maxRecordedName
}

// Tag sets the epoch of a quota's charge, before it is sent.
func (s Step) Tag(c *count.Charge) {
	switch table := &s.r.quotas; {
	case !recordable(c.Owner):
		c.Epoch = 0
	case table.unsaved.Load() < maxUnsaved || table.waitsAlready(c):
		c.Epoch = s.epoch
	default:
		c.Epoch = count.Unrecorded
	}
}

// waitsAlready reports whether a charge's quota has units to save, so that more take no room.
func (table *quotaTable) waitsAlready(c *count.Charge) bool {
	sh := table.shardOf(c.Owner)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	q := sh.quotas[quotaKey{c.Owner, c.Rule.ID}]
	return q != nil && slices.ContainsFunc(q.tallies, (*Tally).hasUnitsToSave)
}

// Spent notes that a tagged charge was admitted at the given time, wherever it was
// counted. It returns the charge's tally, which is nil if its use cannot be recorded.
func (s Step) Spent(b Basis, c *count.Charge, at int64) *Tally {
	if c.Epoch <= 0 || s.r.released.Load() {
		return nil
	}
	table, key := &s.r.quotas, quotaKey{c.Owner, c.Rule.ID}
	sh := table.shardOf(c.Owner)
	sh.mu.Lock()
	defer sh.mu.Unlock()

	q := sh.quotas[key]
	if q == nil {
		q = table.add(sh, key)
	}
	q.meet(&b, c, at)
	q.changedIn = max(q.changedIn, s.epoch)
	i := slices.IndexFunc(q.tallies, func(t *Tally) bool {
		return t.end == c.Mark && t.generation == s.generation && t.limit.Amount == b.Limit.Amount && t.terms.SplitAlike(b.Terms)
	})
	if i < 0 {
		i, q.tallies = len(q.tallies), append(q.tallies, &Tally{
			quota: q, end: c.Mark, generation: s.generation, anchor: c.Anchor, limit: b.Limit, terms: b.Terms,
		})
	}
	q.tallies[i].at = max(q.tallies[i].at, min(at, c.Mark-1))
	q.tallies[i].change(s.epoch, c.Cost)
	return q.tallies[i]
}

// NotSpent notes that a tagged charge was not admitted. A call that failed may have
// charged the counter all the same.
func (s Step) NotSpent(b Basis, c *count.Charge, at int64) { s.r.ask(b, c, at, s.epoch) }

// Looked notes a look at a quota's counter. That asks for a repair, and changes no record.
func (r *Recorder) Looked(b Basis, c *count.Charge, at int64) { r.ask(b, c, at, 0) }

func (r *Recorder) ask(b Basis, c *count.Charge, at, changedIn int64) {
	if !recordable(c.Owner) || r.released.Load() {
		return
	}
	key, sh := quotaKey{c.Owner, c.Rule.ID}, r.quotas.shardOf(c.Owner)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	q := sh.quotas[key]
	if q == nil {
		if r.quotas.size.Load() >= maxUnsaved {
			return
		}
		q = r.quotas.add(sh, key)
	}
	q.meet(&b, c, at)
	q.changedIn = max(q.changedIn, changedIn)
}

// GiveBack notes a charge of negative cost against a tally, and tags it. It reports
// false if the counter no longer holds those units, so that the charge must not be sent.
func (s Step) GiveBack(t *Tally, c *count.Charge) bool {
	q := t.quota
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	c.Epoch = s.epoch
	t.change(s.epoch, c.Cost)
	q.changedIn, q.readAt = max(q.changedIn, s.epoch), atOnce
	return t.inForce() && !s.r.released.Load()
}

// Finish notes that what is left of a spent charge is final, and has it saved. t is
// what [Step.Spent] returned, and at is when the charge was made.
func (r *Recorder) Finish(t *Tally, l *rules.Limit, c *count.Charge, at int64, within feed.Within) {
	if t == nil || r.released.Load() {
		r.drop(c)
		return
	}
	t.quota.shard.mu.Lock()
	defer t.quota.shard.mu.Unlock()
	if !t.hasUnitsToSave() {
		r.quotas.unsaved.Add(1)
	}
	t.limit, t.running = l, t.running-c.Cost
	t.addUnsaved(c.Cost, at, within)
}

// drop counts and logs a customer's use that will never be recorded.
func (r *Recorder) drop(c *count.Charge) {
	const message = "ratelimit: some quota usage is counted but not recorded: "
	switch {
	case c.Epoch > 0:
		r.dropped.Add(c.Cost)
		r.logLate.Do(func() {
			r.host.Log.Error(message + "work ended after the limiter was closed; close it after the server and your jobs have stopped")
		})
	case c.Epoch == count.Unrecorded:
		r.dropped.Add(c.Cost)
		if !r.backlogLogged.Swap(true) {
			r.host.Log.Error(message+"too much is waiting for the database", "max_waiting", maxUnsaved)
		}
	case c.Owner.Kind.Identified() && !recordable(c.Owner):
		r.dropped.Add(c.Cost)
		r.logLongName.Do(func() {
			r.host.Log.Error(message+"a subject or account is too long", "name_bytes", len(c.Owner.Name), "max_name_bytes", maxRecordedName)
		})
	}
}
