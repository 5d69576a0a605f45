package redisstore_test

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

// During a rolling deploy, the first release's script and this one take turns on the same keys.
func TestBothReleasesTogetherAgreeWithMemory(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	client := server.Client()
	for seed := range uint64(8) {
		w := &rollingWalk{batchWalk: newBatchWalk(t, server, client, seed), deadlines: map[count.Owner]int64{}}
		w.first = redisstore.FirstRelease{Client: client, Now: &w.now}
		for round := range 150 {
			if w.next(); t.Failed() {
				t.Fatalf("at seed %d, round %d", seed, round)
			}
		}
		if w.allowed < 100 || w.shares < 50 || w.remote.logged("did not write") > 0 {
			t.Errorf("seed %d allowed %d and saw shares %d times, want plenty of both, and logged %q", seed, w.allowed, w.shares, &w.remote.log)
		}
	}
}

// A rollingWalk is a batchWalk in which the first release makes some of the calls.
type rollingWalk struct {
	*batchWalk
	first redisstore.FirstRelease
	// deadlines has the time at which each owner's key would expire, by the walk's clock.
	deadlines map[count.Owner]int64
	shares    int
	// roundBegan bounds the real time by which a new expiry has run down.
	roundBegan time.Time
}

func (w *rollingWalk) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *rollingWalk) next() {
	w.roundBegan = time.Now()
	steps := w.requests()
	for range min(w.random.IntN(4), len(w.open)) {
		steps = append(steps, w.settlement())
	}
	w.decide = w.remote.inOneScript
	if w.random.IntN(2) == 0 {
		for _, step := range steps {
			for i := range step.Charges {
				step.Charges[i].Epoch = 0
			}
		}
		w.decide = func(steps ...redisstore.Step) {
			for _, step := range steps {
				w.must(w.first.Decide(step))
			}
		}
	}
	w.send(steps)

	switch owner := account(w.random.IntN(2)); w.random.IntN(24) {
	case 0, 1, 2, 3:
		w.dropShares()
	case 4, 5:
		rule := w.rules[5+w.random.IntN(2)]
		op := request(owner, 3, rule)
		op.Time = count.Instant{Steady: w.now, Wall: w.now}
		w.must(w.memory.Adjust(op))
		w.must(w.first.Raise(owner, rule, op.Charges[0].Used, op.Charges[0].Mark, w.generation))
	case 6:
		w.generation++
		w.must(w.memory.Reset([]count.Reset{{Owner: owner, Generation: w.generation}}))
		w.must(w.first.Reset(owner, w.generation))
	case 7:
		w.generation++
		w.must(w.memory.Reset([]count.Reset{{Owner: owner, Generation: w.generation}}))
		w.must(w.remote.Reset([]count.Reset{{Owner: owner, Generation: w.generation}}))
	}
	for n := range 2 {
		w.checkKey(account(n))
		w.checkKey(subject(strconv.Itoa(n)))
	}
}

// checkKey checks that no entry is there twice, that shares directly follow their quota,
// and that the key outlasts every entry.
func (w *rollingWalk) checkKey(owner count.Owner) {
	// Keys age in real time, so each new expiry is noted, and replaced by one that tells it from the next.
	const noted = 10_000 * time.Hour
	key := keyOf(owner)
	if life := w.client.PTTL(w.Context(), key).Val(); life < noted/2 {
		w.deadlines[owner] = w.now + (life - time.Hour).Microseconds() + time.Since(w.roundBegan).Microseconds() + 1000
		w.client.PExpire(w.Context(), key, noted)
	}
	var tags []string
	for value := []byte(w.client.Get(w.Context(), key).Val()); len(value) > 0; value = value[binary.LittleEndian.Uint16(value):] {
		tag, expires := string(value[2:11]), int64(math.Float64frombits(binary.LittleEndian.Uint64(value[11:])))
		if slices.Contains(tags, tag) {
			w.Errorf("%s has the entry %x twice", key, tag)
		}
		if tag[0] == 129 {
			if w.shares++; len(tags) == 0 || tags[len(tags)-1] != "\x05"+tag[1:] {
				w.Errorf("in %s, the shares %x follow %x", key, tag, tags)
			}
		}
		if expires > max(w.deadlines[owner], w.now) {
			w.Errorf("%s expires %d µs before its entry %x", key, expires-w.deadlines[owner], tag)
		}
		tags = append(tags, tag)
	}
}

// The first release may move the end of a quota's period, and leaves that of its shares.
func TestSharesThatOutliveTheirQuotaDoNoHarm(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	client := server.Client()
	in, clock := startAtNoon(t, client)
	now := noon
	first := redisstore.FirstRelease{Client: client, Now: &now}
	charge := func(cost int64, wantKinds ...byte) {
		t.Helper()
		op := request(alice, cost, daily)
		op.Charges[0].Epoch = 1
		if in.take(op); !slices.Equal(storedKinds(server), wantKinds) {
			t.Fatalf("the entries' kinds are %v, want %v", storedKinds(server), wantKinds)
		}
	}
	charge(50, 5, 129)
	if err := first.Raise(alice, daily, 50, noon+second, 0); err != nil {
		t.Fatal(err)
	}
	// The quota ends early, and the first release sweeps it away.
	now += clock.Add(2 * second)
	if err := first.Decide(takeStep(hourly)); err != nil {
		t.Fatal(err)
	}
	charge(7, 129, 5, 129, 3)
	charge(2, 129, 5, 129, 3)
	in.wantUsed(alice, daily, 9)
	if err := in.Reconcile([]count.Statement{{RuleID: daily.ID, Owner: alice, End: noon + 12*hour, Epoch: 1, Share: 4}}); err != nil {
		t.Fatal(err)
	}
	in.wantUsed(alice, daily, 4)

	clock.Store(13 * hour)
	charge(1, 5, 129)
}
