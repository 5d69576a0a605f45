package redisstore_test

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/redistime"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

// noon is when the fixture's timeline begins.
var noon = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC).UnixMicro()

var (
	aliceLog     = keyOf(alice) + ":log:0000000000000003"
	alicePermits = keyOf(alice) + ":permits:0000000000000005"
)

// startAtNoon returns an instance and its clock, in microseconds after noon.
func startAtNoon(t testing.TB, client redis.UniversalClient) (*instance, *atomic.Int64) {
	var elapsed atomic.Int64
	// Some tests queue dozens of long scripts, which one call must wait out on a busy machine.
	counter := redisstore.New(client, redisstore.WithTimeout(2*time.Minute))
	redistime.Set(counter, func() int64 { return noon + elapsed.Load() })
	return open(t, counter), &elapsed
}

// fixture returns the commands that load the stored state in a file of testdata.
func fixture(t testing.TB, name string) (commands [][]string) {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			value, err := hex.DecodeString(words[len(words)-1])
			if err != nil {
				t.Fatal(err)
			}
			commands = append(commands, append(words[:len(words)-1], string(value)))
		}
	}
	return commands
}

func TestStoredStateStillOpens(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	for _, command := range fixture(t, "v1.txt") {
		server.Do(command...)
	}
	in, clock := startAtNoon(t, server.Client())
	clock.Store(60 * second)
	segmented := &count.Rule{ID: 6, Kind: count.Sliding, Limit: 100, Window: hour, Segment: hour / 4}

	if err := in.Reset([]count.Reset{{Owner: alice, Generation: 7}}); err != nil { // applied before, so it must do nothing
		t.Fatal(err)
	}
	want := map[*count.Rule]count.Result{
		hourly:    {Used: 40, Wait: hour - 60*second, Reset: hour - 60*second},
		bucket:    {Used: 40, Wait: 3*hour - 60*second, Reset: 40*hour - 60*second},
		exact:     {Used: 40, Wait: hour - 59*second, Reset: hour - 41*second},
		segmented: {Used: 40, Wait: hour - 60*second, Reset: hour - 60*second},
		daily:     {Used: 40, Wait: 12*hour - 60*second, Reset: 12*hour - 60*second, Mark: noon + 12*hour},
	}
	for rule, want := range want {
		if got := in.take(request(alice, rule.Limit-37, rule)).Charges[0].Result; got != want {
			t.Errorf("rule %d stands at %+v, want %+v", rule.ID, got, want)
		}
	}
	in.wantUsed(alice, oneOnly, 1)
	in.wantUsed(count.Owner{Kind: count.AppKey, Name: "{odd name}"}, hourly, 5)
}

func TestStoredSharesStillOpen(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	for _, command := range fixture(t, "v1-shares.txt") {
		server.Do(command...)
	}
	in, clock := startAtNoon(t, server.Client())
	for _, step := range []struct {
		at, used int64
		answer   count.Answer
	}{
		{9 * second, 135, count.Applied | count.Shared},
		// The other limiter's share has lapsed. The use that is never recorded stays.
		{11 * second, 105, count.Applied},
	} {
		clock.Store(step.at)
		statements := []count.Statement{{
			RuleID: daily.ID, Owner: alice, End: noon + 12*hour,
			HasReading: true, Reading: count.Reading{HasRow: true, Start: noon - 12*hour, Used: 100, MayLower: true},
		}}
		if err := in.Reconcile(statements); err != nil || statements[0].Answer != step.answer {
			t.Fatalf("after %d µs the answer is %d and %v, want %d", step.at, statements[0].Answer, err, step.answer)
		}
		in.wantUsed(alice, daily, step.used)
	}
	if in.logged("did not write") > 0 {
		t.Error("it was reported as damage")
	}
}

func entry(kind byte, ruleID uint64, numbers ...float64) string {
	packed := binary.LittleEndian.AppendUint16(nil, uint16(11+8*len(numbers)))
	packed = binary.BigEndian.AppendUint64(append(packed, kind), ruleID)
	for _, n := range numbers {
		packed = binary.LittleEndian.AppendUint64(packed, math.Float64bits(n))
	}
	return string(packed)
}

func TestEntriesOfLaterReleasesAreKeptUntilTheyExpire(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in, clock := startAtNoon(t, server.Client())
	unknown, longer := entry(99, 1, float64(noon+second), 1, 2), entry(byte(count.Fixed), hourly.ID, float64(noon+hour), 5, 42)
	server.Do("SET", keyOf(alice), unknown+longer)
	for _, kept := range []bool{true, false} {
		in.take(request(alice, 1, hourly, bucket))
		if strings.Contains(server.Do("GET", keyOf(alice)), unknown) != kept {
			t.Errorf("after %d µs, want the unknown entry kept: %t", clock.Load(), kept)
		}
		clock.Add(second)
	}
	in.wantUsed(alice, hourly, 7)
	if in.logged("did not write") > 0 {
		t.Error("it was reported as damage")
	}
}

func TestForeignDataIsReplaced(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	for _, command := range [][]string{
		{"SET", keyOf(alice), "someone else's text, long enough to look like an entry"},
		{"SET", keyOf(alice), entry(byte(count.Fixed), hourly.ID, float64(noon+hour), math.NaN())},
		{"SET", alicePermits, "text"},
		{"RPUSH", aliceLog, "item"},
		{"RPUSH", keyOf(alice), "item"},
	} {
		server.Do("FLUSHALL")
		in, clock := startAtNoon(t, server.Client())
		for range 17 {
			clock.Add(1)
			in.take(request(alice, 1, exact))
		}
		server.Do("DEL", command[1])
		server.Do(command...)

		op := request(alice, 1, hourly, exact, oneOnly)
		op.Charges = append(op.Charges, request(everyone, 1, hourly).Charges...)
		if !in.take(op).Allowed {
			t.Errorf("after %q the request was refused: %+v", command, op.Charges)
		}
		in.wantUsed(alice, hourly, 1)
		in.wantUsed(everyone, hourly, 1)
		// MGET does not tell a key of another type from a missing one.
		if silent := command[0] == "RPUSH" && command[1] == keyOf(alice); !silent && in.logged(command[1]+"\n") != 1 {
			t.Errorf("after %q the key was not logged once", command)
		}
	}
}

func TestEvictedLogForgivesOnlyItsOwnRecords(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in, clock := startAtNoon(t, server.Client())
	// Records leave the owner's key 17 at a time.
	for _, want := range []int64{3, 6} {
		for range 20 {
			clock.Add(1)
			in.take(request(alice, 1, exact))
		}
		server.Do("DEL", aliceLog)
		in.wantUsed(alice, exact, want)
	}
}

func TestLongLogCostsLittleAndIsCompacted(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	in, clock := startAtNoon(t, server.Client())
	const limit, requests = 1000, 3500
	rule := &count.Rule{ID: exact.ID, Kind: count.Sliding, Limit: limit, Window: limit * second, Segment: 1}
	for range requests {
		clock.Add(second)
		in.take(request(alice, 1, rule))
	}
	in.wantUsed(alice, rule, limit)
	if reads := statistic(server, "cmdstat_getrange:calls="); reads > 1.1*requests {
		t.Errorf("%d requests read the log %v times", requests, reads)
	}
	if size := len(server.Do("GET", aliceLog)); size > 16*(2*limit+50) {
		t.Errorf("a log of %d live records has %d bytes", limit, size)
	}
}

// FuzzStoredState checks that no bytes in an owner's keys make the script fail,
// give numbers out of range, or touch another owner in the same call.
func FuzzStoredState(f *testing.F) {
	stored := map[string]string{}
	for _, command := range fixture(f, "v1.txt") {
		stored[command[1]] = command[len(command)-1]
	}
	f.Add(stored[keyOf(alice)], stored[aliceLog], uint32(60))
	f.Add(stored[keyOf(alice)], stored[aliceLog][:100], uint32(3605))
	f.Add(stored[keyOf(alice)][:70], "", uint32(0))
	f.Add(fixture(f, "v1-shares.txt")[0][2], "", uint32(2))
	later := float64(noon + hour)
	for _, odd := range []float64{math.NaN(), math.Inf(1), -1, 0, 0.5, 1.5, 1000, 1e15, 1e300} {
		f.Add(entry(1, bucket.ID, later, odd, odd, odd, odd)+entry(3, hourly.ID, later, odd)+entry(128, 0, later), "", uint32(1))
		f.Add(entry(2, exact.ID, later, odd, 0, odd, later-1, odd), stored[aliceLog], uint32(1))
		f.Add(entry(2, exact.ID, later, 5, 0, 0, odd, odd, float64(noon), odd)+entry(5, daily.ID, odd, 1), "", uint32(1))
		f.Add(entry(3, hourly.ID, later, 1)+entry(1, bucket.ID, odd, 1, odd, float64(noon), 1)+entry(5, daily.ID, later, odd), "", uint32(1))
		f.Add(entry(5, daily.ID, later, 3)+entry(129, daily.ID, later, odd, odd, odd, 1, odd, 1, odd, odd, odd, odd), "", uint32(2))
		f.Add(entry(129, daily.ID, later, 1, 1, 1, 1, 1, 1, 1, odd)+entry(5, daily.ID, later, 3), "", uint32(2))
	}

	client := redisrig.Start(f).Client()
	f.Fuzz(func(t *testing.T, value, log string, seconds uint32) {
		if _, err := client.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
			pipe.FlushAll(t.Context())
			return pipe.MSet(t.Context(), keyOf(alice), value, aliceLog, log).Err()
		}); err != nil {
			t.Fatal(err)
		}
		in, clock := startAtNoon(t, client)
		clock.Store(int64(seconds%100_000) * second)
		bystander := count.Charge{Rule: &count.Rule{ID: 9, Kind: count.Fixed, Limit: 9, Window: hour}, Owner: everyone, Cost: 1}

		// Two of these requests in one script meet its shortcut.
		if seconds%2 == 1 {
			in.take(&count.Op{Look: true, Charges: request(everyone, 1, daily).Charges}) // to learn the server's day
			steps := []redisstore.Step{takeStep(hourly, bucket, daily), takeStep(hourly, bucket, daily)}
			in.inOneScript(steps...)
			for _, c := range append(steps[0].Charges, steps[1].Charges...) {
				if c.Used < 0 || c.Used > count.MaxUsed || c.Reset < 0 || c.Reset > 1<<53 {
					t.Fatalf("rule %d: %+v", c.Rule.ID, c.Result)
				}
			}
		}

		var spent int64
		for _, cost := range []int64{9_990, 1, -1, 1} {
			op := request(alice, cost, hourly, bucket, exact, daily)
			op.Charges[3].Epoch = int64(seconds % 3)
			op.Charges = append(op.Charges, bystander)
			act := in.Take
			if cost < 0 {
				act, op.Allowed = in.Adjust, true
				for i := range op.Charges {
					op.Charges[i].Mark = noon + int64(seconds%20)*second
				}
			}
			if err := act(op); err != nil {
				t.Fatal(err)
			}
			if op.Allowed {
				spent++
			}
			for _, c := range op.Charges {
				if c.Used < 0 || c.Used > count.MaxUsed || c.Wait < 0 || c.Wait > 1<<53 || c.Reset < 0 || c.Reset > 1<<53 {
					t.Fatalf("rule %d reports %+v", c.Rule.ID, c.Result)
				}
			}
		}
		in.wantUsed(everyone, bystander.Rule, spent)

		statement := count.Statement{
			RuleID: daily.ID, Owner: alice, End: noon + 48*hour, Epoch: 2, Share: 1, Generation: math.MaxInt64,
			HasReading: true, Reading: count.Reading{HasRow: true, Used: 7, MayLower: true},
		}
		if err := in.Reconcile([]count.Statement{statement}); err != nil {
			t.Fatal(err)
		}
		if c := in.take(request(alice, 0, daily)).Charges[0]; c.Used < 0 || c.Used > count.MaxUsed {
			t.Fatalf("after a statement, the quota reports %+v", c.Result)
		}
		if err := in.Reset([]count.Reset{{Owner: alice, Generation: math.MaxInt64}}); err != nil {
			t.Fatal(err)
		}
	})
}
