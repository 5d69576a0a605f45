package tiers_test

import (
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/tiers"
)

func TestMetersHiddenLimitsAndDenialsAreRead(t *testing.T) {
	text := sample(t, "metered")
	c := parse(t, text)
	wantRoundTrip(t, c)
	wantEqual(t, parse(t, inJSON(t, text)), c)

	respelled := strings.NewReplacer(`"meter:output_tokens"`, "meter:output_tokens", `"meter:input_tokens"`, `" Meter : INPUT_tokens"`,
		"allow_denied: true", "Allow-Denied: yes", "deny: true", "Deny: ON", "hidden: true", "hidden: 1")
	wantEqual(t, parse(t, respelled.Replace(text)), c)
}

func TestDenies(t *testing.T) {
	c := parse(t, sample(t, "metered"))
	for policy, want := range map[string]string{
		"":            "anonymous suspended",
		"typo":        "anonymous suspended",
		"billing":     "",
		"export":      "anonymous free suspended",
		"model-large": "anonymous free suspended typo",
		"reactivate":  "anonymous free pro typo",
		"retired":     "anonymous free pro suspended typo",
	} {
		var denied []string
		for _, tier := range []string{"anonymous", "free", "pro", "suspended", "typo"} {
			if c.Denies(tier, policy) {
				denied = append(denied, tier)
			}
		}
		if got := strings.Join(denied, " "); got != want {
			t.Errorf("the policy %q denies %q, want %q", policy, got, want)
		}
	}

	// Listing a denied tier is not enough to let it in.
	c.Policies["export"].Tiers["suspended"] = tiers.PolicyTier{Unlimited: true}
	wantEqual(t, c.Denies("suspended", "export"), true)
}

func TestNoLimitAppliesToADeniedRequest(t *testing.T) {
	c := parse(t, sample(t, "metered"))
	o := &tiers.Override{Limits: permits("own", "monthly", "model-large.pool", "billing.running")}
	wantEqual(t, c.Resolve("suspended", "", o), nil)
	wantEqual(t, c.Resolve("free", "model-large", o), nil)
	wantEqual(t, c.Resolve("suspended", "billing", o), []tiers.Applied{{Limit: o.Limits[0], Override: o}, {Limit: o.Limits[3], Override: o}})
}
