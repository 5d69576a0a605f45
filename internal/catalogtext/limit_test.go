package catalogtext

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
)

// fields reads "key=value;key=value".
func fields(text string) map[string]string {
	m := map[string]string{}
	for pair := range strings.SplitSeq(text, ";") {
		key, value, _ := strings.Cut(pair, "=")
		m[key] = value
	}
	return m
}

func TestParseLimit(t *testing.T) {
	tests := []struct {
		text     string
		want     limiter.Limit
		describe string
	}{
		{
			"name= Burst ;algorithm=Token-Bucket;limit=100;refill=20;window=10 seconds;by=Key: User;unit=Requests;refund=5XX, 404,5xx;queue.size=2;queue.order=NewestFirst;queue.max_wait=1m",
			limiter.Limit{
				Name: "burst", Algorithm: limiter.TokenBucket, Amount: 100, Refill: 20, Window: 10 * time.Second, By: "key:user",
				Unit: limiter.UnitRequests, Refund: []string{"5xx", "404"},
				Queue: limiter.Queue{Size: 2, Order: limiter.NewestFirst, MaxWait: time.Minute},
			},
			"100, refilling 20 per 10s",
		},
		{
			"algorithm=token_bucket;limit=0;window=1ms;refill=;period= ;shadow=;queue.size=",
			limiter.Limit{Algorithm: limiter.TokenBucket, Window: time.Millisecond}, "0 per 1ms",
		},
		{
			"algorithm=sliding window;limit=1e12;window=1s;segments=1000;by=IP + Agent",
			limiter.Limit{Algorithm: limiter.SlidingWindow, Amount: 1e12, Window: time.Second, Segments: 1000, By: limiter.ByIPAgent},
			"1,000,000,000,000 per 1s, sliding",
		},
		{
			"algorithm=sliding_window;limit=10000;window=3650d;queue.size=100000",
			limiter.Limit{Algorithm: limiter.SlidingWindow, Amount: 10000, Window: 3650 * day, Queue: limiter.Queue{Size: 100000}},
			"10,000 per 3650d, sliding",
		},
		{
			"algorithm=concurrency;limit=3;queue.size=0;queue.order=oldest_first",
			limiter.Limit{Algorithm: limiter.Concurrency, Amount: 3, Queue: limiter.Queue{Order: limiter.OldestFirst}}, "3 at once",
		},
		{
			"algorithm=quota;limit=5;period=Day;timezone=america/new york;shadow=yes",
			limiter.Limit{Algorithm: limiter.Quota, Amount: 5, Period: limiter.Day, Timezone: "America/New_York", Shadow: true},
			"5 per day (America/New_York)",
		},
		{
			"algorithm=quota;limit=5;period=week;timezone=utc",
			limiter.Limit{Algorithm: limiter.Quota, Amount: 5, Period: limiter.Week, Timezone: "UTC"}, "5 per week (UTC)",
		},
		{"algorithm=quota;limit=5;period=year", limiter.Limit{Algorithm: limiter.Quota, Amount: 5, Period: limiter.Year}, "5 per year"},
	}
	for _, tt := range tests {
		for _, from := range []map[string]string{fields(tt.text), LimitFields(tt.want)} {
			if got, errs := ParseLimit(from); errs != nil || !reflect.DeepEqual(got, tt.want) {
				t.Errorf("ParseLimit(%v) = %+v, %v; want %+v", from, got, errs, tt.want)
			}
		}
		if got := Describe(tt.want); got != tt.describe {
			t.Errorf("Describe(%s) = %q, want %q", tt.text, got, tt.describe)
		}
	}
}

func TestOneMistakeGivesOneError(t *testing.T) {
	const (
		bucket  = "algorithm=token_bucket;limit=5;window=1s;"
		sliding = "algorithm=sliding_window;limit=5;window=1s;"
		quota   = "algorithm=quota;limit=5;period=day;"
		permits = "algorithm=concurrency;limit=5;"
	)
	for text, want := range map[string]string{
		bucket + "algorithm=":                 "algorithm: the algorithm is missing",
		bucket + "algorithm=leaky":            `algorithm: "leaky" is unknown; use token_bucket,`,
		bucket + "limit=":                     "limit: the amount is missing",
		bucket + "limit=-1":                   "limit: -1 is out of range",
		bucket + "refill=0":                   "refill: 0 is out of range; use 1 to",
		bucket + "window=":                    "window: token_bucket needs a window",
		bucket + "window=60":                  `window: "60" is ambiguous`,
		bucket + "window=0s":                  `window: "0s" is no time`,
		bucket + "window=999us":               "window: 999us is out of range",
		bucket + "window=3650d1ms":            "window: 3650d1ms is out of range",
		bucket + "window=1.5ms":               "window: 1ms500us is not a whole number of milliseconds",
		bucket + "segments=2":                 `segments: "2" does not fit`,
		bucket + "period=day":                 `period: "day" does not fit`,
		bucket + "timezone=UTC":               `timezone: "UTC" does not fit`,
		bucket + "by=user":                    `by: "user" is unknown; use caller, account, ip, ip+agent, all or key:NAME`,
		bucket + "by=key:":                    `by: in "key:", the name is missing`,
		bucket + "by=key:a b":                 `by: in "key:a b", "a b" is not a valid name`,
		bucket + "unit=tokens":                `unit: "tokens" is unknown`,
		bucket + "refund=404,600":             `refund: "600" is not a status`,
		bucket + "refund=099":                 `refund: "099" is not a status`,
		bucket + "refund=40x":                 `refund: "40x" is not a status`,
		bucket + "refund=4x4":                 `refund: "4x4" is not a status`,
		bucket + "shadow=2":                   `shadow: "2" is neither`,
		bucket + "shadow=1;queue.size=1":      "queue.size: a queue does not fit a shadow limit",
		bucket + "queue.size=100001":          "queue.size: 100001 is out of range",
		bucket + "queue.max_wait=1s":          "queue.size: the queue has no size",
		bucket + "queue.size=1;queue.order=x": `queue.order: "x" is unknown`,
		bucket + "queue.max_wait=0s":          `queue.max_wait: "0s" is no time`,
		bucket + "burst=1":                    "burst: a limit has no such field",
		sliding + "refill=1":                  `refill: "1" does not fit`,
		sliding + "limit=10001":               "limit: 10001 is above 10,000",
		sliding + "limit=10001;segments=0":    "segments: 0 is out of range",
		sliding + "segments=1001":             "segments: 1001 is out of range",
		sliding + "window=10ms;segments=11":   "segments: 11 segments of 10ms would each be under 1ms; use at most 10",
		quota + "period=":                     "period: a quota needs a period",
		quota + "period=hour":                 `period: "hour" is unknown`,
		quota + "window=1d":                   `window: "1d" does not fit`,
		quota + "timezone=Local":              `timezone: "Local" differs`,
		quota + "timezone=localtime":          `timezone: "localtime" is not a known`,
		quota + "timezone=Mars/Olympus":       `timezone: "Mars/Olympus" is not a known`,
		quota + "timezone=Europe/../UTC":      `timezone: "Europe/../UTC" is not a known`,
		permits + "window=1s":                 `window: "1s" does not fit`,
		permits + "unit=cost":                 `unit: "cost" does not fit`,
		permits + "refund=5xx":                `refund: "5xx" does not fit`,
	} {
		if _, errs := ParseLimit(fields(text)); len(errs) != 1 || !strings.HasPrefix(errs[0].Error(), want) {
			t.Errorf("%s\n got %q\nwant %q", text, errs, want)
		}
	}
}

func TestCheckLimitRefusesWhatTextCannotSpell(t *testing.T) {
	var got []string
	for _, e := range CheckLimit(limiter.Limit{
		Algorithm: "Token_Bucket", Amount: -1, Refill: -1, Window: -time.Second, Segments: -1, Timezone: "utc",
		By: "key:User", Refund: []string{"404", "404"}, Queue: limiter.Queue{Size: -1, MaxWait: -1},
	}) {
		got = append(got, e.Field)
	}
	if want := "algorithm limit refill window segments timezone by refund queue.size queue.max_wait"; strings.Join(got, " ") != want {
		t.Errorf("faulty fields are %v, want %s", got, want)
	}
}
