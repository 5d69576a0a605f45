package admin

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/store/redisstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func TestVerdicts(t *testing.T) {
	r := newRig(t)
	now := time.Now().UTC()
	r.exhaust(identity{Subject: "spent", Account: "globex", Claim: "platinum"})
	r.open("customer?subject=spent").want(http.StatusOK, `the token's claim "platinum" names no tier`, "the account has used 10,000",
		"“monthly” refuses their requests until "+moment(time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)))

	r.wantCall(identity{Subject: "costly"}, 9000, http.StatusOK)
	r.open("customer?subject=costly").want(http.StatusOK, "No limit is refusing")
	r.wantCall(identity{Subject: "costly"}, 2000, http.StatusTooManyRequests)
	r.open("customer?subject=costly").want(http.StatusOK, "“monthly” refuses their costlier requests", "cost 2,000, and 1,000 is left")
	r.wantCall(identity{Subject: "costly"}, 10001, http.StatusTooManyRequests)
	r.open("customer?subject=costly").want(http.StatusOK, "until it is raised")

	for range 101 {
		r.call("/search", identity{Subject: "seeker"}, 1)
		r.call("/work", identity{Subject: "hasty"}, 1)
		r.call("/work", identity{Address: "192.0.2.7"}, 1)
	}
	r.open("customer?subject=seeker").want(http.StatusOK, "“search.burst” refuses their requests to search routes until", "at most")
	// A token comes back in 30 seconds, though the bucket takes 50 minutes to fill.
	r.open("customer?subject=hasty").want(http.StatusOK, "“burst” refuses their requests for another", "Resets in 50 minutes")
	r.open("customer?address=192.0.2.7").want(http.StatusOK, "the address has used 5", "96 refusals").wantNo("Give more")
	r.open("").want(http.StatusOK, "hasty", "seeker", "spent in globex", "192.0.2.7")
}

func TestSearch(t *testing.T) {
	r := newRig(t)
	r.wantCall(identity{Subject: "cus_Blue", Account: "globex"}, 1, http.StatusOK)
	r.wantCall(identity{Subject: "acme"}, 1, http.StatusOK)
	for q, want := range map[string]string{
		"cus_Blue\u00a0": "customer?subject=cus_Blue", "globex": "customer?account=globex", "nightly-export": "customer?subject=nightly-export",
	} {
		if got := r.open("find?q=" + url.QueryEscape(q)).header.Get("Location"); got != want {
			t.Errorf("searching for %q leads to %q, want %q", q, got, want)
		}
	}
	r.open("find?q=BLUE").want(http.StatusOK, "cus_Blue in globex")
	r.open("find?q=acme").want(http.StatusOK, "acme subject acme account")
	r.open("find?q=nobody").want(http.StatusOK, "No recent caller", "as a subject")
}

func TestACallerSeenByAnotherInstance(t *testing.T) {
	r := newRig(t)
	page := r.open("customer?subject=cus_1").want(http.StatusOK, "has not seen this subject", "Tier free")
	page = page.form("customer").submit("tier", "gold", "account", "globex").follow()
	page.want(http.StatusOK, "Tier gold claimed by the token", "as you described it").wantNo("has not seen")
	page.form("grant", "limit", "monthly").submit().follow().want(http.StatusOK, "Tier gold", "10,000,000 per month")
	r.item(temporaryKey(tiers.Customer{Account: "globex"}))
}

func TestGrantGoesWhereItTakesEffect(t *testing.T) {
	r := newRig(t)
	who := identity{Subject: awkward, Account: "globex"}
	subject, account := tiers.Customer{Subject: awkward}, tiers.Customer{Account: "globex"}
	here := customerLink(subject).String()
	r.exhaust(who)

	r.open(here).form("grant", "limit", "monthly").submit("amount", "10001").follow().
		want(http.StatusOK, "Granted.", "Requests pass now", "From the account's temporary override")
	r.wantCall(who, 1, http.StatusOK)
	r.wantCall(who, 1, http.StatusTooManyRequests)
	if left := time.Until(r.item(temporaryKey(account)).Override.Expires); left > day || left < day-time.Minute {
		t.Errorf("the grant ends in %v, want a day", left)
	}

	r.open(here).form("grant", "limit", "burst").submit("amount", "250").want(http.StatusSeeOther)
	if got := r.item(temporaryKey(subject)).Override.Limits[0]; got.Amount != 250 || got.Refill != 50 || got.Unit != limiter.UnitRequests {
		t.Errorf("the granted bucket is %+v, want 250 refilling 50, and otherwise the tier's", got)
	}

	// The subject's override would hide one on the account.
	r.api(put, "/overrides/lasting?subject="+url.QueryEscape(awkward),
		`{"limits":[{"name":"monthly","algorithm":"quota","limit":5,"period":"month","by":"account"}]}`).want(http.StatusCreated)
	r.open(here).form("grant", "limit", "monthly").submit().want(http.StatusSeeOther)
	r.wantCall(who, 1, http.StatusOK)
}

func TestGrantKeepsAnEarlierOne(t *testing.T) {
	r := newRig(t)
	acme, end := tiers.Customer{Account: "acme"}, time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	stale := r.open("customer?account=acme").form("grant", "limit", "monthly")
	must(t, r.store.SetTemporaryOverride(t.Context(), acme, end, gormstore.Patch{Tier: new("gold"), Note: new("launch")}))

	kept := stale.submit("amount", "7000000", "note", "ticket 12").want(http.StatusConflict, "Someone changed").form("grant", "limit", "monthly")
	if kept.values.Get("amount") != "7000000" {
		t.Errorf("after the conflict the form holds %v", kept.values)
	}
	r.open("customer?account=acme").form("grant", "limit", "monthly").submit("note", "ticket 12").want(http.StatusSeeOther)
	if got := r.item(temporaryKey(acme)).Override; !got.Expires.Equal(end) || got.Tier != "gold" || got.Note != "launch; ticket 12" || len(got.Limits) != 1 {
		t.Errorf("the override is %+v, want the earlier end, tier and note kept", got)
	}

	must(t, r.store.SetTemporaryOverride(t.Context(), acme, time.Now().Add(-time.Hour), gormstore.Patch{}))
	r.open("customer?account=acme").form("grant", "limit", "burst").submit("date", "2100-01-01").want(http.StatusSeeOther)
	if got := r.item(temporaryKey(acme)).Override; !got.Expires.Equal(end.Add(day)) || got.Tier != "" || len(got.Limits) != 1 {
		t.Errorf("the override is %+v, want nothing revived from the one that ended", got)
	}
}

func TestGrantErrors(t *testing.T) {
	r := newRig(t)
	page := r.open("customer?subject=cus_1")
	shown := page.form("grant", "limit", "search.burst").submit("amount", "20000", "date", "2020-01-01").
		want(http.StatusUnprocessableEntity, "exact sliding window", "day is over").form("grant", "limit", "search.burst")
	if !slices.Equal(shown.invalid, []string{"amount", "date"}) || shown.values.Get("amount") != "20000" {
		t.Errorf("the form marks %v and holds %v", shown.invalid, shown.values)
	}
	page.form("grant").submit("limit", "gone").want(http.StatusConflict, "no longer applies")
}

func TestThroughFriday(t *testing.T) {
	saturday := time.Date(2027, 1, 9, 0, 0, 0, 0, time.UTC)
	for _, now := range []time.Time{saturday.Add(-7 * day), saturday.Add(-3 * day), saturday.Add(-time.Second)} {
		list := presets(now, overrideView{})
		if got := list[slices.IndexFunc(list, func(p preset) bool { return p.Value == "friday" })].end; !got.Equal(saturday) {
			t.Errorf("on %v, through Friday ends %v, want %v", now, got, saturday)
		}
	}
}

func TestResetOffersTheAccount(t *testing.T) {
	r := newRig(t)
	who := identity{Subject: "cus_1", Account: "globex"}
	r.exhaust(who)
	page := r.open("customer?subject=cus_1").want(http.StatusOK, "What is counted per account stays used", "Sets monthly, monthly-next to zero")
	page.form("reset?account=globex").submit().follow().want(http.StatusOK, "Usage was reset", "reset the usage of account globex", "cus_1")
	r.wantCall(who, 1, http.StatusOK)

	elsewhere := &webForm{rig: r, action: "reset?subject=a&back=" + url.QueryEscape("https://other.example/history")}
	if got := elsewhere.submit().header.Get("Location"); got != "customer?done=reset&subject=a" {
		t.Errorf("a reset leads to %q, want the console", got)
	}
}

func TestReports(t *testing.T) {
	r := newRig(t)
	r.wantCall(identity{Subject: "light"}, 1000, http.StatusOK)
	r.wantCall(identity{Subject: "heavy"}, 5000, http.StatusOK)
	for range 3 {
		r.wantCall(identity{Subject: "heavy"}, 1500, http.StatusOK)
	}
	eventually(t, 10*time.Second, "usage is recorded", func() bool {
		fullest, err := r.store.FullestQuotas(t.Context(), 2)
		return err == nil && len(fullest) == 2 && fullest[0].Used == 9500
	})
	r.open("quotas").want(http.StatusOK, "heavy subject · monthly 95% 9,500 of 10,000", "light subject · monthly 10%")
	r.open("shadow").want(http.StatusOK, "monthly-next 3 requests", "heavy subject · monthly-next 100%").wantNo("light")
	r.open("customer?subject=heavy").want(http.StatusOK, "monthly by month", "9.5k")
}

func TestLiveUseOnRedis(t *testing.T) {
	redis, database := redisrig.Start(t), sqlrig.New(t, sqlrig.SQLite)
	patient := redisstore.WithTimeout(5 * time.Second)
	serving, console := newInstance(t, database, redisstore.New(redis.Client(), patient)), newInstance(t, database, redisstore.New(redis.Client(), patient))
	for range 3 {
		serving.wantCall(identity{Subject: "cus_1"}, 1, http.StatusOK)
	}
	console.open("customer?subject=cus_1").want(http.StatusOK, "has not seen this subject", "3 of 100").wantNo("Redis is failing")

	redis.Kill()
	eventually(t, 30*time.Second, "the page says that Redis is failing", func() bool {
		return strings.Contains(console.open("customer?subject=cus_1").want(http.StatusOK).text(), "Redis is failing")
	})
}

func TestFormsReachAnotherInstance(t *testing.T) {
	database := sqlrig.New(t, sqlrig.SQLite)
	seen, other := newInstance(t, database, nil), newInstance(t, database, nil)
	account := tiers.Customer{Account: awkward}
	seen.wantCall(identity{Subject: "cus_1", Account: awkward, Claim: "gold"}, 1, http.StatusOK)
	page := seen.open("customer?subject=cus_1")
	elsewhere := func(f *webForm, typed ...string) webPage {
		f.rig = other
		return f.submit(typed...)
	}

	elsewhere(page.form("grant", "limit", "monthly")).want(http.StatusSeeOther)
	if got := seen.item(temporaryKey(account)).Override.Limits[0]; got.Amount != 10_000_000 {
		t.Errorf("the account was granted %+v, want twice gold's quota", got)
	}
	elsewhere(page.form("grant", "limit", "burst"), "amount", "2000").want(http.StatusSeeOther)
	if got := seen.item(temporaryKey(tiers.Customer{Subject: "cus_1"})).Override.Limits[0]; got.Refill != 0 {
		t.Errorf("the subject was granted %+v, want gold's bucket", got)
	}
	target, err := url.Parse(elsewhere(page.form("customer"), "tier", "free").header.Get("Location"))
	must(t, err)
	if got := target.Query().Get("account"); got != awkward {
		t.Errorf("the token's account became %q", got)
	}
}

func TestGrantNeedsWhatWasShown(t *testing.T) {
	const quota = `{"limits":[{"name":"monthly","algorithm":"quota","limit":10000,"period":"month","refund":["5xx"],"by":"account"}]}`
	for name, override := range map[string]string{"another limit": `{"tier":"gold"}`, "another grantee": quota} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			stale := r.open("customer?subject=cus_1&account=globex").form("grant", "limit", "monthly")
			r.api(put, "/overrides/lasting?subject=cus_1", override).want(http.StatusCreated)
			again := stale.submit("amount", "7000000").want(http.StatusConflict, "nothing was granted").form("grant", "limit", "monthly")
			again.submit().follow().want(http.StatusOK, "7,000,000 per month")
		})
	}
}

func TestAGrantBelowTheTierIsFlagged(t *testing.T) {
	r := newRig(t)
	const here = "customer?subject=cus_1"
	r.open(here).form("grant", "limit", "monthly").submit().follow().wantNo("below their tier")
	for tier, allows := range map[string]string{"gold": "5,000,000 per month", "internal": "unlimited use"} {
		r.open(here+"&tier="+tier).want(http.StatusOK, "below their tier, which allows "+allows)
	}
}
