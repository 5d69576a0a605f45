package redisstore_test

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

// awaited returns a waiter's request for a permit.
func awaited(owner count.Owner, rule *count.Rule) *count.Op {
	op := request(owner, 1, rule)
	op.Charges[0].Awaited = true
	return op
}

// free gives back the permit that a request took.
func (in *instance) free(op *count.Op) {
	in.t.Helper()
	op.Charges[0].Cost = -1
	if err := in.Adjust(op); err != nil {
		in.t.Fatalf("Adjust: %v", err)
	}
}

func TestOnlyAnAwaitedPermitIsPublished(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in := start(t, server.Client(), longTimeout)
	wantPublished := func(want float64, after string) {
		t.Helper()
		if got := statistic(server, "cmdstat_publish:calls="); got != want {
			t.Fatalf("after %s, %v notices were published, want %v", after, got, want)
		}
	}
	wantRefused := func(op *count.Op) {
		t.Helper()
		if in.take(op); op.Allowed || op.Charges[0].Used != 1 {
			t.Fatalf("got %+v, want a refusal with one permit in use", op.Charges[0].Result)
		}
	}

	held := in.take(awaited(alice, oneOnly))
	wantRefused(request(alice, 1, oneOnly))
	in.free(held)
	wantPublished(0, "a refusal of somebody who does not wait")

	held = in.take(request(alice, 1, oneOnly))
	wantRefused(awaited(alice, oneOnly))
	wantRefused(awaited(alice, oneOnly))
	// A greater tier on the same counter still has room, and must not lose the waiter's mark.
	// Its longer lease makes the script extend the key, and prune what has lapsed.
	other := start(t, server.Client(), longTimeout, redisstore.WithLease(time.Hour))
	greater := other.take(request(alice, 1, &count.Rule{ID: oneOnly.ID, Kind: count.Concurrency, Limit: 2}))
	if !greater.Allowed || greater.Charges[0].Used != 2 {
		t.Fatalf("got %+v, want the second of two permits", greater.Charges[0].Result)
	}
	wantPublished(0, "a waiter's refusal")
	other.free(greater)
	wantPublished(1, "a release")

	look := awaited(alice, oneOnly)
	look.Look = true
	wantRefused(look)
	in.free(held)
	wantPublished(2, "a waiter's look and a release")
	if left := server.Do("EXISTS", alicePermits); left != "0" {
		t.Errorf("EXISTS gives %s for the key of the permits, want 0", left)
	}

	in.free(in.take(request(alice, 1, oneOnly)))
	wantPublished(2, "the waiter has gone")
}

func TestFreeingALapsedPermitStillTellsTheWaiters(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in := start(t, server.Client(), longTimeout, longLease)
	lapsed := in.take(request(alice, 1, oneOnly))
	server.Do("DEL", alicePermits)
	held := in.take(request(alice, 1, oneOnly))
	for i, freed := range []*count.Op{lapsed, held} {
		if in.take(awaited(alice, oneOnly)).Allowed {
			t.Fatal("the waiter got a permit that is held")
		}
		in.free(freed)
		if got := statistic(server, "cmdstat_publish:calls="); got != float64(i+1) {
			t.Fatalf("release %d took the waiter's mark, and %v notices were published", i+1, got)
		}
	}
}
