package rules_test

import (
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
)

// Redis holds counters under these IDs, so an upgrade that changed one would lose its use.
func TestTheIDsOfCountersNeverChange(t *testing.T) {
	const monthly = 0x53e147aa61ee2cd3
	for limit, want := range map[string]uint64{
		"name: monthly, algorithm: quota, limit: 5, period: month, by: account":                                                      monthly,
		"name: monthly, algorithm: quota, limit: 9, period: month, by: account, per_seat: true, max_overage: 1, unit: 'meter:words'": monthly,
		"name: burst, algorithm: token_bucket, limit: 5, window: 1m":                                                                 0x364b225c11c4a296,
		"name: wide, algorithm: sliding_window, limit: 5, window: 1m, segments: 6, by: ip":                                           0x53ebcd2af21db36e,
		"name: tries, algorithm: fixed_window, limit: 5, window: 1h, by: 'key:user', hidden: true":                                   0xbd4b7206fdc4ced3,
	} {
		if got := rulestest.Set(t, limit).Limits[0].Rule.ID; got != want {
			t.Errorf("%s: the ID is %#x, want %#x", limit, got, want)
		}
	}
	if got := count.RestartedID(monthly, 1803902400000000); got != 0x031a4918d0d39cd3 {
		t.Errorf("after a restart the ID is %#x", got)
	}
}
