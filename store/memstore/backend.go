package memstore

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/internal/count"
)

// usualCharges is how many limits a request can have without an allocation.
const usualCharges = 8

// A backend is one limiter's use of a store.
type backend struct {
	*store
	log *slog.Logger
	// holder is the number under which the limiter holds its shares of quotas.
	holder uint64
	// skew turns the limiter's steady time into the store's. It is zero unless
	// the system clock was stepped before a second limiter opened the store.
	skew     int64
	warnFull sync.Once
	closing  sync.Once
}

// unused stands for a counter that is not in the store. It is only read.
var unused = new(count.State)

var (
	_ count.InProcess = (*backend)(nil)
	_ count.Validator = (*backend)(nil)
)

func openBackend(s *store, host count.Host) *backend {
	s.attach(host.Clock)
	theirs, ours := host.Clock.Now(), s.clock.Now()
	return &backend{store: s, log: host.Log, holder: s.holders.Add(1), skew: (theirs.Wall - theirs.Steady) - (ours.Wall - ours.Steady)}
}

func (b *backend) InProcess() {}

// timeOf returns the op's time by the store's clock.
func (b *backend) timeOf(op *count.Op) count.Instant {
	return count.Instant{Steady: op.Time.Steady + b.skew, Wall: op.Time.Wall}
}

func (b *backend) Probe() error { return nil }

func (b *backend) Close() { b.closing.Do(b.detach) }

func (b *backend) Take(op *count.Op) error {
	now := b.timeOf(op)
	if len(op.Charges) == 1 {
		c := &op.Charges[0]
		b.takeOne(c, op.Look, now)
		op.Allowed = c.Fits || c.Rule.Shadow
		return nil
	}
	var placeBuffer [usualCharges]place
	var shardBuffer [usualCharges]uint32
	var stateBuffer [usualCharges]*count.State
	places, shards := placeBuffer[:0], shardBuffer[:0]
	for i := range op.Charges {
		p := b.locate(op.Charges[i].Owner, op.Charges[i].Rule.ID)
		places = append(places, p)
		// Locking in ascending order rules out deadlock.
		if at, found := slices.BinarySearch(shards, p.shard); !found {
			shards = slices.Insert(shards, at, p.shard)
		}
	}
	for _, i := range shards {
		b.shards[i].mu.Lock()
	}
	op.Allowed = true
	states := stateBuffer[:0]
	for i, p := range places {
		c := &op.Charges[i]
		states = append(states, b.find(p))
		orUnused(states[i]).Check(c, c.Rule.Now(now))
		op.Allowed = op.Allowed && (c.Fits || c.Rule.Shadow)
	}
	// Adding a counter can move the others, so those that exist go first.
	for _, exists := range [...]bool{true, false} {
		for i, state := range states {
			if c := &op.Charges[i]; exists == (state != nil) {
				b.conclude(places[i], state, c, op.Allowed && c.Fits && !op.Look, now)
			}
		}
	}
	for _, i := range shards {
		b.shards[i].mu.Unlock()
	}
	return nil
}

func (b *backend) takeOne(c *count.Charge, look bool, t count.Instant) {
	p := b.locate(c.Owner, c.Rule.ID)
	sh := &b.shards[p.shard]
	sh.mu.Lock()
	state := sh.tables[p.class].find(p.key)
	orUnused(state).Check(c, c.Rule.Now(t))
	b.conclude(p, state, c, c.Fits && !look, t)
	sh.mu.Unlock()
}

// conclude spends a checked charge if told to, and reports on the counter,
// whose state is nil if it is not in the store.
func (b *backend) conclude(p place, state *count.State, c *count.Charge, spend bool, t count.Instant) {
	now := c.Rule.Now(t)
	switch {
	case !spend || c.Cost <= 0:
		orUnused(state).Report(c, now)
	case state != nil:
		b.spend(state, c, now)
	default:
		var fresh count.State
		b.spend(&fresh, c, now)
		b.add(p, fresh, t)
	}
}

func (b *backend) spend(state *count.State, c *count.Charge, now int64) {
	before := c.Used
	state.Spend(c, now)
	if c.Epoch != 0 {
		state.Attribute(b.holder, c.Epoch, c.Used-before, now)
	}
	state.Report(c, now)
}

func orUnused(state *count.State) *count.State {
	if state == nil {
		return unused
	}
	return state
}

func (b *backend) Adjust(op *count.Op) error {
	for i := range op.Charges {
		b.adjust(&op.Charges[i], b.timeOf(op))
	}
	return nil
}

func (b *backend) adjust(c *count.Charge, t count.Instant) {
	p := b.locate(c.Owner, c.Rule.ID)
	sh := &b.shards[p.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()

	now := c.Rule.Now(t)
	state := b.find(p)
	if c.Cost < 0 && state != nil {
		before := state.Used
		if state.GiveBack(c, c.Mark, now); c.Epoch != 0 && state.Used != before {
			state.Attribute(b.holder, c.Epoch, state.Used-before, now)
		}
	}
	look := count.Charge{Rule: c.Rule}
	orUnused(state).Check(&look, now)
	c.Result = look.Result
	b.conclude(p, state, c, true, t)
	if state != nil && state.Expires == 0 {
		b.remove(sh, p.class, sh.tables[p.class].index(p.key))
	}
}

func (b *backend) Forget(op *count.Op) {
	for _, c := range op.Charges {
		if c.Rule.Kind == count.Concurrency {
			c.Cost = -1
			b.adjust(&c, b.timeOf(op))
		}
	}
}
