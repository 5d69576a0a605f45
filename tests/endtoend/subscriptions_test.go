package endtoend

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const subscriptionCatalog = `
default_tier: free
tiers:
  free: {limits: [{name: monthly, algorithm: quota, period: month, limit: 10, by: account}]}
  paid:
    limits:
      - {name: monthly, algorithm: quota, period: month, limit: 100, by: account, per_seat: true, max_overage: 20}
      - {name: own, algorithm: quota, period: month, limit: 1000}
  large: {limits: [{name: monthly, algorithm: quota, period: month, limit: 1000, by: account}]}
`

var (
	acme   = tiers.Customer{Account: "acme"}
	ofAcme = ratelimit.Request{Subject: "a", Account: "acme"}
)

// spendAll has a caller spend one unit at a time until they are refused, and returns how many passed.
func (a *app) spendAll(who ratelimit.Request) (passed int) {
	for ; ; passed++ {
		d, err := a.limiter.Allow(a.t.Context(), who, 1)
		if check(a.t, err); !d.Allowed {
			return passed
		}
	}
}

func (a *app) wantLeft(want int, who ratelimit.Request) {
	a.t.Helper()
	if got := a.spendAll(who); got != want {
		a.t.Errorf("%d passed, want %d", got, want)
	}
}

// invoice lists the periods of a limit, each as its end, its tier and the four parts of its use.
func invoice(t *testing.T, store *gormstore.Store, limit string) []string {
	t.Helper()
	periods, _, err := store.Usage(t.Context(), gormstore.UsageQuery{Limit: limit})
	check(t, err)
	var lines []string
	for _, p := range periods {
		lines = append(lines, fmt.Sprintln(p.End.UTC().Format("01-02T15:04"), p.Tier, p.Used-p.FromCredits-p.Overage-p.Excess, p.FromCredits, p.Overage, p.Excess))
	}
	slices.Sort(lines)
	return strings.Split(strings.TrimSpace(strings.Join(lines, "")), "\n")
}

func wantInvoice(t *testing.T, store *gormstore.Store, limit string, want ...string) {
	t.Helper()
	if got := invoice(t, store, limit); !slices.Equal(got, want) {
		t.Errorf("the record of %s is %q, want %q", limit, got, want)
	}
}

func TestAnUpgradeJustBeforeTheMonthEndsGivesOnePaidPeriod(t *testing.T) {
	for _, ahead := range []time.Duration{0, 4 * time.Minute} {
		t.Run(fmt.Sprint("the anchor is ", ahead, " ahead"), func(t *testing.T) {
			onSQLite(t, func(t *testing.T, db *gorm.DB) {
				time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 55, 0, 0, time.UTC)))
				store := seeded(t, db, subscriptionCatalog)
				a := newApp(t, "", ratelimit.Config{Tiers: store})
				a.wantLeft(10, ofAcme)
				time.Sleep(time.Millisecond) // so that this use is not saved yet

				upgrade := gormstore.Patch{Tier: new("paid"), Anchor: new(time.Now().Add(ahead)), RestartPeriod: true}
				passed := 0
				for range 4 {
					check(t, store.SetOverride(t.Context(), acme, upgrade))
					time.Sleep(2 * time.Minute)
					passed += a.spendAll(ofAcme)
				}
				check(t, a.limiter.Close())
				if passed += newApp(t, "", ratelimit.Config{Tiers: store}).spendAll(ofAcme); passed != 120 {
					t.Errorf("%d passed, want 100 and 20 of overage", passed)
				}
				wantInvoice(t, store, "monthly", "01-31T23:55 free 10 0 0 0", fmt.Sprintf("02-29T23:%d paid 100 0 20 0", 55+ahead/time.Minute))
			})
		})
	}
}

func TestARestartReachesMembersAndOutlivesTheOverride(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		store := seeded(t, db, subscriptionCatalog)
		a, who := newApp(t, "", ratelimit.Config{Tiers: store}), ratelimit.Request{Subject: "a", Account: "acme", Tier: "paid"}
		a.wantLeft(120, who)
		time.Sleep(time.Minute)
		check(t, store.SetOverride(t.Context(), acme, gormstore.Patch{Anchor: new(time.Now()), RestartPeriod: true}))
		time.Sleep(2 * time.Second)
		if used := a.status(who, "own").Used; used != 0 {
			t.Errorf("the member's own quota has %d used", used)
		}
		a.wantLeft(120, who)
		check(t, store.DeleteOverride(t.Context(), acme))
		time.Sleep(20 * time.Second)
		a.wantLeft(0, who)
		wantInvoice(t, store, "own", "01-01T00:01 paid 120 0 0 0", "02-01T00:01 paid 120 0 0 0")
	})
}

func TestAGrantDoesNotKeepACancelledCustomerOnTheirPlan(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		store := seeded(t, db, subscriptionCatalog)
		a := newApp(t, "", ratelimit.Config{Tiers: store})
		a.GET("/usage", ratelimit.UsageHandler())
		check(t, store.SetOverride(t.Context(), acme, gormstore.Patch{
			Tier: new("paid"), Seats: new(int64(3)), Next: &tiers.Scheduled{At: time.Now().Add(time.Minute), Tier: "free"},
		}))
		check(t, store.SetTemporaryOverride(t.Context(), acme, time.Now().AddDate(0, 0, 30), gormstore.Patch{Extras: []tiers.Extra{{Name: "monthly", Add: 5}}}))
		check(t, store.AddCredits(t.Context(), acme, gormstore.Credit{ID: "x", Limit: "monthly", Amount: 7}))
		time.Sleep(2 * time.Second)

		wantHeaders(t, a.get("/", member("a", "acme", "")), map[string]string{"X-RateLimit-Limit": "332", "X-RateLimit-Remaining": "331"})
		body := a.get("/usage", member("a", "acme", "")).Body.String()
		for _, want := range []string{
			`"tier":"paid","seats":3,"next":{"at":"2000-01-01T00:01:00Z","tier":"free"}`, `"limit":332,"used":1,"remaining":331`,
			`"parts":{"allowance":305,"credits_left":7,"max_overage":20,"from_allowance":1,"from_credits":0,"overage":0,"excess":0}`,
		} {
			if !strings.Contains(body, want) {
				t.Errorf("%s lacks %s", body, want)
			}
		}
		time.Sleep(time.Minute)
		a.wantLeft(10+5+7-1, ofAcme)
	})
}

func (a *app) begin(who ratelimit.Request, estimate int64) *ratelimit.Job {
	a.t.Helper()
	job, err := a.limiter.Begin(a.t.Context(), who, estimate)
	if err != nil || !job.Decision.Allowed {
		a.t.Fatalf("a job of %d: got %+v, %v", estimate, job, err)
	}
	return job
}

func TestAnUpgradeDoesNotTurnRunningJobsIntoOverage(t *testing.T) {
	for since, want := range map[int64]string{30: "large 130 0 5 0", 500: "large 600 0 5 0"} {
		onSQLite(t, func(t *testing.T, db *gorm.DB) {
			store := seeded(t, db, subscriptionCatalog)
			a, who := newApp(t, "", ratelimit.Config{Tiers: store}), ratelimit.Request{Account: "acme", Tier: "paid"}
			jobs := []*ratelimit.Job{a.begin(who, 50), a.begin(who, 10)}
			time.Sleep(time.Second)
			who.Tier = "large"
			a.begin(who, since).Done(http.StatusOK)
			jobs[1].Settle(55)
			for _, job := range jobs {
				time.Sleep(2 * time.Second)
				job.Done(http.StatusOK)
			}
			check(t, a.limiter.Close())
			wantInvoice(t, store, "monthly", "02-01T00:00 "+want)
		})
	}
}

func TestAJobSettledAfterItsEndUsesItsRoomOnce(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		store := seeded(t, db, subscriptionCatalog)
		a, who := newApp(t, "", ratelimit.Config{Tiers: store}), ratelimit.Request{Account: "acme", Tier: "paid"}
		job := a.begin(who, 90)
		time.Sleep(time.Second)
		who.Tier = "large"
		a.begin(who, 500).Done(http.StatusOK)
		time.Sleep(2 * time.Second)
		job.Done(http.StatusOK)
		job.Settle(105)
		check(t, a.limiter.Close())
		wantInvoice(t, store, "monthly", "02-01T00:00 large 600 0 5 0")
	})
}

func TestATopUpDoesNotTurnARunningJobIntoOverage(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		store := seeded(t, db, subscriptionCatalog)
		a, who := newApp(t, "", ratelimit.Config{Tiers: store}), ratelimit.Request{Account: "acme", Tier: "paid"}
		job := a.begin(who, 100)
		check(t, store.AddCredits(t.Context(), acme, gormstore.Credit{ID: "x", Limit: "monthly", Amount: 100}))
		time.Sleep(2 * time.Second)
		a.begin(who, 100).Done(http.StatusOK)
		time.Sleep(2 * time.Second)
		job.Done(http.StatusOK)
		time.Sleep(2 * time.Second)
		wantInvoice(t, store, "monthly", "02-01T00:00 paid 100 100 0 0")
		a.wantLeft(20, who)
	})
}

func TestAJobThatOutlivesARestartStaysInItsPeriod(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 50, 0, 0, time.UTC)))
		store := seeded(t, db, subscriptionCatalog)
		a := newApp(t, "", ratelimit.Config{Tiers: store})
		a.begin(ofAcme, 1).Done(http.StatusOK)
		job := a.begin(ofAcme, 1)
		time.Sleep(5 * time.Minute)
		check(t, store.SetOverride(t.Context(), acme, gormstore.Patch{Tier: new("paid"), Anchor: new(time.Now()), RestartPeriod: true}))
		time.Sleep(2 * time.Minute)
		job.Settle(6)
		job.Done(http.StatusOK)
		time.Sleep(2 * time.Second)
		a.wantLeft(120, ofAcme)
		time.Sleep(5 * time.Minute)
		a.wantLeft(0, ofAcme)
		wantInvoice(t, store, "monthly", "01-31T23:55 free 7 0 0 0", "02-29T23:55 paid 100 0 20 0")
	})
}

func TestAResetLeavesWorkOfAPeriodThatARestartClosed(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		store := seeded(t, db, subscriptionCatalog)
		a := newApp(t, "", ratelimit.Config{Tiers: store})
		a.begin(ofAcme, 1).Done(http.StatusOK)
		job := a.begin(ofAcme, 6)
		time.Sleep(time.Minute)
		check(t, store.SetOverride(t.Context(), acme, gormstore.Patch{Anchor: new(time.Now()), RestartPeriod: true}))
		time.Sleep(time.Minute)
		check(t, store.ResetUsage(t.Context(), acme))
		job.Done(http.StatusOK)
		check(t, a.limiter.Close())
		wantInvoice(t, store, "monthly", "01-01T00:01 free 7 0 0 0")
	})
}

func TestOverageThatIsGivenAfterAnExcessIsAllThere(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		store := seeded(t, db, oneTier("name: monthly, algorithm: quota, period: month, limit: 10, by: account"))
		a := newApp(t, "", ratelimit.Config{Tiers: store})
		a.addMetered()
		a.want([]int{200}, "/work?cost=1&settle=500", member("a", "acme", ""))
		time.Sleep(2 * time.Second)
		check(t, store.SetOverride(t.Context(), acme, gormstore.Patch{Extras: []tiers.Extra{{Name: "monthly", MaxOverage: new(int64(5))}}}))
		time.Sleep(2 * time.Second)
		a.wantLeft(5, ofAcme)
		check(t, a.limiter.Close())
		wantInvoice(t, store, "monthly", "02-01T00:00 free 10 0 5 490")
	})
}

func TestQuotaAlertsAreOfTheAllowanceAndARefusalIsToldOnce(t *testing.T) {
	onSQLite(t, func(t *testing.T, db *gorm.DB) {
		var alerts []string
		tell := func(kind string) func(ratelimit.QuotaAlert) {
			return func(q ratelimit.QuotaAlert) {
				alerts = append(alerts, fmt.Sprintf("%s %d%% at %d of %d", kind, q.Percent, q.Limit.Used, q.Limit.Amount))
			}
		}
		store := seeded(t, db, oneTier("name: monthly, algorithm: quota, period: month, limit: 100")+
			"  prepaid: {limits: [{name: monthly, algorithm: quota, period: month, limit: 0}]}\n")
		a := newApp(t, "", ratelimit.Config{Tiers: store, OnQuota: tell("reached"), OnQuotaRefused: tell("refused")})
		a.addMetered()
		a.wantPasses(14, 20, "/work?cost=7", as("a", ""))
		a.wantPasses(14, 20, "/work?cost=7") // an anonymous caller is no customer
		for _, subject := range []string{"a", "b"} {
			check(t, store.AddCredits(t.Context(), tiers.Customer{Subject: subject}, gormstore.Credit{ID: "x", Limit: "monthly", Amount: 50}))
		}
		for range 20 {
			time.Sleep(2 * time.Second)
			a.get("/work?cost=7", as("a", ""))
		}
		a.wantPasses(7, 20, "/work?cost=7", as("b", "prepaid"))
		want := []string{
			"reached 80% at 84 of 100", "refused 98% at 98 of 100", "reached 80% at 84 of 100",
			"reached 100% at 105 of 150", "refused 98% at 147 of 150", "refused 98% at 49 of 50",
		}
		if !slices.Equal(alerts, want) {
			t.Errorf("got  %q\nwant %q", alerts, want)
		}
	})
}

func TestAFixedCatalogEnforcesOverageAndWarns(t *testing.T) {
	onEachCounter(t, func(t *testing.T, tl timeline) {
		a := newApp(t, oneTier("name: monthly, algorithm: quota, period: month, limit: 3, max_overage: 2"), tl.config())
		a.wantPasses(5, 9, "/", as("a", ""))
		a.wantPasses(3, 9, "/")
		a.log.wantOnce(t, "a fixed catalog records no usage")
	})
}

func TestAFleetAdmitsAllowanceCreditsAndOverageToTheUnit(t *testing.T) {
	onEachTopology(t, func(t *testing.T, cfg ratelimit.Config) {
		db, instances := sqlrig.New(t, sqlrig.Postgres), 3
		if cfg.Counter == nil {
			instances = 1
		}
		store := seeded(t, db.Open(t), subscriptionCatalog)
		check(t, store.SetOverride(t.Context(), acme, gormstore.Patch{Tier: new("paid"), Anchor: new(time.Now().Add(-time.Hour))}))
		for _, id := range []string{"x", "y"} {
			check(t, store.AddCredits(t.Context(), acme, gormstore.Credit{ID: id, Limit: "monthly", Amount: 150}))
		}
		// The requests go on through several saves, so that the instances' figures differ in age.
		passed := make(chan int)
		for range instances {
			cfg.Tiers = seeded(t, db.Open(t), subscriptionCatalog)
			a := newApp(t, "", cfg)
			for range 3 {
				go func() {
					n := 0
					for ; a.get("/", member("a", "acme", "")).Code == http.StatusOK; n++ {
						time.Sleep(time.Duration(instances) * 30 * time.Millisecond)
					}
					passed <- n
				}()
			}
		}
		total := 0
		for range 3 * instances {
			total += <-passed
		}
		if total != 420 {
			t.Errorf("%d passed, want 100, 300 of credits and 20 of overage", total)
		}
		eventually(t, time.Minute, "the whole record", func() bool { return strings.HasSuffix(invoice(t, store, "monthly")[0], " paid 100 300 20 0") })
	})
}
