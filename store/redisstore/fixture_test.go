package redisstore_test

import (
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
)

func TestAStoredAuditAndAWaitersMarkStillOpen(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	for _, command := range fixture(t, "v1-audit.txt") {
		server.Do(command...)
	}
	in, clock := startAtNoon(t, server.Client())
	for _, step := range []struct {
		name              string
		at, recorded, age int64
		used              int64
		answer            count.Answer
	}{
		{"a reading that is older than the stored one ends no audit", 3 * second, 10, 2 * second, 141, count.Applied | count.Shared | count.Auditing},
		{"the audit is not due", 5 * second, 80, 0, 141, count.Applied | count.Shared | count.Auditing},
		{"it is due 4 s after it was stored", 6 * second, 80, 0, 121, count.Applied | count.Shared},
		{"one share has lapsed", 11 * second, 80, 0, 114, count.Applied | count.Shared},
		{"both have", 13 * second, 80, 0, 80, count.Applied},
	} {
		clock.Store(step.at)
		statements := []count.Statement{{
			RuleID: daily.ID, Owner: alice, End: noon + 12*hour,
			HasReading: true, Reading: count.Reading{HasRow: true, Start: noon - 12*hour, Used: step.recorded, Age: step.age, MayLower: true},
		}}
		err := in.Reconcile(statements)
		if used := in.used(alice, daily); err != nil || statements[0].Answer != step.answer || used != step.used {
			t.Fatalf("%s: the answer is %d and %v, with %d used; want %d, with %d", step.name, statements[0].Answer, err, used, step.answer, step.used)
		}
	}

	in.wantUsed(alice, oneOnly, 1)
	in.free(in.take(request(alice, 1, &count.Rule{ID: oneOnly.ID, Kind: count.Concurrency, Limit: 2})))
	if notices := statistic(server, "cmdstat_publish:calls="); notices != 1 {
		t.Errorf("a release published %v notices, want one for the stored waiter", notices)
	}
	if in.logged("did not write") > 0 {
		t.Error("it was reported as damage")
	}
}
