package redisstore_test

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/redistime"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/memstore"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

// The most that one script may do. A whole exact window is 160 kB.
const (
	maxScriptCommands = 4000
	maxScriptBytes    = 500_000
)

func exactWindows(n int) (rules []*count.Rule) {
	for i := range n {
		rules = append(rules, &count.Rule{ID: uint64(100 + i), Kind: count.Sliding, Limit: 10_000, Window: hour, Segment: 1})
	}
	return rules
}

// storeLogs gives alice, under each rule, a charge of 1 in each of the microseconds after noon.
func storeLogs(server *redisrig.Server, records int, rules []*count.Rule) {
	var log []byte
	for i := range records {
		log = binary.LittleEndian.AppendUint64(log, math.Float64bits(float64(noon+int64(i))))
		log = binary.LittleEndian.AppendUint64(log, math.Float64bits(float64(i)))
	}
	for _, rule := range rules {
		server.Do("APPEND", keyOf(alice), entry(byte(count.Sliding), rule.ID, float64(noon+int64(records-1)+rule.Window), float64(records), 0, float64(records)))
		server.Do("SET", fmt.Sprintf("%s:log:%016x", keyOf(alice), rule.ID), string(log))
	}
}

func refund(units, mark int64, rules ...*count.Rule) *count.Op {
	op := request(alice, -units, rules...)
	for i := range op.Charges {
		op.Charges[i].Mark = mark
	}
	return op
}

// atOnce makes n calls side by side, all of which must succeed.
func atOnce(t testing.TB, n int, call func(i int) error) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			if err := call(i); err != nil {
				t.Errorf("call %d: %v", i, err)
			}
		})
	}
	calls.Wait()
}

// wantShortScripts checks each script's work, and returns the bytes that all of them read.
func wantShortScripts(t *testing.T, scripts []redisrig.ScriptWork) (bytes int) {
	t.Helper()
	for _, script := range scripts {
		if script.Commands > maxScriptCommands || script.RangeBytes > maxScriptBytes {
			t.Fatalf("one script did %+v, want at most %d commands and %d bytes", script, maxScriptCommands, maxScriptBytes)
		}
		bytes += script.RangeBytes
	}
	if bytes == 0 {
		t.Error("no script read a log")
	}
	return bytes
}

func TestRefundsOfOldChargesKeepScriptsShort(t *testing.T) {
	t.Parallel()
	const open = 200
	for name, tt := range map[string]struct{ windows, records, firstOpen int }{
		"before 9,000 later charges":   {1, 9_200, 0},
		"in the middle of 32 windows":  {32, 10_000, 5_000},
		"settled far beyond the limit": {1, 200_000, 50_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, rules := redisrig.Start(t), exactWindows(tt.windows)
			proxy := redisrig.StartProxy(t, server.Addr)
			storeLogs(server, tt.records, rules)
			in, elapsed := startAtNoon(t, proxy.Client())
			elapsed.Store(second)
			mark := in.take(request(alice, open, hourly)).Charges[0].Mark
			proxy.Delay(20 * time.Millisecond) // so that calls share scripts on any machine

			read := wantShortScripts(t, server.WatchScripts(func() {
				atOnce(t, open, func(i int) error {
					op := refund(1, noon+int64(tt.firstOpen+i), rules...)
					op.Charges = append(op.Charges, refund(1, mark, hourly).Charges...)
					return in.Adjust(op)
				})
			}))
			if separately := open * tt.windows * (tt.records - tt.firstOpen) * 16; read > separately/4 {
				t.Errorf("the refunds read %d bytes, and would read %d one by one; want them to share passes", read, separately)
			}
			proxy.Delay(0)
			in.wantUsed(alice, hourly, 0)
			for _, rule := range rules {
				in.wantUsed(alice, rule, int64(tt.records-open))
			}
			// The units came out of their own records, and no later one.
			elapsed.Store(hour + int64(tt.firstOpen+open-1))
			in.wantUsed(alice, rules[0], int64(tt.records-tt.firstOpen-open))
		})
	}
}

// BenchmarkOldRefunds fails 200 open requests after 9,000 later charges on an exact window,
// and reports how long the longest script held the server.
func BenchmarkOldRefunds(b *testing.B) {
	const open, later = 200, 9_000
	server := redisrig.Start(b, "slowlog-log-slower-than 0", "slowlog-max-len 100000")
	client := server.Client()
	in := start(b, client, longTimeout)
	var longest []time.Duration
	for b.Loop() {
		server.Do("FLUSHALL")
		marks := make([]int64, open+later)
		for i := range marks {
			marks[i] = in.take(request(alice, 1, exact)).Charges[0].Mark
		}
		server.Do("SLOWLOG", "RESET")
		atOnce(b, open, func(i int) error { return in.Adjust(refund(1, marks[i], exact)) })
		in.wantUsed(alice, exact, later)
		commands, err := client.SlowLogGet(b.Context(), -1).Result()
		if err != nil {
			b.Fatal(err)
		}
		var most time.Duration
		for _, command := range commands {
			if command.Args[0] == "evalsha" {
				most = max(most, command.Duration)
			}
		}
		longest = append(longest, most)
	}
	slices.Sort(longest)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest[len(longest)/2].Seconds()*1e3, "median-longest-ms")
	b.ReportMetric(longest[len(longest)-1].Seconds()*1e3, "longest-ms")
}

func TestRefundsOutlastTheirCallersWait(t *testing.T) {
	t.Parallel()
	const records, wait = 250_000, 2 * time.Second
	server := redisrig.Start(t)
	proxy := redisrig.StartProxy(t, server.Addr)
	storeLogs(server, records, []*count.Rule{exact})
	counter := redisstore.New(proxy.Client(), redisstore.WithTimeout(wait))
	redistime.Set(counter, func() int64 { return noon + second })
	in := open(t, counter)
	in.wantUsed(alice, exact, records)

	proxy.Delay(wait / 20) // the pass needs 25 round trips
	op := refund(1, noon, exact)
	if err := in.Adjust(op); err != nil || op.Charges[0].Used != records-1 {
		t.Fatalf("got %+v and %v, want the use that the refund will leave", op.Charges[0].Result, err)
	}
	in.wantUsed(alice, exact, records)
	proxy.Delay(0)
	in.Close()
	after, _ := startAtNoon(t, server.Client())
	after.wantUsed(alice, exact, records-1)
}

func TestSearchesAndCompactionKeepScriptsShort(t *testing.T) {
	t.Parallel()
	server, rules := redisrig.Start(t), exactWindows(32)
	proxy := redisrig.StartProxy(t, server.Addr)
	storeLogs(server, 20_000, rules)
	in, elapsed := startAtNoon(t, proxy.Client())
	elapsed.Store(hour + 10_500)
	in.wantUsed(alice, rules[0], 9_499)

	wantShortScripts(t, server.WatchScripts(func() {
		proxy.Delay(5 * time.Millisecond)
		atOnce(t, 60, func(int) error { return in.Take(request(alice, 9_000, rules...)) })
		proxy.Delay(0)
		for range 17 * 17 {
			elapsed.Add(1)
			in.take(request(alice, 1, rules...))
		}
	}))
	for _, rule := range rules {
		in.wantUsed(alice, rule, 9_499)
		if size, _ := strconv.Atoi(server.Do("STRLEN", fmt.Sprintf("%s:log:%016x", keyOf(alice), rule.ID))); size > 16*10_000 {
			t.Errorf("rule %d's log has %d bytes, want it compacted", rule.ID, size)
		}
	}
}

func TestAnOwnerWithManyCountersHoldsUpNobody(t *testing.T) {
	t.Parallel()
	const counters, requests = 4000, 100
	server := redisrig.Start(t)
	proxy := redisrig.StartProxy(t, server.Addr)
	var value strings.Builder
	for id := range uint64(counters) {
		value.WriteString(entry(byte(count.Fixed), 1000+id, float64(noon+hour), 1))
	}
	server.Do("SET", keyOf(alice), value.String())
	in, _ := startAtNoon(t, proxy.Client())
	in.wantUsed(alice, hourly, 0)
	proxy.Delay(50 * time.Millisecond)

	scripts := server.WatchScripts(func() {
		var flood sync.WaitGroup
		defer flood.Wait()
		flood.Go(func() { atOnce(t, requests, func(int) error { return in.Take(request(alice, 1, hourly)) }) })
		eventually(t, maxWait, "alice's first charge", func() bool { return len(server.Do("GET", keyOf(alice))) > value.Len() })
		// Its charges sort after alice's, so a script reaches them last.
		in.take(request(subject("bob"), 1, daily))
		if stored := server.Do("GET", keyOf(alice)); strings.Contains(stored, entry(byte(count.Fixed), hourly.ID, float64(noon+hour), requests)) {
			t.Error("bob was answered only after all of alice's requests")
		}
	})
	// Each request goes through 108 kB.
	if len(scripts) < requests/4 {
		t.Errorf("%d requests took %d scripts, want at most 4 in each", requests, len(scripts))
	}
	in.wantUsed(alice, hourly, requests)
}

func TestRefundsInLongLogsAgreeWithMemory(t *testing.T) {
	t.Parallel()
	for seed, records := range []int64{300, 2_000, 25_000} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		server := redisrig.Start(t)
		storeLogs(server, int(records), []*count.Rule{exact})
		remote, elapsed := startAtNoon(t, server.Client())
		memory := count.Open(memstore.New(), count.Host{Log: slog.Default(), Clock: clock.NewSystem()})
		t.Cleanup(memory.Close)
		timed := func(op *count.Op) *count.Op {
			return &count.Op{Charges: slices.Clone(op.Charges), Look: op.Look, Time: count.Instant{Steady: noon + elapsed.Load(), Wall: noon + elapsed.Load()}}
		}
		agree := func(do func(count.Backend, *count.Op) error, op *count.Op) count.Result {
			t.Helper()
			got, want := timed(op), timed(op)
			if err := do(remote, got); err != nil || do(memory, want) != nil || !slices.Equal(got.Charges, want.Charges) {
				t.Fatalf("%d records, %+v: %v\n got %+v\nwant %+v", records, op.Charges, err, got.Charges, want.Charges)
			}
			return got.Charges[0].Result
		}
		var marks []int64
		for i := range records {
			elapsed.Store(i)
			_ = memory.Adjust(timed(request(alice, 1, exact)))
			marks = append(marks, noon+i)
		}

		for round := range 150 {
			if elapsed.Add(random.Int64N(3)); round == 100 {
				elapsed.Store(hour + records/3)
			}
			marks = append(marks, agree(count.Backend.Adjust, request(alice, 1+random.Int64N(4), exact)).Mark)
			agree(count.Backend.Adjust, refund(1+random.Int64N(2), marks[random.IntN(len(marks))], exact))
			together := make([]*count.Op, random.IntN(6))
			for i := range together {
				together[i] = refund(1+random.Int64N(2), marks[random.IntN(len(marks))], exact)
				_ = memory.Adjust(timed(together[i]))
			}
			atOnce(t, len(together), func(i int) error { return remote.Adjust(together[i]) })
			small := *exact
			small.Limit = 1 + random.Int64N(records)
			agree(count.Backend.Take, &count.Op{Look: true, Charges: request(alice, 1, &small).Charges})
		}
	}
}

func TestLogEndsAtItsLastRecordThatHoldsAnything(t *testing.T) {
	t.Parallel()
	const records = 11_000
	server := redisrig.Start(t)
	storeLogs(server, records, []*count.Rule{exact})
	in, elapsed := startAtNoon(t, server.Client())
	elapsed.Store(second)
	// This takes two scripts, and the first leaves record 5 empty.
	if err := in.Adjust(refund(1, noon+5, exact)); err != nil {
		t.Fatal(err)
	}
	for from := records - 1000; from >= 0; from -= 1000 {
		first := max(from, 6)
		atOnce(t, from+1000-first, func(i int) error { return in.Adjust(refund(1, noon+int64(first+i), exact)) })
	}
	if got, want := in.take(request(alice, 0, exact)).Charges[0].Result, (count.Result{Fits: true, Used: 5, Reset: hour + 4 - second}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestSearchesForMissingCountersCountAsWork(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	var value strings.Builder
	for id := range uint64(1000) {
		value.WriteString(entry(byte(count.Fixed), 1000+id, float64(noon+hour), 1))
	}
	server.Do("SET", keyOf(alice), value.String())
	in, _ := startAtNoon(t, server.Client())
	in.wantUsed(alice, hourly, 0)
	server.Do("CONFIG", "RESETSTAT")
	// The first look goes through 27 kB for each of its limits, which is more than an owner's turn.
	look := func() redisstore.Step { return redisstore.Step{Op: request(alice, 0, exactWindows(20)...)} }
	in.inOneScript(look(), look())
	if scripts := statistic(server, "cmdstat_evalsha:calls="); scripts != 2 {
		t.Errorf("the looks took %v scripts, want the second postponed to one of its own", scripts)
	}
}
