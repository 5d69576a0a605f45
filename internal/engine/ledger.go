package engine

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/limiter"
)

const (
	flushInterval = time.Second
	pruneInterval = time.Hour
	// maxUnsaved bounds the tallies held while the database is away. A tally
	// is one customer's use of one quota in one period, however many requests.
	maxUnsaved = 500_000
	// maxRecordedName is the longest subject or account that the database holds.
	maxRecordedName = 1024
)

// A ledger writes quota usage behind to the database, and raises the counters
// to the totals that come back.
type ledger struct {
	e        *Engine
	database feed.Feed
	shards   [16]ledgerShard
	// unsaved counts the tallies in the shards and in the outbox.
	unsaved  atomic.Int64
	dropped  atomic.Int64
	dropping atomic.Bool

	// The rest belongs to the goroutine that flushes.
	writer   string
	sequence int64
	// outbox holds batches that are repeated, unchanged, until they succeed.
	outbox  []feed.Batch
	failing bool
}

type ledgerShard struct {
	mu      sync.Mutex
	tallies map[tallyKey]*tally
}

type tallyKey struct {
	owner           count.Owner
	rule            uint64
	end, generation int64
}

type tally struct {
	limit             *Limit
	anchor, at, units int64
}

func newLedger(e *Engine, database feed.Feed) *ledger {
	var writer [16]byte
	_, _ = rand.Read(writer[:]) // never fails
	return &ledger{e: e, database: database, writer: hex.EncodeToString(writer[:])}
}

// add notes a quota's final charge. With no units it only asks for the total.
func (g *ledger) add(l *Limit, c *count.Charge, units, at, generation int64) {
	if g == nil || !c.Owner.Kind.Identified() {
		return
	}
	key := tallyKey{c.Owner, c.Rule.ID, c.Mark, generation}
	shard := &g.shards[maphash.String(hashSeed, c.Owner.Name)%uint64(len(g.shards))]
	shard.mu.Lock()
	defer shard.mu.Unlock()

	t := shard.tallies[key]
	if t == nil {
		if !g.hasRoom(c.Owner, units) {
			return
		}
		if shard.tallies == nil {
			shard.tallies = map[tallyKey]*tally{}
		}
		// The name may be part of a much longer string, such as a header.
		key.owner.Name = strings.Clone(key.owner.Name)
		t = &tally{anchor: c.Anchor, at: min(at, c.Mark-1)}
		shard.tallies[key] = t
		g.unsaved.Add(1)
	}
	t.limit, t.units = l, min(t.units+units, count.MaxUsed)
}

func (g *ledger) hasRoom(owner count.Owner, units int64) bool {
	fits := len(owner.Name) <= maxRecordedName
	if units == 0 {
		return fits && g.unsaved.Load() < maxUnsaved/2
	}
	if fits && g.unsaved.Load() < maxUnsaved {
		return true
	}
	g.dropped.Add(units)
	if !g.dropping.Swap(true) {
		g.e.log.Error("ratelimit: some quota usage is counted but not recorded: "+
			"too much is waiting for the database, or a subject or account is too long",
			"waiting", g.unsaved.Load(), "max_waiting", maxUnsaved, "name_bytes", len(owner.Name), "max_name_bytes", maxRecordedName)
	}
	return false
}

// restore loads the running periods into memory. Redis has them already, or
// gets each back after its owner's next request.
func (g *ledger) restore(ctx context.Context) error {
	return g.database.Running(ctx, g.e.clock.Now().Wall, func(totals feed.Totals) {
		_ = g.e.counters.local.Raise(counterTotals(totals)) // memory cannot fail
	})
}

func counterTotals(totals feed.Totals) []count.Total {
	ids := map[count.Identity]uint64{}
	result := make([]count.Total, len(totals.Periods))
	for i, p := range totals.Periods {
		identity := count.Identity{Policy: p.Policy, Name: p.Name, Algorithm: string(limiter.Quota), Period: p.Period, By: p.By}
		if ids[identity] == 0 {
			ids[identity] = identity.ID()
		}
		result[i] = count.Total{
			RuleID: ids[identity], Owner: ownerOf(p.Customer), End: p.End, Used: p.Used, Generation: totals.Generation,
		}
	}
	return result
}

func (g *ledger) run(ctx context.Context) {
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := g.flush(ctx, true)
		switch {
		case ctx.Err() != nil:
		case err != nil && !g.failing:
			g.e.log.Error("ratelimit: cannot save quota usage; it is kept in memory and will be sent again", "error", err)
		case err == nil && g.failing:
			g.e.log.Info("ratelimit: quota usage is being saved again")
			g.dropping.Store(false)
		}
		g.failing = err != nil
	}
}

// finish saves what is left, trying until the context ends.
func (g *ledger) finish(ctx context.Context) error {
	for {
		err := g.flush(ctx, false)
		if err == nil {
			return nil
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("ratelimit: quota usage of %d counters was not saved: %w", g.unsaved.Load(), err)
		}
	}
}

// flush cuts no new batch while an old one fails, so that during an outage
// requests add to tallies instead of to the outbox.
func (g *ledger) flush(ctx context.Context, wantTotals bool) error {
	if err := g.send(ctx, wantTotals); err != nil {
		return err
	}
	for entries := range slices.Chunk(g.collect(), feed.MaxBatch) {
		g.sequence++
		g.outbox = append(g.outbox, feed.Batch{Writer: g.writer, Sequence: g.sequence, Entries: entries})
	}
	return g.send(ctx, wantTotals)
}

func (g *ledger) collect() (entries []feed.Entry) {
	for i := range g.shards {
		shard := &g.shards[i]
		shard.mu.Lock()
		tallies := shard.tallies
		shard.tallies = nil
		shard.mu.Unlock()

		for key, t := range tallies {
			l := t.limit
			policy, name := l.SplitName()
			entries = append(entries, feed.Entry{
				Meter: feed.Meter{Customer: customerOf(key.owner), Policy: policy, Name: name, Period: string(l.Period), By: string(l.By)},
				Start: l.Rule.Calendar.Span(t.at, t.anchor).Start, End: key.end, At: t.at,
				Units: t.units, Amount: l.Amount, Shadow: l.Shadow, Generation: key.generation,
			})
		}
	}
	return entries
}

func (g *ledger) send(ctx context.Context, wantTotals bool) error {
	for len(g.outbox) > 0 {
		batch := g.outbox[0]
		if wantTotals || slices.ContainsFunc(batch.Entries, func(e feed.Entry) bool { return e.Units > 0 }) {
			totals, err := g.record(ctx, batch)
			if err != nil {
				return err
			}
			if wantTotals {
				g.e.counters.raise(counterTotals(totals))
			}
		}
		g.outbox = slices.Delete(g.outbox, 0, 1)
		g.unsaved.Add(-int64(len(batch.Entries)))
	}
	return nil
}

func (g *ledger) record(ctx context.Context, batch feed.Batch) (feed.Totals, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	start := time.Now()
	batch.Now = g.e.clock.Now().Wall
	totals, err := g.database.Record(ctx, batch)
	g.e.observers.storeCalled("database", "record", start, err)
	return totals, err
}

// prune starts early, so that instances which live less than an hour do it too.
func (g *ledger) prune(ctx context.Context) {
	for pause := time.Minute; sleep(ctx, pause); pause = pruneInterval {
		bounded, cancel := context.WithTimeout(ctx, pruneInterval)
		start := time.Now()
		err := g.database.Prune(bounded, g.e.clock.Now().Wall)
		cancel()
		g.e.observers.storeCalled("database", "prune", start, err)
		if err != nil && ctx.Err() == nil {
			g.e.log.Warn("ratelimit: cannot delete old usage; the next try is in an hour", "error", err)
		}
	}
}
