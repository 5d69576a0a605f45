package admin

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

var screenshots = flag.String("screenshots", "", "a directory to save pictures of the console in; console.png is the one in docs")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("pass -screenshots DIR to save pictures of the console")
	}
	r := newRig(t)
	fillWithCustomers(r)
	b := newBrowser(t, r)
	save := func(name string, capture chromedp.Action[[]byte]) {
		picture, err := chromedp.Run(b.ctx, capture)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
	const customer = "customer?subject=cus_8Kq2vT"
	b.screen(1280, "light")
	b.do(chromedp.EmulateViewport(1280, 1207, chromedp.EmulateScale(1.5)))
	b.open(customer)
	save("console", chromedp.CaptureScreenshot())

	for name, target := range map[string]string{
		"home": "", "customer": customer, "unseen": "customer?account=acme", "plans": "plans", "tier": "tier?name=free",
		"policy": "policy?name=search", "overrides": "overrides", "override": "override", "quotas": "quotas", "shadow": "shadow", "history": "history",
	} {
		b.open(target)
		for suffix, width := range map[string]int64{"": 1280, "-narrow": 375} {
			b.screen(width, "light")
			save(name+suffix, chromedp.FullScreenshot(100))
		}
		b.screen(1280, "dark")
		save(name+"-dark", chromedp.FullScreenshot(100))
	}

	b.screen(1280, "light")
	b.open("tier?name=gold")
	b.load(retype(`[name="limits..0.window"]`, "60\r"))
	save("errors", chromedp.FullScreenshot(100))
	r.open("tier?name=gold").form("tier").submit("limits..1.limit", "8000000").want(http.StatusSeeOther)
	b.load(retype(`[name="limits..0.window"]`, "1m\r"))
	save("conflict", chromedp.FullScreenshot(100))
}

func fillWithCustomers(r *rig) {
	t, now := r.t, time.Now().UTC()
	billing := gormstore.WithActor(t.Context(), "billing-webhook")
	must(t, r.store.SetOverride(billing, tiers.Customer{Account: "tidewater-maps"}, gormstore.Patch{Note: new("Trialling; gold quote sent")}))
	must(t, r.store.SetOverride(billing, tiers.Customer{Account: "orchard-pay"}, gormstore.Patch{Tier: new("gold"), Anchor: new(now.Truncate(day).AddDate(0, -3, -9))}))
	r.open("tier?name=gold").form("tier").submit("limits..0.limit", "1200").want(http.StatusSeeOther)
	r.open("customer?account=acme").form("grant", "limit", "search.burst").submit("until", "week", "note", "Launch week").want(http.StatusSeeOther)

	for i, used := range []int64{1240, 1910, 2650, 2380, 3720, 4410, 5230, 6840, 7450, 8620, 9480} {
		start := time.Date(now.Year(), now.Month()+time.Month(i-11), 1, 0, 0, 0, 0, time.UTC)
		must(t, r.db.Exec(`INSERT INTO ratelimit_usage (subject, account, policy, name, period, count_by, start_us, end_us, used, amount, shadow)
			VALUES ('', 'tidewater-maps', '', 'monthly', 'month', 'account', ?, ?, ?, 10000, FALSE)`,
			start.UnixMicro(), start.AddDate(0, 1, 0).UnixMicro(), used).Error)
	}
	for i, c := range []struct {
		who            identity
		path           string
		requests, cost int64
	}{
		{identity{"cus_3Hd7xw", "lumen-freight", "free", ""}, "/work", 128, 41},
		{identity{"cus_Qm41ze", "orchard-pay", "free", ""}, "/work", 300, 14100},
		{identity{"cus_7Ra0nc", "kiln-analytics", "free", ""}, "/work", 90, 103},
		{identity{"cus_Zt95bL", "harbor-books", "free", ""}, "/work", 64, 200},
		{identity{"cus_c2WX6p", "", "", ""}, "/work", 30, 87},
		{identity{"cus_8Kq2vT", "tidewater-maps", "free", ""}, "/search", 12, 250},
		{identity{"cus_8Kq2vT", "tidewater-maps", "free", ""}, "/work", 65, 250},
		{identity{}, "/work", 48, 1},
	} {
		c.who.Address = fmt.Sprint("203.0.113.", 20+i)
		for range c.requests {
			r.call(c.path, c.who, c.cost)
		}
	}
	r.waitForUsage(6)
}
