package tiers_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

type limits = []limiter.Limit

func TestTheMeteredFixtureOpensWhole(t *testing.T) {
	const input, output = "meter:input_tokens", "meter:output_tokens"
	bucket := func(name string, amount int64, unit limiter.Unit) limiter.Limit {
		return limiter.Limit{Name: name, Algorithm: limiter.TokenBucket, Amount: amount, Window: time.Minute, Unit: unit}
	}
	monthly := func(amount int64) limiter.Limit {
		return limiter.Limit{Name: "monthly", Algorithm: limiter.Quota, Amount: amount, Period: limiter.Month, By: limiter.ByAccount, Unit: output}
	}
	wantEqual(t, parse(t, sample(t, "metered")), &tiers.Catalog{
		DefaultTier: "free",
		Tiers: map[string]tiers.Tier{
			"anonymous": {Deny: true},
			"free":      {Limits: limits{bucket("requests", 20, ""), monthly(100_000)}},
			"pro": {Rank: 1, Limits: limits{
				bucket("requests", 600, ""), monthly(50_000_000),
				{Name: "daily", Algorithm: limiter.Quota, Amount: 5_000_000, Period: limiter.Day, Unit: output, Shadow: true, Hidden: true},
			}},
			"suspended": {Rank: 9, Deny: true},
		},
		Policies: map[string]tiers.Policy{
			"billing": {AllowDenied: true, Skip: []string{"monthly"}},
			"export": {
				Limits: limits{{Name: "running", Algorithm: limiter.Concurrency, Amount: 2}},
				Tiers:  map[string]tiers.PolicyTier{"free": {Deny: true}},
			},
			"model-large": {Deny: true, Tiers: map[string]tiers.PolicyTier{"pro": {Limits: limits{
				bucket("input", 400_000, input), bucket("output", 80_000, output),
				{Name: "pool", Algorithm: limiter.Concurrency, Amount: 200, By: limiter.ByAll, Hidden: true},
			}}}},
			"reactivate": {Deny: true, AllowDenied: true, Tiers: map[string]tiers.PolicyTier{"suspended": {Unlimited: true}}},
			"retired":    {Deny: true},
		},
		Overrides: []tiers.Override{
			{Customer: tiers.Customer{Account: "acme"}, Tier: "pro", Limits: limits{
				{Name: "model-large.images", Algorithm: limiter.FixedWindow, Amount: 50, Window: time.Hour, Unit: "meter:images", Hidden: true},
			}},
			{Customer: tiers.Customer{Account: "late"}, Tier: "suspended"},
		},
	})
}

func TestTheSubscriptionsFixtureOpensWhole(t *testing.T) {
	monthly := func(amount int64, perSeat bool, maxOverage int64) limiter.Limit {
		return limiter.Limit{Name: "monthly", Algorithm: limiter.Quota, Amount: amount, Period: limiter.Month, By: limiter.ByAccount, PerSeat: perSeat, MaxOverage: maxOverage}
	}
	account := func(name string) tiers.Customer { return tiers.Customer{Account: name} }
	date := func(month time.Month, day, hour int) time.Time {
		return time.Date(2097, month, day, hour, 0, 0, 0, time.UTC)
	}
	wantEqual(t, parse(t, sample(t, "subscriptions")), &tiers.Catalog{
		DefaultTier: "free",
		Tiers: map[string]tiers.Tier{
			"free": {Limits: limits{monthly(1000, false, 0)}},
			"pro": {Rank: 1, Limits: limits{
				{Name: "requests", Algorithm: limiter.TokenBucket, Amount: 600, Refill: 60, Window: time.Minute, PerSeat: true}, monthly(50_000, true, 20_000),
			}},
			"starter": {Limits: limits{monthly(10_000, false, 2500)}},
		},
		Policies: map[string]tiers.Policy{"search": {Limits: limits{
			{Name: "burst", Algorithm: limiter.SlidingWindow, Amount: 30, Window: time.Minute, Segments: 6, By: limiter.ByAccount, PerSeat: true},
		}}},
		Overrides: []tiers.Override{
			{
				Customer: account("acme"), Tier: "pro", Seats: 12, Next: tiers.Scheduled{At: date(3, 1, 0), Tier: "starter", Seats: 5},
				Extras: []tiers.Extra{{Name: "monthly", Add: 1500, MaxOverage: new(int64(5000))}, {Name: "search.burst", Add: 10}},
			},
			{Customer: account("acme"), Expires: date(2, 1, 0), Extras: []tiers.Extra{{Name: "monthly", Add: 25_000}}},
			{Customer: account("capped"), Extras: []tiers.Extra{{Name: "monthly", MaxOverage: new(int64(0))}}},
			{Customer: account("leaving"), Next: tiers.Scheduled{At: date(6, 30, 12), Tier: "free"}},
			{Customer: account("small"), Seats: 3},
			{
				Customer: tiers.Customer{Subject: "alice"}, Extras: []tiers.Extra{{Name: "exports", Add: 2}},
				Limits: limits{{Name: "exports", Algorithm: limiter.Quota, Amount: 20, Period: limiter.Day, PerSeat: true, MaxOverage: 5}},
			},
		},
	})
}

// noteFields adds each exported field below v to isSet, as true if any value of it is not zero.
func noteFields(v reflect.Value, isSet map[string]bool) {
	switch v.Kind() {
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			noteFields(element, isSet)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name := v.Type().Name() + "." + field.Name; field.IsExported() {
				isSet[name] = isSet[name] || !value.IsZero()
				noteFields(value, isSet)
			}
		}
	default:
	}
}

func TestEveryFieldOfACatalogIsInAFixture(t *testing.T) {
	isSet := map[string]bool{}
	for _, name := range []string{"reference", "saas", "metered", "subscriptions", "../../store/gormstore/testdata/everything"} {
		noteFields(reflect.ValueOf(*parse(t, sample(t, name))), isSet)
	}
	if !isSet["Scheduled.Seats"] || !isSet["Queue.Size"] {
		t.Fatalf("the innermost fields were not reached: %v", isSet)
	}
	for name, set := range isSet {
		if !set {
			t.Errorf("no fixture has %s; add a new one to testdata", name)
		}
	}
}
