package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

const (
	// retryPause is the wait between tries of a caller who wants everything saved now.
	retryPause = 100 * time.Millisecond
	// deferralsToWarn is how many flushes in a row must leave something out before that is logged.
	deferralsToWarn = 10
)

var errRowHeld = errors.New("another transaction holds a row of ratelimit_usage; commit it or roll it back")

// A saver is the state of the loop that writes to the database.
type saver struct {
	// failing is set from a flush that failed until one succeeds.
	failing atomic.Bool

	// busy guards the rest.
	busy     lock
	writer   string
	sequence int64
	// entries have been taken from their tallies, and sources says from where. Those
	// of one quota are next to each other.
	entries []feed.Entry
	sources []source
	// inDoubt is how many of them make up a batch that may or may not have been
	// applied. It is repeated, under the same number, until it succeeds.
	inDoubt int
	// deferred is set if the running flush has had to leave an entry out.
	deferred bool
}

// A source is where an entry came from. Its tally is nil if the entry only reads.
type source struct {
	quota *quota
	tally *Tally
	// missed is set once the database has answered.
	missed feed.Missed
}

// KeepSaving saves usage each second, until the context ends.
func (r *Recorder) KeepSaving(ctx context.Context) {
	deferrals := 0
	for pause := tick; clock.Sleep(ctx, r.host.Clock, pause); {
		start := r.steadyNow()
		err := r.flush(ctx, true)
		pause = tick - count.Duration(r.steadyNow()-start)
		if ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errRowHeld) {
			deferrals = 0
		} else if deferrals, err = deferrals+1, nil; deferrals == deferralsToWarn {
			r.host.Log.Warn("ratelimit: some quota usage waits in memory", "error", errRowHeld)
		}
		switch wasFailing := r.saver.failing.Swap(err != nil); {
		case err != nil && !wasFailing:
			r.host.Log.Error("ratelimit: cannot save quota usage; it is kept in memory and will be sent again", "error", err)
		case err == nil && wasFailing:
			r.host.Log.Info("ratelimit: quota usage is being saved again")
		}
		if r.quotas.unsaved.Load() < maxUnsaved/2 {
			r.backlogLogged.Store(false)
		}
	}
}

// Save saves all the use that has finished, trying until the context ends. With
// alsoRead, it also reads the record of each quota that was refused or looked at.
func (r *Recorder) Save(ctx context.Context, alsoRead bool) error {
	var cause error
	for {
		err := r.flush(ctx, alsoRead)
		if err == nil {
			return nil
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if !clock.Sleep(ctx, r.host.Clock, retryPause) {
			return fmt.Errorf("ratelimit: quota usage of %d counters was not saved: %w", r.quotas.unsaved.Load(), cause)
		}
	}
}

// flush sends every tally's unsaved units. It takes no more from the tallies while
// a batch fails, so that during an outage requests add to those.
func (r *Recorder) flush(ctx context.Context, alsoRead bool) error {
	s := &r.saver
	if err := s.busy.acquire(ctx); err != nil {
		return err
	}
	defer s.busy.release()
	s.deferred = false
	if err := r.send(ctx, 1, alsoRead); err != nil || r.quotas.size.Load() == 0 {
		return err
	}
	now := r.steadyNow()
	for i := range r.quotas.shards {
		r.quotas.shards[i].each(func(q *quota) { r.collect(q, alsoRead && q.readAt != 0 && q.readAt <= now) })
		if err := r.send(ctx, feed.MaxBatch, alsoRead); err != nil {
			return err
		}
	}
	if err := r.send(ctx, 1, alsoRead); err != nil || !s.deferred {
		return err
	}
	return errRowHeld
}

// collect makes the entries of a quota, whose shard is locked.
func (r *Recorder) collect(q *quota, read bool) {
	s := &r.saver
	add := func(t *Tally, e feed.Entry) {
		s.entries, s.sources = append(s.entries, e), append(s.sources, source{quota: q, tally: t})
		if q.inBatch = true; e.End == q.end {
			read, q.readAt = false, 0 // each entry's period is read back
		}
	}
	for _, t := range q.tallies {
		if t.unsaved > 0 {
			t.saving, t.unsaved = t.unsaved, 0
			add(t, t.entry(r.balances))
			t.within = feed.Within{}
		}
	}
	if read {
		add(nil, q.entry(q.Limit, q.anchor, q.at, q.end))
	}
}

// entry returns one that only reads a period of the quota.
func (q *quota) entry(l *rules.Limit, anchor, at, end int64) feed.Entry {
	policy, name := l.SplitName()
	return feed.Entry{
		Quota: feed.Quota{Customer: feed.CustomerOf(q.key.owner), Policy: policy, Name: name, Period: string(l.Period), By: string(l.By)},
		Start: l.Rule.Calendar.Span(at, anchor).Start, End: end, At: at, RestartedAt: q.restartedAt(), AnchoredBy: q.AnchoredBy,
	}
}

// entry returns the one that saves the tally's units.
func (t *Tally) entry(balances *balance.Table) feed.Entry {
	l := t.limit
	e := t.quota.entry(l, t.anchor, t.at, t.end)
	e.Units, e.Amount, e.Shadow, e.Tier, e.Generation, e.MaxOverage = t.saving, l.Amount, l.Shadow, l.Tier, t.generation, t.terms.MaxOverage()
	e.Within, e.FirstAt = t.within, t.firstAt
	// Use beyond some plan's allowance decides what is left on that plan, if credits or overage come after it.
	smallest := l.Smallest.WithOverage
	if t.terms != nil && t.terms.Edition != 0 {
		e.Edition, e.AdmittedAt = t.terms.Edition, t.terms.At
	}
	if e.Edition != 0 || balances.Has(t.quota.key.owner, l.Name) {
		smallest = l.Smallest.OfAll
	}
	if smallest <= limiter.MaxAmount && !l.Shadow {
		e.PublishFrom = smallest + 1
	}
	return e
}

// send sends batches for as long as at least so many entries wait.
func (r *Recorder) send(ctx context.Context, atLeast int, alsoRead bool) error {
	s := &r.saver
	for len(s.entries) >= atLeast {
		if !alsoRead && !slices.ContainsFunc(s.entries, func(e feed.Entry) bool { return e.Units > 0 }) {
			return nil
		}
		if s.inDoubt == 0 {
			s.sequence++
			s.inDoubt = s.batchSize()
		}
		if err := r.sendBatch(ctx, s.entries[:s.inDoubt], s.sources[:s.inDoubt]); err != nil {
			return err
		}
		s.entries, s.sources = s.entries[s.inDoubt:], s.sources[s.inDoubt:]
		if s.inDoubt = 0; len(s.entries) == 0 {
			s.entries, s.sources = nil, nil
		}
	}
	return nil
}

// batchSize returns how many entries the next batch takes. It keeps a quota's together.
func (s *saver) batchSize() int {
	if len(s.entries) <= feed.MaxBatch {
		return len(s.entries)
	}
	n := feed.MaxBatch
	for n > 1 && s.sources[n].quota == s.sources[n-1].quota {
		n--
	}
	return n
}

func (r *Recorder) sendBatch(ctx context.Context, entries []feed.Entry, sources []source) error {
	ctx, cancel := context.WithTimeout(ctx, feed.CallTimeout)
	defer cancel()
	now, generation := r.host.Clock.Now(), r.generation.Load()
	var totals feed.Totals
	err := r.observers.Call("database", "record", func() (err error) {
		totals, err = r.database.Record(ctx, feed.Batch{Writer: r.saver.writer, Sequence: r.saver.sequence, Now: now.Wall, Entries: entries})
		return err
	})
	if err != nil {
		return err
	}
	blank := reading{began: now.Steady, generation: generation, mayLower: !totals.LegacyWriters}
	for i, missed := range totals.Missed {
		sources[i].missed = missed
	}
	var read []*quota
	for from, to := 0, 0; from < len(entries); from = to {
		q := sources[from].quota
		for to < len(entries) && sources[to].quota == q {
			to++
		}
		if r.takeIn(blank, entries[from:to], sources[from:to], totals.Periods[from:to]) {
			read = append(read, q)
		}
	}
	r.reconciler.enqueue(read)
	return nil
}

// takeIn applies the database's answer to one quota's entries, and reports whether
// the quota must now be queued for a statement. The saved units leave the tallies
// in the same hold of the lock that brings the reading, so no statement has one
// without the other.
func (r *Recorder) takeIn(news reading, entries []feed.Entry, sources []source, periods []feed.Period) bool {
	q := sources[0].quota
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	q.inBatch = false
	for i, e := range entries {
		end, missed := cmp.Or(periods[i].End, e.End), sources[i].missed
		if (missed.Closed || end <= e.At) && e.End == q.end {
			// A restart has closed the period, but instances that have not heard of it still use
			// its counter. That must keep the running estimates, and whatever is saved.
			end = e.End
		} else {
			q.followPeriod(e.End, periods[i])
		}
		if end > q.at {
			news.period, news.end = periods[i], end
		}
		if e.Units > 0 && !missed.Closed && missed.RestartedAt > e.RestartedAt {
			r.repairRestarted(q, missed.RestartedAt, e.At, periods[i].End)
		}
		t := sources[i].tally
		if t == nil {
			continue
		}
		if e.Deferred {
			t.addUnsaved(t.saving, e.FirstAt, e.Within)
			r.saver.deferred = true
		} else if t.inForce() {
			news.saved += t.saving
		}
		if t.saving = 0; !t.hasUnitsToSave() {
			r.quotas.unsaved.Add(-1)
		}
	}
	if news.end == 0 || q.removed || news.generation < q.resetIn {
		return false
	}
	if news.period.End == news.end {
		r.balances.Note(q.key.owner, q.Limit, q.restartedAt(), news.period)
	}
	news.savedFrom = news.period.Used - news.saved
	news.absorb(q.reading)
	q.reading, q.end = &news, news.end
	return q.markQueued()
}

// repairRestarted asks for a repair of the counter that has replaced a quota's since a restart.
// Use has been saved to its period, which it would otherwise lack until after the customer's next
// request. The quota's shard is locked.
func (r *Recorder) repairRestarted(old *quota, restartedAt, at, end int64) {
	key := quotaKey{old.key.owner, count.RestartedID(old.Limit.Rule.ID, restartedAt)}
	q := old.shard.quotas[key]
	if q == nil {
		q = r.quotas.add(old.shard, key)
	}
	basis := Basis{Limit: old.Limit, Terms: &balance.Terms{RestartedAt: restartedAt}, AnchoredBy: old.AnchoredBy}
	q.meet(&basis, &count.Charge{Anchor: old.anchor, Result: count.Result{Mark: end}}, at)
}
