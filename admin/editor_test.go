package admin

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func TestSavingAnUntouchedFormChangesNothing(t *testing.T) {
	r := newRig(t)
	r.api(put, "/overrides/temporary?account=acme", `{"expires":"2100-01-01T10:20:30.5Z","anchor":"2026-01-31","note":"a <b>\nc","limits":[
		{"name":"search.daily","algorithm":"quota","limit":9,"period":"day","timezone":"Asia/Tehran","by":"key:user","unit":"cost",
		"refund":["5xx","404"],"queue":{"size":3,"order":"oldest_first","max_wait":"2s"}}]}`).want(http.StatusCreated)
	before := len(r.changes())
	for _, target := range []string{
		"tier?name=free", "tier?name=gold", "tier?name=internal", "policy?name=search", "policy?name=billing",
		"override?account=acme", "override?account=acme&temporary=true",
	} {
		r.open(target).form(target).submit().follow().want(http.StatusOK, "Saved.")
	}
	if changes := r.changes(); len(changes) != before {
		t.Errorf("an untouched form changed something: %+v", changes[0])
	}
}

func TestTheFormHasEveryFieldOfALimit(t *testing.T) {
	names := convert(slices.Concat(mainLimitFields, otherLimitFields), func(f field) string { return f.Name })
	if slices.Sort(names); !slices.Equal(names, slices.Sorted(slices.Values(catalogtext.LimitKeys))) {
		t.Errorf("the form has %v, and the catalog %v", names, catalogtext.LimitKeys)
	}
}

func TestErrorsAreBesideTheirFields(t *testing.T) {
	tests := []struct {
		target  string
		typed   []string
		invalid []string
	}{
		{"tier?name=gold", []string{"rank", "high", "limits..0.window", "60", "limits..1.refund", "oops", "limits..2.name", "burst"},
			[]string{"rank", "limits..0.window", "limits..1.refund", "limits..2.name"}},
		{"tier?name=gold", []string{"limits..0.remove", "true", "limits..2.name", "monthly"}, []string{"limits..2.name"}},
		{"tier", []string{"name", "no spaces", "limits..0.name", "burst", "limits..0.window", "1m"}, []string{"name", "limits..0.limit"}},
		{"policy?name=search", []string{"skip", "nope", "limits.gold.0.segments", "0"}, []string{"skip", "limits.gold.0.segments"}},
		{"override", []string{"expires", "Friday", "tier", "platinum"}, []string{"customer", "expires", "tier"}},
		{"override?subject=a&temporary=true", []string{"tier", "gold"}, []string{"expires"}},
	}
	r := newRig(t)
	before := len(r.changes())
	for _, tt := range tests {
		shown := r.open(tt.target).form(tt.target).submit(tt.typed...).want(http.StatusUnprocessableEntity, "Nothing was saved").form(tt.target)
		if !slices.Equal(shown.invalid, tt.invalid) {
			t.Errorf("%s with %q marks %v, want %v", tt.target, tt.typed, shown.invalid, tt.invalid)
		}
		for pair := range slices.Chunk(tt.typed, 2) {
			if got := shown.values.Get(pair[0]); got != pair[1] {
				t.Errorf("%s: %s is %q, want the typed %q", tt.target, pair[0], got, pair[1])
			}
		}
	}
	r.open("tier?name=internal").form("tier").submit("unlimited", "").want(http.StatusUnprocessableEntity, "add a limit")
	r.open("tier").form("tier").submit("name", strings.Repeat("x", maxBody)).want(http.StatusRequestEntityTooLarge)
	if len(r.changes()) != before {
		t.Error("an invalid form changed something")
	}
}

func TestEditingLimits(t *testing.T) {
	r := newRig(t)
	longer := r.open("policy?name=search").form("policy").submit("mode.free", modeOwn, "mode.internal", modeSame, "add", "free")
	longer.want(http.StatusOK).form("policy").submit(
		"limits.free.0.name", "daily", "limits.free.0.limit", "1 000", "limits.free.0.window", "left over",
		"limits.free.0.algorithm", "quota", "limits.free.0.period", "day",
		"limits..0.remove", "true", "mode.gold", modeUnlimited).follow().want(http.StatusOK, "1,000 per day")
	want := tiers.Policy{Tiers: map[string]tiers.PolicyTier{
		"free": {Limits: []limiter.Limit{{Name: "daily", Algorithm: limiter.Quota, Amount: 1000, Period: limiter.Day}}},
		"gold": {Unlimited: true},
	}}
	if got := r.item(gormstore.Key{Kind: gormstore.KindPolicy, Name: "search"}).Policy; !reflect.DeepEqual(got, want) {
		t.Errorf("the policy is %+v, want %+v", got, want)
	}
}

func TestCreatingAndDeleting(t *testing.T) {
	r := newRig(t)
	r.open("tier").form("tier").submit("name", " Partner ", "unlimited", "true").follow().want(http.StatusOK, "partner")
	r.open("override").form("override").submit("kind", "account", "customer", "globex", "tier", "partner", "expires", "2100-01-01 09:00").
		follow().want(http.StatusOK, "globex")
	if got := r.item(temporaryKey(tiers.Customer{Account: "globex"})).Override; got.Tier != "partner" || got.Expires.Year() != 2100 {
		t.Errorf("the override is %+v", got)
	}
	r.open("tier?name=partner").form("tier").submit("delete", "true").want(http.StatusConflict, `temporary override for account "globex"`)
	r.open("override?account=globex&temporary=true").form("override").submit("delete", "true").follow().wantNo("globex")
	r.open("tier?name=partner").form("tier").submit("delete", "true").follow().want(http.StatusOK, "Deleted.").wantNo("partner")
	r.open("tier?name=partner").want(http.StatusNotFound)
}

func TestAConflictLosesNeitherEdit(t *testing.T) {
	r := newRig(t)
	mine := r.open("tier?name=gold").form("tier")
	r.open("tier?name=gold").form("tier").submit("limits..0.limit", "2000").want(http.StatusSeeOther)

	again := mine.submit("limits..0.limit", "3000").want(http.StatusConflict, "saved this first", operator, "limit: 2000", "limit: 3000")
	if got := r.item(gold).Tier.Limits[0].Amount; got != 2000 {
		t.Fatalf("after the conflict the amount is %d, want the first editor's 2000", got)
	}
	again.form("tier").submit().want(http.StatusSeeOther)
	if got := r.item(gold).Tier.Limits[0].Amount; got != 3000 {
		t.Errorf("after saving again the amount is %d, want 3000", got)
	}

	r.open("tier").form("tier").submit("name", "gold", "unlimited", "true").want(http.StatusConflict, "limit: 3000")
	mine = r.open("override?account=acme").form("override")
	must(t, r.store.DeleteOverride(t.Context(), tiers.Customer{Account: "acme"}))
	mine.submit("note", "renewed").want(http.StatusConflict, "was deleted").form("override").submit().follow().want(http.StatusOK, "renewed")

	mine = r.open("plans").form("default-tier")
	r.open("plans").form("default-tier").submit("tier", "gold").want(http.StatusSeeOther)
	mine.submit("tier", "internal").want(http.StatusConflict, "made gold the default").form("default-tier").submit().want(http.StatusSeeOther)
	r.api(get, "/default-tier", "").want(http.StatusOK, "internal")
}

func TestWhoChangedGoldAndUndoingIt(t *testing.T) {
	r := newRig(t)
	r.open("tier?name=gold").form("tier").submit("limits..0.limit", "2").want(http.StatusSeeOther)
	history := r.open("history?kind=tier&name=gold").want(http.StatusOK, operator+" changed tier gold", "Changed since")
	if !strings.Contains(history.body, "<del>limit: 1000</del>") || !strings.Contains(history.body, "<ins>limit: 2</ins>") {
		t.Errorf("the history does not mark the amount that changed: %s", history.body)
	}
	undo := history.form("rollback")
	undo.submit().follow().want(http.StatusOK, "Rolled back.", operator+" rolled back tier gold").wantNo("tier free")
	if got := r.item(gold).Tier.Limits[0].Amount; got != 1000 {
		t.Errorf("after the rollback the amount is %d, want 1000", got)
	}
	undo.submit().want(http.StatusConflict, "changed since")
}

func TestPagesAreBounded(t *testing.T) {
	r := newRig(t)
	catalog, err := r.store.Catalog(t.Context())
	must(t, err)
	for i := range 60 {
		name := fmt.Sprintf("n%02d", i)
		catalog.Tiers[name] = tiers.Tier{Rank: 10, Unlimited: true}
		catalog.Policies[name] = tiers.Policy{Limits: []limiter.Limit{{Name: "l", Algorithm: limiter.FixedWindow, Amount: 1, Window: time.Hour}}}
		catalog.Overrides = append(catalog.Overrides, tiers.Override{Customer: tiers.Customer{Subject: name}, Tier: "gold"})
	}
	must(t, r.store.Apply(t.Context(), catalog))
	r.api(post, "/customer/reset?subject=a", "") // which waits for the limiter to read the catalog

	r.open("plans").want(http.StatusOK, "Tiers 1–6 of 64", "Policies 1–20 of 62").wantNo("Edit tier n59")
	r.open("plans?tiers=60&policies=60").want(http.StatusOK, "Edit tier n59", "Edit policy n59")
	r.open("overrides").want(http.StatusOK, "Next page").wantNo("n59")
	r.open("history").want(http.StatusOK, "Next page").wantNo("tier free")
	r.open("customer?subject=a").want(http.StatusOK, "Limits 1–30 of 64").wantNo("n59.l 1 per")
	r.open("customer?subject=a&limits=60").form("grant", "limit", "n59.l").submit().follow().want(http.StatusOK, "n59.l 2 per 1h")
}

func TestAPolicyFormHasFewStrayTiers(t *testing.T) {
	form := newRig(t).open("policy?name=search").form("policy")
	for i := range 100 {
		form.values.Set(modeField(strings.Repeat("t", i+1)), modeOwn)
	}
	form.submit().want(http.StatusBadRequest, "names 102 tiers")
}
