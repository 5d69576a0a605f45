package tiers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

func permits(names ...string) []limiter.Limit {
	var limits []limiter.Limit
	for _, name := range names {
		limits = append(limits, limiter.Limit{Name: name, Algorithm: limiter.Concurrency, Amount: 1})
	}
	return limits
}

func numbered(n int) []limiter.Limit {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("l", i)
	}
	return permits(names...)
}

func TestValidateNormalisesNothing(t *testing.T) {
	build := func() *tiers.Catalog {
		return &tiers.Catalog{
			DefaultTier: "Free",
			Tiers: map[string]tiers.Tier{
				"free": {Limits: []limiter.Limit{{Name: "Burst", Algorithm: limiter.FixedWindow, Amount: 5, Window: 60}}},
				"Gold": {Unlimited: true},
			},
			Policies:  map[string]tiers.Policy{"a b": {}},
			Overrides: []tiers.Override{{}},
		}
	}
	c := build()
	wantEqual(t, withoutMessages(problemsIn(t, c.Validate())), []tiers.Problem{
		{Field: "default_tier"},
		{Tier: "Gold", Field: "name"},
		{Tier: "free", Limit: "Burst", LimitNumber: 1, Field: "name"},
		{Tier: "free", Limit: "Burst", LimitNumber: 1, Field: "window"},
		{Policy: "a b", Field: "name"},
		{OverrideNumber: 1, Field: "subject"},
	})
	wantEqual(t, c, build())
}

func TestValidateNil(t *testing.T) {
	wantEqual(t, len(problemsIn(t, (*tiers.Catalog)(nil).Validate())), 1)
}

func TestValidateOverride(t *testing.T) {
	c := parse(t, sample(t, "saas"))
	acme := tiers.Customer{Account: "acme"} // which has both of its overrides already
	tests := []struct {
		name     string
		override tiers.Override
		field    string
	}{
		{"expired", tiers.Override{Customer: acme, Expires: time.Unix(1, 1)}, ""},
		{"new limit in a policy", tiers.Override{Customer: acme, Limits: permits("billing.extra", "extra")}, ""},
		{"at every bound", tiers.Override{Customer: tiers.Customer{Subject: strings.Repeat("\x00", 1024)}, Note: strings.Repeat("é", 2048), Limits: numbered(32)}, ""},
		{"long account", tiers.Override{Customer: tiers.Customer{Account: strings.Repeat("a", 1025)}}, "account"},
		{"long note", tiers.Override{Customer: acme, Note: strings.Repeat("a", 4097)}, "note"},
		{"NUL in a note", tiers.Override{Customer: acme, Note: "a\x00"}, "note"},
		{"bytes in a note", tiers.Override{Customer: acme, Note: "\xff"}, "note"},
		{"too many limits", tiers.Override{Customer: acme, Limits: numbered(33)}, "limits"},
		{"unknown tier", tiers.Override{Customer: acme, Tier: "silver"}, "tier"},
		{"unknown policy", tiers.Override{Customer: acme, Limits: permits("search.burst")}, "name"},
		{"two dots", tiers.Override{Customer: acme, Limits: permits("billing.a.b")}, "name"},
		{"milliseconds taken for seconds", tiers.Override{Customer: acme, Expires: time.Unix(1798171260000, 0)}, "expires"},
		{"ancient anchor", tiers.Override{Customer: acme, Anchor: time.Unix(-1, 0)}, "anchor"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			err := c.ValidateOverride(tt.override)
			if tt.field == "" {
				wantEqual(t, err, nil)
				return
			}
			got := problemsIn(t, err)
			if p := got[0]; len(got) != 1 || p.Field != tt.field || p.Customer != tt.override.Customer || p.OverrideNumber != 0 {
				t.Errorf("got %#v, want one problem in %s", got, tt.field)
			}
		})
	}
}
