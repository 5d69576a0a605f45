package tiers_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/tiers"
)

func TestSubscriptionsAreReadAndWritten(t *testing.T) {
	wantRoundTrip(t, parse(t, sample(t, "subscriptions")))
}

func TestFaultsInSubscriptions(t *testing.T) {
	limit := func(fields string) string { return head + "  pro:\n    limits: [{name: a, limit: 5, " + fields + "}]" }
	quota := func(fields string) string { return limit("algorithm: quota, period: day, " + fields) }
	override := func(lines string) string { return head + "overrides:\n  - account: a\n    " + lines }
	for text, want := range map[string]string{
		quota("per_seat: true, by: ip"):       `line 6: tier "pro", limit "a": per_seat: a limit by "ip" belongs to no customer`,
		quota("per_seat: true, by: ip+agent"): `per_seat: a limit by "ip+agent"`,
		quota("per_seat: true, by: all"):      "remove per_seat, or count by caller or account",
		quota("per_seat: true, by: team"):     `by: "team" is unknown`,
		quota("per_seat: 5"):                  `per_seat: "5" is neither true nor false`,
		quota("max_overage: 5, by: 'key:k'"):  `max_overage: a limit by "key:k"`,
		quota("max_overage: -1"):              "max_overage: -1 is out of range",

		limit("algorithm: sliding_window, window: 1m, per_seat: true"): "per_seat: it is true, yet an exact sliding window",
		limit("algorithm: fixed_window, window: 1m, max_overage: 5"):   `max_overage: "5" does not fit the algorithm fixed_window`,

		override("seats: 0"):                                                  `line 7: override for account "a": seats: 0 is out of range; use 1 to`,
		override("next: free"):                                                `line 7: override for account "a": next: found "free"; write key: value pairs, such as {at:`,
		override("next: {tier: free}"):                                        `line 7: override for account "a": next.at: it is missing`,
		override("next: {at: soon, seats: 2}"):                                `next.at: "soon" is not a date`,
		override("next: {at: 2027-03-01}"):                                    "next: nothing changes at 2027-03-01T00:00:00Z",
		override("next: {at: 2027-03-01, seats: -1}"):                         "next.seats: -1 is out of range",
		override("next:\n      at: 2027-03-01\n      tier: tin"):              `line 9: override for account "a": next.tier: there is no tier "tin"`,
		override("expires: 2027-01-01\n    next: {at: 2027-03-01, seats: 2}"): "line 8: temporary override for account \"a\": next: an override that expires cannot",

		override("extras: [{name: burst, add: 0}]"):                                  `line 7: override for account "a", extra "burst": add: 0 is out of range; use 1 to`,
		override("extras: [{name: burst, add: -5}]"):                                 "add: -5 is out of range",
		override("extras: [{name: burst}]"):                                          "add: the extra changes nothing",
		override("extras: [{name: burst, max_overage: lots}]"):                       `max_overage: "lots" is not a whole number`,
		override("extras: [{add: 5}]"):                                               "extra 1: name: the name is missing",
		override("extras: [burst]"):                                                  `extra 1: found "burst"`,
		override("extras: [{name: serch.burst, add: 5}]"):                            `there is no policy "serch"`,
		override("extras:\n      - {name: a, add: 1}\n      - {name: A, add: 2}"):    `line 9: override for account "a", extra "a": name: "a" is used twice`,
		override("expires: 2027-01-01\n    extras: [{name: burst, max_overage: 0}]"): "max_overage: 0 is on an override that expires",
	} {
		if problems := problemsOf(t, text); len(problems) != 1 || !strings.Contains(problems.Error(), want) {
			t.Errorf("got %v\nwant one problem with %s", problems, want)
		}
	}
}

func TestNegativeAmountsBuiltInGo(t *testing.T) {
	c := parse(t, sample(t, "subscriptions"))
	c.Tiers["pro"].Limits[1].MaxOverage = -1
	o := &c.Overrides[0]
	o.Seats, o.Next.Seats, o.Extras[0].Add, *o.Extras[0].MaxOverage = -1, -1, -1, -1
	var fields []string
	for _, p := range problemsIn(t, c.Validate()) {
		fields = append(fields, p.Field)
	}
	if got, want := strings.Join(fields, " "), "max_overage seats next.seats add max_overage"; got != want {
		t.Errorf("faulty fields: %s, want %s", got, want)
	}
}

func TestAsOf(t *testing.T) {
	at := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	for next, want := range map[tiers.Scheduled]tiers.Override{
		{}:                     {Tier: "pro", Seats: 12},
		{At: at, Tier: "free"}: {Tier: "free", Seats: 12},
		{At: at, Seats: 5}:     {Tier: "pro", Seats: 5},
	} {
		o := tiers.Override{Tier: "pro", Seats: 12, Next: next}
		if got := o.AsOf(at.Add(-time.Microsecond)); !reflect.DeepEqual(got, o) {
			t.Errorf("just before: %+v, want %+v", got, o)
		}
		if got := o.AsOf(at); !reflect.DeepEqual(got, want) {
			t.Errorf("at the time: %+v, want %+v", got, want)
		}
	}
}
