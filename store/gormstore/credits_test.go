package gormstore_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const creditPlans = `
default_tier: free
tiers:
  free:
    limits:
      - {name: burst, algorithm: fixed_window, limit: 5, window: 1m}
      - {name: trial, algorithm: quota, limit: 5, period: day, shadow: true}
      - {name: visits, algorithm: quota, limit: 5, period: day, by: ip}
  pro:
    limits:
      - {name: burst, algorithm: fixed_window, limit: 50, window: 1m}
      - {name: monthly, algorithm: quota, limit: 100, period: month, by: account}
policies:
  search:
    tiers:
      pro: {limits: [{name: daily, algorithm: quota, limit: 10, period: day}]}
`

func creditCatalog(t *testing.T, oldAndNew ...string) *tiers.Catalog {
	t.Helper()
	catalog, err := tiers.Parse([]byte(strings.NewReplacer(oldAndNew...).Replace(creditPlans)))
	must(t, err)
	return catalog
}

// eachWithCreditPlans runs test on every dialect, with creditPlans.
func eachWithCreditPlans(t *testing.T, test func(t *testing.T, s *instance)) {
	t.Helper()
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		s := open(t, db)
		must(t, s.Seed(t.Context(), creditCatalog(t)))
		test(t, s)
	})
}

func (s *instance) sell(customer tiers.Customer, id, limit string, amount int64) error {
	return s.AddCredits(s.t.Context(), customer, gormstore.Credit{ID: id, Limit: limit, Amount: amount})
}

// creditStates sums every page of a list up as "ID state left".
func (s *instance) creditStates(q gormstore.CreditQuery) (states []string) {
	s.t.Helper()
	for {
		credits, next, err := s.Credits(s.t.Context(), q)
		must(s.t, err)
		for _, c := range credits {
			states = append(states, fmt.Sprint(c.ID, " ", c.State, " ", c.Left))
		}
		if q.Page.After = next; next == "" {
			return states
		}
	}
}

// creditWrites returns what grows or changes with any write to credits.
func (s *instance) creditWrites() [3]int {
	s.t.Helper()
	var version int
	must(s.t, s.pool.QueryRow("SELECT latest FROM ratelimit_sequences WHERE name = 'balance_writes'").Scan(&version))
	return [3]int{s.count("ratelimit_credits"), s.count("ratelimit_history"), version}
}

func TestACreditIsAddedOnce(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		ctx := t.Context()
		expires := time.Date(2999, 1, 2, 3, 4, 5, 678_901_234, time.FixedZone("", 3600))
		credit := gormstore.Credit{ID: "inv-1", Limit: " Search.Daily", Amount: 500, Expires: expires, Note: "top-up 💳 "}
		must(t, s.AddCredits(ctx, acme, credit))
		list, _, err := s.Credits(ctx, gormstore.CreditQuery{})
		must(t, err)
		stored := credit
		stored.Limit, stored.Expires = "search.daily", expires.UTC().Truncate(time.Microsecond)
		equal(t, "credits", list, []gormstore.CreditBalance{{Customer: acme, Credit: stored, Left: 500, State: gormstore.CreditLive, Added: s.lastChange().Time}})

		repeat := func(state string) {
			t.Helper()
			before := s.creditWrites()
			must(t, s.AddCredits(ctx, acme, credit))
			for part, change := range map[string]func(*gormstore.Credit){
				`limit "search.daily"`: func(c *gormstore.Credit) { c.Limit = "monthly" },
				"amount 500":           func(c *gormstore.Credit) { c.Amount++ },
				"the expiry":           func(c *gormstore.Credit) { c.Expires = time.Time{} },
				"the note":             func(c *gormstore.Credit) { c.Note = strings.TrimSpace(c.Note) },
			} {
				other := credit
				change(&other)
				wantError(t, s.AddCredits(ctx, acme, other), gormstore.ErrConflict, part)
			}
			equal(t, "writes", s.creditWrites(), before)
			equal(t, "credits", s.creditStates(gormstore.CreditQuery{}), []string{"inv-1 " + state})
		}
		repeat("live 500")
		s.sql("UPDATE ratelimit_credits SET spent = 500")
		repeat("spent 0")
		credit.Expires = time.Unix(1e9, 0)
		s.sql("UPDATE ratelimit_credits SET spent = 1, expires_us = 1000000000000000")
		repeat("expired 0")
		must(t, s.delete(policyKey("search")))
		repeat("expired 0")
		must(t, s.VoidCredits(ctx, acme, "inv-1"))
		repeat("voided 0")
	})
}

func TestCreditIDsAreExactBytes(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		long := strings.Repeat("é", 127)
		ids := []string{"a", "A", "a ", " a", "á", "a\u0301", "💳", "💰", "%", "?", `'\`, "base64:/w==", "1", "01", long + "a", long + "b"}
		customers := []tiers.Customer{acme, {Subject: "acme"}, {Subject: "\x00\xff" + strings.Repeat("x", 1022)}}
		for _, customer := range customers {
			for i, id := range ids {
				must(t, s.sell(customer, id, "monthly", int64(i+1)))
				equal(t, "key in the history", s.lastChange().Key, gormstore.Key{Kind: gormstore.KindCredit, Customer: customer, Name: id})
			}
		}
		for _, customer := range customers {
			for i, id := range ids {
				equal(t, "credits", s.creditStates(gormstore.CreditQuery{Customer: customer, ID: id}), []string{fmt.Sprint(id, " live ", i+1)})
			}
		}
	})
}

func TestOneOfRacingCreditsWins(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		stores := []*instance{s, open(t, s.db)}
		errs := make([]error, 8)
		var racers sync.WaitGroup
		for i := range errs {
			racers.Go(func() { errs[i] = stores[i/4].sell(acme, "inv-1", "monthly", int64(1+i%2)) })
		}
		racers.Wait()
		credits, _, err := s.Credits(t.Context(), gormstore.CreditQuery{})
		must(t, err)
		if len(credits) != 1 {
			t.Fatalf("credits = %+v, want one", credits)
		}
		for i, err := range errs {
			if int64(1+i%2) == credits[0].Amount {
				must(t, err)
			} else {
				wantError(t, err, gormstore.ErrConflict)
			}
		}
		equal(t, "changes", len(s.history(gormstore.HistoryQuery{Kind: gormstore.KindCredit})), 1)
	})
}

func TestVoidingAndBarring(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		ctx := t.Context()
		must(t, s.sell(acme, "bought", "monthly", 100))
		must(t, s.sell(alice, "bought", "monthly", 100))
		s.sql("UPDATE ratelimit_credits SET spent = 30")
		must(t, s.VoidCredits(ctx, acme, "bought"))
		must(t, s.VoidCredits(ctx, acme, "refunded"))

		before := s.creditWrites()
		for _, id := range []string{"bought", "refunded"} {
			must(t, s.VoidCredits(ctx, acme, id))
			must(t, s.sell(acme, id, "monthly", 100))
		}
		wantProblems(t, s.VoidCredits(ctx, acme, ""), "id")
		wantProblems(t, s.VoidCredits(ctx, tiers.Customer{}, "bought"), "subject")
		equal(t, "writes", s.creditWrites(), before)
		equal(t, "credits", s.creditStates(gormstore.CreditQuery{}), []string{"refunded barred 0", "bought live 70", "bought voided 0"})
		must(t, s.sell(alice, "refunded", "monthly", 1))
		equal(t, "another customer's", s.creditStates(gormstore.CreditQuery{Customer: alice, ID: "refunded"}), []string{"refunded live 1"})
	})
}

func TestACreditThatDoesNotFitStoresNothing(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		before := s.creditWrites()
		for _, tt := range []struct {
			credit      gormstore.Credit
			field, says string
		}{
			{gormstore.Credit{Limit: "monthly", Amount: 1}, "id", "missing"},
			{gormstore.Credit{ID: strings.Repeat("x", 256), Limit: "monthly", Amount: 1}, "id", "at most 255"},
			{gormstore.Credit{ID: "a\x00", Limit: "monthly", Amount: 1}, "id", "not text"},
			{gormstore.Credit{ID: "\xff", Limit: "monthly", Amount: 1}, "id", "not text"},
			{gormstore.Credit{ID: "a", Amount: 1}, "limit", "missing"},
			{gormstore.Credit{ID: "a", Limit: "mö\x00nthly", Amount: 1}, "limit", "not a limit's name"},
			{gormstore.Credit{ID: "a", Limit: "montly", Amount: 1}, "limit", "monthly or search.daily"},
			{gormstore.Credit{ID: "a", Limit: "daily", Amount: 1}, "limit", "no quota"},
			{gormstore.Credit{ID: "a", Limit: "burst", Amount: 1}, "limit", "no quota"},
			{gormstore.Credit{ID: "a", Limit: "trial", Amount: 1}, "limit", "shadow"},
			{gormstore.Credit{ID: "a", Limit: "visits", Amount: 1}, "limit", "by caller or account"},
			{gormstore.Credit{ID: "a", Limit: "monthly"}, "amount", "use 1 to"},
			{gormstore.Credit{ID: "a", Limit: "monthly", Amount: -1}, "amount", "use 1 to"},
			{gormstore.Credit{ID: "a", Limit: "monthly", Amount: limiter.MaxAmount + 1}, "amount", "use 1 to"},
			{gormstore.Credit{ID: "a", Limit: "monthly", Amount: 1, Expires: time.Now().Add(-time.Second)}, "expires", "has passed"},
			{gormstore.Credit{ID: "a", Limit: "monthly", Amount: 1, Expires: time.Unix(1798171260000, 0)}, "expires", "out of range"},
			{gormstore.Credit{ID: "a", Limit: "monthly", Amount: 1, Note: strings.Repeat("x", 4097)}, "note", "at most 4096"},
			{gormstore.Credit{ID: "a", Limit: "monthly", Amount: 1, Note: "\xff"}, "note", "not text"},
		} {
			err := s.AddCredits(t.Context(), acme, tt.credit)
			wantProblems(t, err, tt.field)
			wantError(t, err, nil, tt.says)
		}
		wantProblems(t, s.sell(tiers.Customer{Subject: "a", Account: "b"}, "a", "monthly", 1), "account")
		equal(t, "writes", s.creditWrites(), before)
	})
}

func TestABalanceIsBounded(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		must(t, s.sell(acme, "most", "monthly", limiter.MaxAmount))
		wantProblems(t, s.sell(acme, "more", "monthly", 1), "amount")
		must(t, s.sell(acme, "other quota", "search.daily", 1))
		s.sql("UPDATE ratelimit_credits SET spent = 1 WHERE credit_id = 'most'")
		must(t, s.sell(acme, "more", "monthly", 1))

		rows := make([]string, 999)
		for i := range rows {
			rows[i] = fmt.Sprintf("('bob', 'small-%d', 'monthly', 1)", i)
		}
		s.sql("INSERT INTO ratelimit_credits (subject, credit_id, limit_name, amount) VALUES " + strings.Join(rows, ", "))
		must(t, s.sell(bob, "last", "monthly", 1))
		wantError(t, s.sell(bob, "too many", "monthly", 1), nil, "1,000 credits")
		must(t, s.VoidCredits(t.Context(), bob, "last"))
		must(t, s.sell(bob, "too many", "monthly", 1))
	})
}

func TestListingCredits(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		must(t, errors.Join(s.sell(acme, "a", "monthly", 1), s.sell(alice, "b", "monthly", 2), s.sell(acme, "c", "search.daily", 3),
			s.sell(acme, "d", "monthly", 4), s.VoidCredits(t.Context(), acme, "d")))
		const a, b, c, d = "a live 1", "b live 2", "c live 3", "d voided 0"
		for q, want := range map[gormstore.CreditQuery][]string{
			{}: {d, c, b, a}, {Customer: acme}: {d, c, a}, {Live: true}: {c, b, a}, {Limit: "Monthly"}: {d, b, a}, {ID: "b"}: {b},
			{Customer: bob}: nil, {ID: "\x00\xff"}: nil, {Limit: "é"}: nil, {Limit: " "}: nil,
		} {
			for _, q.Page.Size = range []int{1, 3, 50} {
				equal(t, fmt.Sprintf("%+v", q), s.creditStates(q), want)
			}
		}
		_, _, err := s.Credits(t.Context(), gormstore.CreditQuery{Page: gormstore.Page{After: "nonsense"}})
		wantError(t, err, gormstore.ErrNotFound)
	})
}

func TestCreditsAreInTheHistoryAndInNoCatalog(t *testing.T) {
	eachWithCreditPlans(t, func(t *testing.T, s *instance) {
		ctx, w := gormstore.WithActor(t.Context(), "billing"), s.watch()
		pollToTheEnd(t, w)
		must(t, s.AddCredits(ctx, acme, gormstore.Credit{ID: "a", Limit: "monthly", Amount: 100, Expires: time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC), Note: "two\nlines"}))
		sameCatalog(t, s.catalog(), creditCatalog(t))
		diff, err := s.Diff(ctx, creditCatalog(t))
		must(t, err)
		equal(t, "changes in a diff", len(diff), 0)
		s.sql("UPDATE ratelimit_credits SET spent = 30")
		must(t, s.VoidCredits(ctx, acme, "a"))
		must(t, s.VoidCredits(ctx, acme, "b"))

		var got [][4]string
		before := s.creditWrites()
		for _, c := range s.history(gormstore.HistoryQuery{Customer: acme}) {
			got = append(got, [4]string{c.Actor, c.Key.String(), c.Before, c.After})
			_, err := s.Rollback(ctx, c.ID)
			wantError(t, err, errors.ErrUnsupported, c.Key.String(), "void a credit")
			_, err = s.RollbackWrite(ctx, c.ID)
			wantError(t, err, errors.ErrUnsupported)
		}
		const rest = "expires: 2999-01-01T00:00:00Z\nnote: \"two\\nlines\""
		equal(t, "history", got, [][4]string{
			{"billing", `credit "b" for account "acme"`, "", ""},
			{"billing", `credit "a" for account "acme"`, "limit: monthly\namount: 100\nspent: 30\n" + rest, ""},
			{"billing", `credit "a" for account "acme"`, "", "limit: monthly\namount: 100\n" + rest},
		})
		equal(t, "writes", s.creditWrites(), before)

		s.setTier(bob, "pro")
		equal(t, "overrides in the next poll", tiersIn(poll(t, w)), map[string]string{"bob": "pro"})
	})
}

func TestOnlyKindsOfItemCanBeEdited(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, sqlrig.New(t, sqlrig.SQLite))
	must(t, s.Seed(ctx, creditCatalog(t)))
	for _, kind := range []gormstore.Kind{gormstore.KindCredit, gormstore.KindUsage, "coupon", ""} {
		key := gormstore.Key{Kind: kind, Name: "pro", Customer: acme}
		_, err := s.Get(ctx, key)
		wantError(t, err, gormstore.ErrNotFound, "use KindDefaultTier")
		wantError(t, s.put(gormstore.Item{Key: key}), gormstore.ErrNotFound, "use KindDefaultTier")
		wantError(t, s.Delete(ctx, key, ""), gormstore.ErrNotFound, "use KindDefaultTier")

		s.sql("UPDATE ratelimit_history SET kind = '" + string(kind) + "'")
		_, err = s.Rollback(ctx, s.lastChange().ID)
		wantError(t, err, errors.ErrUnsupported)
	}
}
