package redisstore_test

import (
	"encoding/binary"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

var threeAtOnce = &count.Rule{ID: oneOnly.ID, Kind: count.Concurrency, Limit: 3}

func takeStep(rules ...*count.Rule) redisstore.Step {
	return redisstore.Step{Op: request(alice, 1, rules...)}
}

// freeStep returns the step that frees the permit of a request.
func freeStep(taken *count.Op) redisstore.Step {
	return redisstore.Step{Op: release(&count.Op{Charges: slices.Clone(taken.Charges[:1])}), Adjust: true}
}

func wantHeld(t *testing.T, steps []redisstore.Step, want ...int64) {
	t.Helper()
	var got []int64
	for _, step := range steps {
		got = append(got, step.Charges[0].Used)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the permits held after each step are %v, want %v", got, want)
	}
}

// wantLife checks a key's time to live, given a time before it was set.
func wantLife(t *testing.T, in *instance, key string, since time.Time, want time.Duration) {
	t.Helper()
	if life := in.client.PTTL(t.Context(), key).Val(); life < want-time.Since(since)-time.Millisecond || life > want+2*time.Second {
		t.Errorf("%s has %v to live, want %v", key, life, want)
	}
}

// storedKinds returns the kinds of the entries in alice's value, in their order.
func storedKinds(server *redisrig.Server) (kinds []byte) {
	for value := []byte(server.Do("GET", keyOf(alice))); len(value) > 0; value = value[binary.LittleEndian.Uint16(value):] {
		kinds = append(kinds, value[2])
	}
	return kinds
}

func TestAPermitKeyThatEmptiesWithinAScriptGetsItsExpiryBack(t *testing.T) {
	t.Parallel()
	in, began := start(t, redisrig.Start(t).Client(), longTimeout, longLease), time.Now()
	held := in.take(request(alice, 1, oneOnly))
	steps := []redisstore.Step{takeStep(oneOnly), freeStep(held), freeStep(held), takeStep(oneOnly), takeStep(oneOnly)}
	in.inOneScript(steps...)
	wantHeld(t, steps, 1, 0, 0, 1, 1)
	wantLife(t, in, alicePermits, began, time.Hour)
}

func TestPermitsOfOneScriptAreCountedOnce(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in := start(t, server.Client(), longTimeout, longLease)
	in.take(request(alice, 1, threeAtOnce))
	server.Do("CONFIG", "RESETSTAT")
	// The second step's permit fits, and is not taken because its other limit refuses.
	full := &count.Rule{ID: 1, Kind: count.Fixed, Window: hour}
	steps := []redisstore.Step{takeStep(threeAtOnce), takeStep(threeAtOnce, full), takeStep(threeAtOnce), takeStep(threeAtOnce)}
	in.inOneScript(steps...)
	wantHeld(t, steps, 2, 2, 3, 3)
	for command, want := range map[string]float64{"pttl": 1, "zcount": 1, "zadd": 2} {
		if got := statistic(server, "cmdstat_"+command+":calls="); got != want {
			t.Errorf("%s was called %v times, want %v", command, got, want)
		}
	}
	in.wantUsed(alice, threeAtOnce, 3)
}

func TestLapsedPermitsAreNotCountedAndArePruned(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in, began := start(t, server.Client(), longTimeout, longLease), time.Now()
	late := in.take(request(alice, 1, threeAtOnce))
	member := in.client.ZRange(t.Context(), alicePermits, 0, 0).Val()[0]
	server.Do("ZADD", alicePermits, "1", member, "1", "of a dead process", strconv.FormatInt(began.Add(time.Hour).UnixMilli(), 10), "live")
	server.Do("EXPIRE", alicePermits, "600")

	steps := []redisstore.Step{{Op: request(alice, 0, threeAtOnce)}, freeStep(late), takeStep(threeAtOnce)}
	in.inOneScript(steps...)
	wantHeld(t, steps, 1, 1, 2)
	if members := server.Do("ZCARD", alicePermits); members != "2" {
		t.Errorf("the key has %s members, want the two live ones", members)
	}
	wantLife(t, in, alicePermits, began, time.Hour)

	start(t, server.Client(), longTimeout).take(request(alice, 1, threeAtOnce))
	wantLife(t, in, alicePermits, began, time.Hour) // a shorter lease leaves it
}

func TestAPermitKeyOfAnotherTypeIsReplacedByAnyStep(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	for _, frees := range []bool{true, false} {
		server.Do("FLUSHALL")
		in, began := start(t, server.Client(), longTimeout, longLease), time.Now()
		steps := []redisstore.Step{{Op: request(alice, 0, threeAtOnce)}, takeStep(threeAtOnce), takeStep(threeAtOnce)}
		if held := in.take(request(alice, 1, threeAtOnce)); frees {
			steps[0] = freeStep(held)
		}
		// Its life is longer than a lease, and goes with it.
		server.Do("SET", alicePermits, "text", "EX", "100000")
		if in.inOneScript(steps...); in.logged(alicePermits) != 1 {
			t.Error("the key was not logged")
		}
		wantHeld(t, steps, 0, 1, 2)
		wantLife(t, in, alicePermits, began, time.Hour)
	}
	server.Do("SET", alicePermits, "text", "EX", "100000")
	in, began := start(t, server.Client(), longTimeout, longLease), time.Now()
	in.take(request(alice, 1, threeAtOnce))
	wantLife(t, in, alicePermits, began, time.Hour)
}

func TestAKeyLastsAsLongAsItsLastCounter(t *testing.T) {
	t.Parallel()
	window := func(id uint64, minutes int64) *count.Rule {
		return &count.Rule{ID: id, Kind: count.Fixed, Limit: 9, Window: minutes * 60 * second}
	}
	short, middle, long := window(1, 10), window(2, 20), window(3, 30)
	refused := takeStep(long)
	refused.Charges = append(refused.Charges, request(everyone, 10, short).Charges...)
	server := redisrig.Start(t)
	for name, tt := range map[string]struct {
		stored  []*count.Rule
		steps   []redisstore.Step
		minutes int64
	}{
		"a longer counter is added":          {[]*count.Rule{short}, []redisstore.Step{takeStep(short, long)}, 30},
		"the longest is not charged":         {[]*count.Rule{short, long}, []redisstore.Step{takeStep(middle)}, 30},
		"the next charge is further left":    {[]*count.Rule{short, middle}, []redisstore.Step{takeStep(middle, long, short)}, 30},
		"a later step adds a shorter one":    {[]*count.Rule{short}, []redisstore.Step{takeStep(long), takeStep(middle)}, 30},
		"the longer one's step is refused":   {[]*count.Rule{short}, []redisstore.Step{takeStep(middle), refused}, 20},
		"a refused step comes before a kept": {[]*count.Rule{short}, []redisstore.Step{refused, takeStep(short)}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			server.Do("FLUSHALL")
			in, began := start(t, server.Client(), longTimeout), time.Now()
			in.take(request(alice, 1, tt.stored...))
			in.inOneScript(tt.steps...)
			wantLife(t, in, keyOf(alice), began, time.Duration(tt.minutes)*time.Minute)
		})
	}
}

func TestEntriesKeepTheOrderOfTheirCharges(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in, _ := startAtNoon(t, server.Client())
	recorded := func(cost int64, rules ...*count.Rule) *count.Op {
		op := request(alice, 1, rules...)
		i := slices.Index(rules, daily)
		op.Charges[i].Cost, op.Charges[i].Epoch = cost, 1
		return op
	}
	for _, step := range []struct {
		op   *count.Op
		want []byte
	}{
		{request(alice, 1, daily, exact), []byte{5, 2}},
		{recorded(7, bucket, daily), []byte{1, 5, 129, 2}},
		// The quota is only read, and the new entry must not part it from its shares.
		{recorded(0, daily, hourly), []byte{1, 5, 129, 3, 2}},
		{recorded(7, exact, daily, bucket), []byte{1, 5, 129, 3, 2}},
	} {
		if in.take(step.op); !slices.Equal(storedKinds(server), step.want) {
			t.Fatalf("the entries' kinds are %v, want %v", storedKinds(server), step.want)
		}
	}
	// A statement that the share is empty takes both charges off.
	if err := in.Reconcile([]count.Statement{{RuleID: daily.ID, Owner: alice, End: noon + 12*hour, Epoch: 1}}); err != nil {
		t.Fatal(err)
	}
	in.wantUsed(alice, daily, 1)
}

func TestAChargeSurvivesDamageThatAnEarlierOneOnlyMet(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in, _ := startAtNoon(t, server.Client())
	server.Do("SET", keyOf(alice), entry(byte(count.Quota), daily.ID, float64(noon+12*hour), 5)+"\x1b\x00\x81 and then somebody else's text")
	op := request(alice, 1, daily, bucket, hourly)
	op.Charges[1].Cost = 0
	in.take(op)
	in.wantUsed(alice, daily, 6)
	in.wantUsed(alice, hourly, 1)
	if kinds := storedKinds(server); !slices.Equal(kinds, []byte{5, 3}) || in.logged(keyOf(alice)) != 1 {
		t.Errorf("the entries' kinds are %v, want the text gone and logged", kinds)
	}
}
