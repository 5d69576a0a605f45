package redisstore_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/redistime"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/memstore"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

func (in *instance) inOneScript(steps ...redisstore.Step) {
	in.t.Helper()
	if err := redisstore.DecideInOneScript(in.Backend, steps...); err != nil {
		in.t.Fatal(err)
	}
}

// A batchWalk sends random batches to Redis, and their operations one by one to memory.
type batchWalk struct {
	*testing.T
	random *rand.Rand
	client *redis.Client
	remote *instance
	memory count.Backend
	now    int64
	epoch  int64
	began  time.Time
	// generation is that of the last reset.
	generation int64
	// decide has Redis decide the steps.
	decide func(...redisstore.Step)
	// rules has the subjects' four, and then the accounts' four.
	rules []*count.Rule
	// open has the spent charges of each request that has not been settled.
	open [][]count.Charge

	refused, allowed int
}

// newBatchWalk returns a walk on an empty server. Its rounds will cross midnight.
func newBatchWalk(t *testing.T, server *redisrig.Server, client *redis.Client, seed uint64) *batchWalk {
	w := &batchWalk{T: t, random: rand.New(rand.NewPCG(seed, 0)), client: client, now: noon + 12*hour - 120*second, epoch: 1, began: time.Now()}
	day := count.NewCalendar("day", time.UTC)
	w.rules = []*count.Rule{
		{ID: 1, Kind: count.Bucket, Limit: 30, Refill: 7, Window: 10*second + 1000},
		{ID: 2, Kind: count.Fixed, Limit: 40, Window: 60 * second, Shadow: seed%2 == 0},
		{ID: 3, Kind: count.Sliding, Limit: 60, Window: 30 * second, Segment: []int64{1, second, 5 * second}[seed%3]},
		{ID: 4, Kind: count.Bucket, Limit: 1e12, Refill: 1 + w.random.Int64N(1e12)>>(seed*3), Window: hour},
		{ID: 5, Kind: count.Concurrency, Limit: 6},
		{ID: 6, Kind: count.Quota, Limit: 900, Calendar: day},
		{ID: 7, Kind: count.Quota, Limit: 1e6, Calendar: day},
		{ID: 8, Kind: count.Sliding, Limit: 150, Window: 20 * second, Segment: 5 * second},
	}
	counter := redisstore.New(client, longTimeout, longLease)
	redistime.Set(counter, func() int64 { return w.now })
	w.remote = open(t, counter)
	w.decide = w.remote.inOneScript
	w.memory = count.Open(memstore.New(), count.Host{Log: slog.Default(), Clock: fixedClock{clock.NewSimulated(time.Now()), &w.now}})
	t.Cleanup(w.memory.Close)
	server.Do("FLUSHALL")
	return w
}

// Operations that share a script share its decoded charges, its values and its counts of
// permits. Each must be decided as if it were alone, and each key must outlast its counters.
func TestBatchesAgreeWithMemory(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	for seed := range uint64(12) {
		w := newBatchWalk(t, server, server.Client(), seed)
		for round := range 80 {
			var steps []redisstore.Step
			for range 4 {
				steps = append(steps, w.requests()...)
				for range min(w.random.IntN(6), len(w.open)) {
					steps = append(steps, w.settlement())
				}
			}
			if w.send(steps); t.Failed() {
				t.Fatalf("at seed %d, round %d", seed, round)
			}
			if round%7 == 6 {
				w.dropShares()
			}
		}
		if w.refused < 50 || w.allowed < 200 || w.remote.logged("did not write") > 0 {
			t.Errorf("seed %d refused %d and allowed %d, want plenty of both, and logged %q", seed, w.refused, w.allowed, &w.remote.log)
		}
	}
}

// spiedClient returns a client whose script counts, in the key "shortcuts", the
// operations that its shortcut decides.
func spiedClient(t *testing.T, server *redisrig.Server) *redis.Client {
	const decided = "if decided then\n"
	source := redisstore.ScriptSource()
	if n := strings.Count(source, decided); n != 1 {
		t.Fatalf("the script has %q %d times, want it once, where the shortcut has decided", decided, n)
	}
	sha := server.Do("SCRIPT", "LOAD", strings.Replace(source, decided, decided+"call('INCR', 'shortcuts')\n", 1))
	client := server.Client()
	client.AddHook(processHook(func(next redis.ProcessHook) redis.ProcessHook {
		return func(ctx context.Context, cmd redis.Cmder) error {
			if cmd.Name() == "evalsha" {
				cmd.Args()[1] = sha
			}
			return next(ctx, cmd)
		}
	}))
	return client
}

func TestTheShortcutAgreesWithMemory(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	client := spiedClient(t, server)
	for seed := range uint64(12) {
		w := newBatchWalk(t, server, client, seed)
		rules := []*count.Rule{w.rules[0], w.rules[1], w.rules[3], {ID: 6, Kind: count.Quota, Limit: 90, Calendar: daily.Calendar}}
		w.random.Shuffle(len(rules), func(i, j int) { rules[i], rules[j] = rules[j], rules[i] })
		rules = rules[:1+seed%4]
		sent := 0
		for round := range 60 {
			if round%20 == 19 {
				upgraded := *rules[0]
				upgraded.Limit, upgraded.Refill = min(upgraded.Limit*2, 1e12), min(upgraded.Refill*2, 1e12)
				rules[0] = &upgraded
			}
			cost, steps := 1+w.random.Int64N(6), make([]redisstore.Step, 20)
			for i := range steps {
				// Some owners come several times in a round, and others skip many rounds.
				steps[i].Op = request(subject(strconv.Itoa(w.random.IntN(1+w.random.IntN(30)))), cost, rules...)
			}
			if w.send(steps); t.Failed() {
				t.Fatalf("at seed %d, round %d", seed, round)
			}
			sent += len(steps)
		}
		if shortcuts, _ := client.Get(t.Context(), "shortcuts").Int(); shortcuts < sent/5 {
			t.Errorf("seed %d: the shortcut decided %d of %d requests, which is too few to test it", seed, shortcuts, sent)
		}
	}
}

// A fixedClock tells the time that a test sets. Its timers never fire, so only the test reads it.
type fixedClock struct {
	count.Clock
	now *int64
}

func (c fixedClock) Now() count.Instant { return count.Instant{Steady: *c.now, Wall: *c.now} }

func account(n int) count.Owner { return count.Owner{Kind: count.Account, Name: strconv.Itoa(n)} }

// requests returns some requests that charge the same limits, which are a random few. Now
// and then their order is one that the stored entries do not have.
func (w *batchWalk) requests() (steps []redisstore.Step) {
	limits := w.random.Perm(len(w.rules))[:1+w.random.IntN(len(w.rules))]
	if w.random.IntN(4) > 0 {
		slices.Sort(limits)
	}
	look, varied, cost := w.random.IntN(10) == 0, w.random.IntN(2) == 0, w.random.Int64N(7)
	for range 1 + w.random.IntN(8) {
		caller, op := w.random.IntN(6), &count.Op{Look: look}
		for _, i := range limits {
			c := count.Charge{Rule: w.rules[i], Owner: subject(strconv.Itoa(caller)), Cost: cost}
			if varied {
				c.Cost = w.random.Int64N(12)
			}
			if i >= 4 {
				c.Owner = account(caller % 2)
			}
			switch c.Rule.Kind {
			case count.Concurrency:
				c.Cost = min(c.Cost, 1)
			case count.Quota:
				c.Epoch = w.epoch
			}
			op.Charges = append(op.Charges, c)
		}
		steps = append(steps, redisstore.Step{Op: op})
	}
	return steps
}

// settlement ends an open request: it frees the permit, and changes the other charges.
func (w *batchWalk) settlement() redisstore.Step {
	i := len(w.open) - 1 - w.random.IntN(min(len(w.open), 30))
	op := &count.Op{Charges: w.open[i]}
	w.open = slices.Delete(w.open, i, i+1)
	for i := range op.Charges {
		if c := &op.Charges[i]; c.Rule.Kind == count.Concurrency {
			c.Cost = -1
		} else {
			c.Cost = w.random.Int64N(c.Cost+2) - c.Cost
		}
	}
	return redisstore.Step{Op: op, Adjust: true}
}

// send lets some time pass, and compares how the two stores decide the steps.
func (w *batchWalk) send(steps []redisstore.Step) {
	w.now += w.random.Int64N(second) << w.random.IntN(6)
	var wants []*count.Op
	for _, step := range steps {
		want, do := &count.Op{Charges: slices.Clone(step.Charges), Look: step.Look, Time: count.Instant{Steady: w.now, Wall: w.now}}, w.memory.Take
		if step.Adjust {
			do = w.memory.Adjust
		}
		if err := do(want); err != nil {
			w.Fatal(err)
		}
		wants = append(wants, want)
	}
	// This tells the backend the server's day, so that no step has to be sent again.
	w.remote.take(&count.Op{Look: true, Charges: request(everyone, 1, daily).Charges})
	w.decide(steps...)

	// ends has the time until each counter is unused, as of its last charge.
	type counter struct {
		owner count.Owner
		rule  *count.Rule
	}
	ends := map[counter]int64{}
	for n, step := range steps {
		var spent []count.Charge
		for i, c := range step.Charges {
			if wants[n].Allowed && !step.Look && c.Fits && c.Cost > 0 {
				spent = append(spent, c)
			}
			if c.Rule.Kind == count.Concurrency {
				c.Mark = 0 // a store names its permits as it likes
			}
			if ends[counter{c.Owner, c.Rule}] = c.Reset * min(c.Used, 1); c != wants[n].Charges[i] {
				w.Errorf("step %d, rule %d:\n got %+v\nwant %+v", n, c.Rule.ID, c, wants[n].Charges[i])
			}
		}
		if len(spent) > 0 {
			w.open, w.allowed = append(w.open, spent), w.allowed+1
		} else if !step.Adjust && !wants[n].Allowed {
			w.refused++
		}
	}
	for c, end := range ends {
		// A test's clock adds an hour to every key's life, which passes in real time.
		if life := w.client.PTTL(w.Context(), keyOf(c.owner)).Val(); end > 0 && life < count.Duration(end)+time.Hour-time.Since(w.began) {
			w.Errorf("%s expires in %v, before rule %d does in %v", keyOf(c.owner), life-time.Hour, c.rule.ID, count.Duration(end))
		}
	}
}

// dropShares says that nothing of this epoch was charged, which takes the share's total off a quota.
func (w *batchWalk) dropShares() {
	rule := w.rules[5+w.random.IntN(2)]
	got := []count.Statement{{
		RuleID: rule.ID, Owner: account(w.random.IntN(2)), End: rule.Calendar.Span(w.now, 0).End, Epoch: w.epoch, Generation: w.generation,
	}}
	want := slices.Clone(got)
	if err := w.remote.Reconcile(got); err != nil || w.memory.Reconcile(want) != nil || got[0] != want[0] {
		w.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
	w.epoch++
}

func TestSlowCredentialsDoNotHoldARequest(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	client := redis.NewClient(&redis.Options{Addr: redisrig.Start(t).Addr, CredentialsProvider: func() (string, string) {
		<-release
		return "", ""
	}})
	t.Cleanup(func() { _ = client.Close() })
	in := start(t, client)
	defer close(release)
	in.wantFailures(1, alice, hourly)
}
