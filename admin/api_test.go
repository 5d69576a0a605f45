package admin

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete

func tierOf(amount int) string {
	return fmt.Sprintf(`{"limits":[{"name":"burst","algorithm":"fixed_window","limit":%d,"window":"1h"}]}`, amount)
}

func TestWhatIsReadCanBePutBack(t *testing.T) {
	r := newRig(t)
	r.api(put, "/overrides/temporary?account=acme", `{"account":"acme","expires":"2100-01-01","anchor":"2026-01-31T09:00:00.5Z","note":"a\nb",
		"limits":[{"name":"search.daily","algorithm":"quota","limit":"1_000","period":"day","timezone":"Asia/Tehran"}]}`).want(http.StatusCreated)
	before := len(r.changes())
	for _, path := range []string{
		"/default-tier", "/tiers/free", "/tiers/GOLD", "/tiers/internal", "/policies/search", "/policies/billing",
		"/overrides/lasting?account=acme", "/overrides/temporary?account=acme",
	} {
		read := r.api(get, path, "").want(http.StatusOK)
		written := r.api(put, path, read.body, "If-Match", read.header.Get("ETag")).want(http.StatusOK)
		if written.body != read.body || written.header.Get("ETag") != read.header.Get("ETag") {
			t.Errorf("%s was %s, and is %s after putting that back", path, read.body, written.body)
		}
	}
	if changes := r.changes(); len(changes) != before {
		t.Errorf("putting items back changed one: %+v", changes[0])
	}
}

func TestWritesNeedTheVersion(t *testing.T) {
	r := newRig(t)
	first := r.api(put, "/tiers/trial", tierOf(1), "If-None-Match", "*").want(http.StatusCreated).header.Get("ETag")
	r.api(put, "/tiers/trial", tierOf(2)).want(http.StatusPreconditionRequired, "If-Match")
	r.api(put, "/tiers/trial", tierOf(2), "If-None-Match", "*").want(http.StatusPreconditionFailed)
	r.api(put, "/tiers/trial", tierOf(2), "If-Match", `"other", W/`+first).want(http.StatusOK)
	r.api(put, "/tiers/trial", tierOf(3), "If-Match", first).want(http.StatusPreconditionFailed)
	r.api(put, "/tiers/absent", tierOf(3), "If-Match", "*").want(http.StatusPreconditionFailed)

	who := identity{Subject: "cus_1", Claim: "trial"}
	r.wantCall(who, 2, http.StatusOK)
	r.wantCall(who, 1, http.StatusTooManyRequests)

	r.api(del, "/tiers/trial", "").want(http.StatusPreconditionRequired)
	r.api(del, "/tiers/trial", "", "If-Match", first).want(http.StatusPreconditionFailed)
	r.api(del, "/tiers/trial", "", "If-Match", "*").want(http.StatusNoContent)
	r.api(get, "/tiers/trial", "").want(http.StatusNotFound)
	r.api(del, "/tiers/gold", "", "If-Match", "*").want(http.StatusConflict, `policy \"search\"`, `account \"acme\"`)
}

func TestOneOfRacingWritersWins(t *testing.T) {
	r := newRig(t)
	tag := r.api(get, "/tiers/gold", "").header.Get("ETag")
	statuses := make([]int, 6)
	var wg sync.WaitGroup
	for i := range statuses {
		wg.Go(func() { statuses[i] = r.api(put, "/tiers/gold", tierOf(i), "If-Match", tag).status })
	}
	wg.Wait()
	winner := slices.Index(statuses, http.StatusOK)
	if slices.Sort(statuses); !slices.Equal(statuses, []int{200, 412, 412, 412, 412, 412}) {
		t.Fatalf("statuses %v, want one 200 and otherwise 412", statuses)
	}
	if got := r.item(gold).Tier.Limits[0].Amount; got != int64(winner) {
		t.Errorf("the stored amount is %d, but writer %d got 200", got, winner)
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	r := newRig(t)
	before := len(r.changes())
	tests := []struct {
		method, target, body string
		status               int
		says                 []string
	}{
		{put, "/tiers/a", `{"rnak":1,"limits":[{"name":"b","algorithm":"fixed_window","limit":-1,"window":60}]}`, 422,
			[]string{`unknown key \"rnak\"`, `"limit_number":1,"field":"limit"`, `"field":"window"`}},
		{put, "/tiers/a", `{"rank":1,"rank":2,"unlimited":true}`, 422, []string{"duplicate key"}},
		{put, "/tiers/a", `{}`, 422, []string{"unlimited: true"}},
		{put, "/tiers/a%22b", tierOf(1), 422, []string{`"field":"name"`}},
		{put, "/tiers/a", `{"unlimited":true},"b":{"unlimited":true}`, 400, []string{"not valid JSON"}},
		{put, "/tiers/a", `null`, 400, []string{"not a JSON object"}},
		{put, "/tiers/a", ``, 400, nil},
		{put, "/tiers/a", `{"limits":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + `}`, 422, []string{"nest"}},
		{put, "/tiers/a", `{"x":"` + strings.Repeat("x", maxBody) + `"}`, 413, []string{"1 MiB"}},
		{put, "/policies/a", `{"skip":["nope"],"tiers":{"platinum":{"unlimited":true}}}`, 422, []string{"monthly-next", "platinum"}},
		{put, "/default-tier", `{"default_tier":"free","x":1}`, 422, nil},
		{put, "/overrides/lasting?subject=a", `{"tier":"platinum"}`, 422, []string{`subject \"a\"`, "platinum"}},
		{put, "/overrides/lasting?subject=a", `{"subject":"b"}`, 422, []string{"differs"}},
		{put, "/overrides/lasting?subject=a", `{"expires":"2100-01-01"}`, 422, []string{"temporary"}},
		{put, "/overrides/temporary?subject=a", `{"tier":"gold"}`, 422, []string{`"field":"expires"`}},
		{put, "/overrides/lasting?subject=" + strings.Repeat("a", 1025), `{"tier":"gold"}`, 422, []string{"1024"}},
		{put, "/overrides/lasting", `{"tier":"gold"}`, 400, []string{"no customer"}},
		{post, "/customer/reset?subject=a&account=b", "", 400, []string{"both"}},
		{post, "/customer/reset?subject=a&subject=b", "", 400, []string{"twice"}},
		{get, "/customer", "", 400, nil},
		{get, "/overrides?subjet=a", "", 400, []string{"subjet", "subject"}},
		{get, "/overrides?subject=%zz", "", 400, nil},
		{get, "/overrides?after=junk", "", 400, []string{"after"}},
		{get, "/tiers?size=1001", "", 400, []string{"size"}},
		{get, "/usage?from=yesterday", "", 400, []string{"from"}},
		{get, "/history?kind=plan", "", 400, []string{"tier"}},
		{post, "/history/first/rollback", "", 400, nil},
		{post, "/history/999/rollback", "", 404, nil},
	}
	for _, tt := range tests {
		r.api(tt.method, tt.target, tt.body).want(tt.status, tt.says...)
	}
	r.api(put, "/default-tier", `{"default_tier":"platinum"}`, "If-Match", "*").want(http.StatusUnprocessableEntity, "platinum")
	r.api(put, "/tiers/a", tierOf(1), "Content-Type", "text/plain").want(http.StatusUnsupportedMediaType)
	if changes := r.changes(); len(changes) != before {
		t.Errorf("a bad request changed something: %+v", changes[0])
	}
}

func TestListsArePaged(t *testing.T) {
	r := newRig(t)
	for path, want := range map[string]int{"/tiers": 4, "/policies": 2, "/overrides": 2, "/history": len(r.changes())} {
		seen := map[string]bool{}
		for after, pages := "", 0; pages == 0 || after != ""; pages++ {
			var page struct {
				Items []json.RawMessage
				Next  string
			}
			must(t, json.Unmarshal([]byte(r.api(get, path+"?size=1&after="+after, "").want(http.StatusOK).body), &page))
			if len(page.Items) != 1 || pages >= want {
				t.Fatalf("%s: page %d has %d items, want %d pages of one", path, pages+1, len(page.Items), want)
			}
			seen[string(page.Items[0])], after = true, page.Next
		}
		if len(seen) != want {
			t.Errorf("%s has %d distinct items, want %d", path, len(seen), want)
		}
	}
}

func TestHistoryAndRollback(t *testing.T) {
	r := newRig(t)
	original := r.api(get, "/tiers/gold", "").body
	r.api(put, "/tiers/gold", tierOf(7), "If-Match", "*").want(http.StatusOK)
	r.api(get, "/history?name=gold&size=1", "").want(http.StatusOK, `"actor":"`+operator+`"`, "limit: 1000,", "limit: 7,")

	undo := fmt.Sprintf("/history/%d/rollback", r.changes()[0].ID)
	r.api(post, undo, "").want(http.StatusOK, `"undoes":`)
	r.api(get, "/tiers/gold", "").want(http.StatusOK, original)
	r.api(post, undo, "").want(http.StatusConflict, "changed since")

	r.api(post, "/customer/reset?account=acme", "").want(http.StatusNoContent)
	r.api(post, fmt.Sprintf("/history/%d/rollback", r.changes()[0].ID), "").want(http.StatusConflict, "cannot be undone")
}

func (r *rig) explain(query string) (standingBody, map[string]limitStandingBody) {
	r.t.Helper()
	var body standingBody
	must(r.t, json.Unmarshal([]byte(r.api(get, "/customer?"+query, "").want(http.StatusOK).body), &body))
	limits := map[string]limitStandingBody{}
	for _, l := range body.Limits {
		limits[l.Name] = l
	}
	return body, limits
}

func TestExplainAndReset(t *testing.T) {
	r := newRig(t)
	who := identity{Subject: "cus_1", Account: "globex", Claim: "free"}
	r.exhaust(who)

	got, limits := r.explain("subject=cus_1")
	now := time.Now().UTC()
	want := useBody{"account", 10000, 0, time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)}
	monthly := limits["monthly"]
	if got.Account != "globex" || got.TierReason != "claim" || got.LastSeen.IsZero() || !monthly.Refusing || monthly.RecentRefusals != 1 || *monthly.Use != want {
		t.Errorf("a caller who has run out: %+v, with monthly at %+v; want %+v", got, monthly.Use, want)
	}
	if limits["monthly-next"].Refusing || limits["search.burst"].Source != "policy" {
		t.Errorf("the other limits: %+v", limits)
	}
	if got, limits = r.explain("account=globex"); got.ClaimedTier != "free" || limits["burst"].Use != nil || !limits["monthly"].Refusing {
		t.Errorf("the account alone: %+v, want its callers' tier, and no use of a limit counted per caller", got)
	}
	if got, _ = r.explain("subject=stranger&account=acme&tier=free"); got.Tier != "gold" || got.TierOverride.Account != "acme" || !got.LastSeen.IsZero() {
		t.Errorf("an unseen caller in an account with an override: %+v", got)
	}

	r.waitForUsage(1)
	r.api(get, "/usage?account=globex&limit=monthly", "").want(http.StatusOK, `"used":10000,"limit":10000`)
	r.api(get, "/usage/fullest", "").want(http.StatusOK, `"account":"globex","name":"monthly"`)
	r.api(get, "/refusals", "").want(http.StatusOK, `"subject":"cus_1"`, `"name":"monthly","count":1`)
	r.api(get, "/refusals?shadow=true", "").want(http.StatusOK, `"name":"monthly-next","count":1`)
	r.api(get, "/refusals?anonymous=true", "").want(http.StatusOK, `{"items":[]}`)

	r.api(post, "/customer/reset?subject=cus_1", "").want(http.StatusNoContent)
	r.wantCall(who, 1, http.StatusTooManyRequests)
	r.api(post, "/customer/reset?account=globex", "").want(http.StatusNoContent)
	r.api(get, "/usage?account=globex&limit=monthly", "").want(http.StatusOK, `"used":0`)
	r.wantCall(who, 1, http.StatusOK)
}

func TestSubjectsAreExactBytes(t *testing.T) {
	r := newRig(t)
	query := "subject=" + url.QueryEscape(awkward)
	r.api(put, "/overrides/lasting?"+query, `{"tier":"gold"}`).want(http.StatusCreated)
	r.item(gormstore.Key{Kind: gormstore.KindOverride, Customer: tiers.Customer{Subject: awkward}})
	r.wantCall(identity{Subject: awkward}, 20000, http.StatusOK)
	encoded := `"subject":"` + base64.StdEncoding.EncodeToString([]byte(awkward)) + `","base64":true`
	for _, path := range []string{"/overrides?", "/history?", "/customer?"} {
		r.api(get, path+query, "").want(http.StatusOK, encoded)
	}
	r.api(del, "/overrides/lasting?"+query, "", "If-Match", "*").want(http.StatusNoContent)
}

func TestRowsBrokenInSQLCanBeMended(t *testing.T) {
	r := newRig(t)
	must(t, r.db.Exec("UPDATE ratelimit_limits SET algorithm = 'leaky' WHERE tier = 'gold' AND policy = '' AND name = 'burst'").Error)
	r.api(put, "/policies/export", `{"skip":["burst"]}`).want(http.StatusUnprocessableEntity, "would not take effect", "leaky")
	r.api(put, "/overrides/lasting?subject=cus_1", `{"tier":"free"}`).want(http.StatusCreated)
	send(t, r.router, get, "/admin/api/v1/tiers", "").want(http.StatusOK, `"invalid":`, "leaky")
	r.open("plans").want(http.StatusOK, "leaky")

	form := r.open("tier?name=gold").want(http.StatusOK, "stored rows are invalid").form("tier")
	form.values.Set("limits..0.algorithm", "token_bucket")
	form.submit().want(http.StatusSeeOther)
	r.open("plans").wantNo("leaky")
}

func TestAnEmptyCustomerIsNotEveryone(t *testing.T) {
	r := newRig(t)
	for _, target := range []string{"/history?subject=", "/usage?subject=", "/overrides?account="} {
		r.api(get, target, "").want(http.StatusBadRequest, "is empty")
	}
	r.api(get, "/customer?subject=a&account=", "").want(http.StatusOK)
}

func TestRollingBackAWholeApply(t *testing.T) {
	r := newRig(t)
	rename := func() {
		plans, err := r.store.Plans(t.Context())
		must(t, err)
		plans.Tiers["free"].Limits[2].Name, plans.Policies["billing"].Skip[1] = "renamed", "renamed"
		must(t, r.store.Apply(t.Context(), plans))
	}
	rename()
	undo := fmt.Sprintf("/history/%d/rollback", r.changes()[0].ID)
	r.api(post, undo, "").want(http.StatusUnprocessableEntity)
	r.api(post, undo+"?whole=true", "").want(http.StatusOK, `"others":1`)
	r.api(get, "/tiers/free", "").wantNo("renamed")

	rename()
	whole := fmt.Sprintf("rollback?back=history&id=%d&whole=true", r.changes()[0].ID)
	r.open("history").want(http.StatusOK, "Roll back all 2").form(whole).submit().follow().want(http.StatusOK, "Rolled back")
	r.api(get, "/policies/billing", "").wantNo("renamed")
}
