package gormstore_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const activityPlans = `
default_tier: free
tiers:
  anonymous: {limits: [{name: burst, algorithm: fixed_window, limit: 1, window: 1h, by: ip}]}
  free:
    limits:
      - {name: burst, algorithm: fixed_window, limit: 10, window: 1h}
      - {name: next, algorithm: fixed_window, limit: 3, window: 1h, shadow: true}
  gold: {limits: [{name: daily, algorithm: quota, limit: 1000, period: day}]}
policies:
  login: {limits: [{name: tries, algorithm: fixed_window, limit: 1, window: 1h, by: ip}]}
  model: {limits: [{name: tokens, algorithm: fixed_window, limit: 100, window: 1h, unit: "meter:tokens"}]}
  retired: {deny: true}
`

var activityTables = []string{"ratelimit_callers", "ratelimit_refusals", "ratelimit_streaks", "ratelimit_traffic", "ratelimit_policy_use"}

// startLimiter starts an engine on the store. A nil clock is the system's.
func (s *instance) startLimiter(c count.Clock) *engine.Engine {
	s.t.Helper()
	catalog, err := tiers.Parse([]byte(activityPlans))
	must(s.t, err)
	must(s.t, s.Seed(s.t.Context(), catalog))
	e, err := engine.New(s.t.Context(), engine.Config{Tiers: s.Store, Clock: c})
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, e.Close()) })
	return e
}

func allow(t *testing.T, e *engine.Engine, who limiter.Request, cost int64) limiter.Decision {
	t.Helper()
	var d limiter.Decision
	err := e.Allow(t.Context(), &who, cost, &d)
	must(t, err)
	return d
}

func TestCloseSavesWhatExplainsARefusal(t *testing.T) {
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		now := time.Now().UTC().Truncate(time.Second)
		e := open(t, db).startLimiter(clock.NewSimulated(now))
		who := limiter.Request{Subject: "Ann\x00\xff", Account: "Ünï", Tier: "gold", Policy: "model", Meters: map[string]int64{"tokens": 70}}
		allow(t, e, who, 1)
		told := allow(t, e, who, 1).RetryAfter
		must(t, e.Close())

		log, caller := feed.ActivityOf(open(t, db).Store), feed.Caller{Subject: who.Subject, Account: who.Account, ClaimedTier: "gold"}
		refusals, err := log.Refusals(t.Context(), feed.RefusalQuery{Of: feed.Caller{Subject: who.Subject}, Size: 9})
		must(t, err)
		equal(t, "refusals", refusals, []feed.Refusal{{
			Kind: feed.Refused, Group: feed.OfCustomer, Caller: caller, Limit: "model.tokens", Count: 1, Since: now, Last: now, Until: now.Add(time.Hour),
			Tier: "gold", Owner: count.Subject, Need: 70, Meter: "tokens", Used: 70, Amount: 100, RetryAfter: cmp.Or(told, -1),
		}})
		for text, want := range map[string]int{"aNN": 1, "üNÏ": 1, "\x00": 1, "%": 0} {
			seen, err := log.Sightings(t.Context(), feed.SightingQuery{Text: text, Size: 9})
			must(t, err)
			equal(t, "found by "+text, append([]feed.Sighting{}, seen...), []feed.Sighting{{Caller: caller, Tier: "gold", Last: now}}[:want])
		}
	})
}

// answers returns, as sorted lines, what a reader says to each kind of question.
func answers(t *testing.T, r feed.ActivityReader, now time.Time) (lines []string) {
	t.Helper()
	note := func(question string, answer any, err error) {
		t.Helper()
		must(t, err)
		parts := strings.Split(strings.Trim(fmt.Sprintf("%+v", answer), "[{}]"), "} {")
		slices.Sort(parts)
		lines = append(lines, question+": "+strings.Join(parts, "\n"))
	}
	ctx := t.Context()
	for _, of := range []feed.Caller{{}, {Subject: "bob"}, {Account: "acme"}, {Subject: "ann", Account: "acme"}, {Address: "192.0.2.1"}} {
		seen, err := r.Sightings(ctx, feed.SightingQuery{Of: of, Size: 4})
		note(fmt.Sprint("sightings of ", of), seen, err)
		q := feed.RefusalQuery{Of: of, From: now.Add(-9 * time.Hour), To: now.Add(-10 * time.Minute), Size: 7}
		for more := true; more; {
			page, err := r.Refusals(ctx, q)
			note(fmt.Sprint("refusals of ", of), page, err)
			if more = len(page) == q.Size; more {
				q.After = page[q.Size-1].ID()
			}
		}
		for _, kind := range []feed.RefusalKind{feed.Refused, feed.Shadow, feed.Denied} {
			streaks, total, err := r.Streaks(ctx, feed.StreakQuery{Now: now, Kind: kind, Of: of, Size: 100})
			note(fmt.Sprint(total, " streaks of ", of, kind), streaks, err)
		}
	}
	streaks, total, err := r.Streaks(ctx, feed.StreakQuery{Now: now, Kind: feed.Shadow, Group: feed.OfCustomer, Offset: 1, Size: 2})
	note(fmt.Sprint("a page of ", total), streaks, err)
	addresses, err := r.RefusedAddresses(ctx, "192.0.2.", 2)
	note("addresses", addresses, err)
	for _, span := range []time.Duration{time.Minute, time.Hour} {
		traffic, err := r.Traffic(ctx, now.Add(-3*time.Hour).Truncate(time.Hour), span)
		note("traffic", traffic, err)
	}
	use, err := r.InUse(ctx, now.Add(-time.Hour))
	note("tiers", use.Tiers, err)
	note("policies", use.Policies, err)
	return lines
}

func TestTheLogAnswersAsTheInstanceThatWroteIt(t *testing.T) {
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		c := clock.NewSimulated(time.Now().Truncate(time.Hour))
		s, random := open(t, db), rand.New(rand.NewPCG(1, 2))
		e := s.startLimiter(c)
		pick := func(among ...string) string { return among[random.IntN(len(among))] }
		for i := range 600 {
			if c.Advance(time.Duration(1+random.IntN(3000)) * time.Millisecond); i%200 == 100 {
				must(t, e.Sync(t.Context()))
				c.Advance(2 * time.Hour) // ends the streaks, but for those of shadow limits
			}
			allow(t, e, limiter.Request{
				Subject: pick("", "ann", "bob"), Account: pick("", "acme", "globex"), Tier: pick("", "", "gold"),
				Policy: pick("", "", "login", "retired"), Address: pick("192.0.2.1", "192.0.2.2", "192.0.2.3"),
			}, 1+random.Int64N(3))
		}
		must(t, e.Sync(t.Context()))
		now := time.UnixMicro(c.Now().Wall)
		got, want := answers(t, feed.ActivityOf(s.Store), now), answers(t, e.Activity(), now)
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("the log says\n%s\nand the instance\n%s", got[i], want[i])
			}
		}
		for _, kind := range []string{"refused", "shadow", "denied"} {
			if s.count("ratelimit_streaks WHERE requests > 1 AND kind = '"+kind+"'") == 0 {
				t.Errorf("no streak of the kind %s was compared", kind)
			}
		}
	})
}

// refusalsOf returns a batch with one refusal for each subject.
func refusalsOf(writer string, sequence int64, at time.Time, subjects ...string) feed.ActivityBatch {
	b := feed.ActivityBatch{
		Writer: writer, Sequence: sequence, Now: at, Policies: []feed.PolicyUse{{Tier: "free", Last: at}},
		Traffic: []feed.Traffic{{Start: at.Truncate(time.Minute), Tier: "free", Refused: int64(len(subjects))}},
	}
	for _, subject := range subjects {
		c := feed.Caller{Subject: subject, Account: subject + "-org"}
		b.Sightings = append(b.Sightings, feed.Sighting{Caller: c, Tier: "free", Last: at})
		b.Refusals = append(b.Refusals, feed.Refusal{
			Kind: feed.Refused, Group: feed.OfCustomer, Caller: c, Limit: "burst", Count: 1, Since: at, Last: at, Until: at.Add(time.Hour),
		})
	}
	return b
}

// saveActivityAtOnce has each instance save the same rows, and repeat each batch on its neighbour.
func saveActivityAtOnce(t *testing.T, fleet ...*instance) {
	const batches = 5
	now := time.Now()
	atOnce(t, fleet, func(i int, s *instance) (err error) {
		writer := feed.NewWriter()
		for sequence := range int64(batches) {
			b := refusalsOf(writer, sequence+1, now, "ann", "bob")
			err = cmp.Or(err, feed.ActivityOf(s.Store).Save(t.Context(), b), feed.ActivityOf(fleet[(i+1)%len(fleet)].Store).Save(t.Context(), b))
		}
		return err
	})
	log, want := feed.ActivityOf(fleet[0].Store), int64(batches*len(fleet))
	minutes, err := log.Refusals(t.Context(), feed.RefusalQuery{Size: 9})
	must(t, err)
	all, _, err := log.Streaks(t.Context(), feed.StreakQuery{Now: now, Kind: feed.Refused, Group: feed.OfAll, Size: 9})
	must(t, err)
	hours, err := log.Traffic(t.Context(), now.Truncate(time.Hour), time.Hour)
	must(t, err)
	equal(t, "counts", []int64{minutes[0].Count, minutes[1].Count, all[0].Count, hours[0].Refused}, []int64{want, want, 2 * want, 2 * want})
	must(t, fleet[0].EraseActivity(t.Context(), tiers.Customer{Subject: "ann"}))
}

func TestActivityOfManyInstancesIsAddedOnce(t *testing.T) {
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) { saveActivityAtOnce(t, open(t, db), open(t, db), open(t, db)) })
}

func TestActivityOnGalera(t *testing.T) { saveActivityAtOnce(t, onGalera(t)...) }

func TestActivityBehindPgBouncer(t *testing.T) {
	db := withParams(sqlrig.NewPgBouncer(t, 2), "&default_query_exec_mode=exec")
	saveActivityAtOnce(t, open(t, db), open(t, db), open(t, db))
}

func TestErasingActivity(t *testing.T) {
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		s, before := open(t, db), time.Now()
		log := feed.ActivityOf(s.Store)
		must(t, log.Save(t.Context(), refusalsOf("w1", 1, before, "ann", "bob", "cy")))
		must(t, s.EraseActivity(t.Context(), tiers.Customer{Subject: "ann"}))
		must(t, s.EraseActivity(t.Context(), tiers.Customer{Account: "bob-org"}))
		// Another instance had yet to save what it saw.
		must(t, log.Save(t.Context(), refusalsOf("w2", 1, before, "ann", "bob", "cy")))
		for _, table := range activityTables[:3] {
			equal(t, table, []int{s.count(table + " WHERE subject IN ('ann', 'bob')"), s.count(table + " WHERE subject = 'cy'")}, []int{0, 1})
		}
		must(t, log.Save(t.Context(), refusalsOf("w2", 2, time.Now().Add(time.Second), "ann")))
		equal(t, "a later request", s.count("ratelimit_callers WHERE subject = 'ann'"), 1)
		wantProblems(t, s.EraseActivity(t.Context(), tiers.Customer{}), "subject")
	})
}

func TestActivityIsPruned(t *testing.T) {
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		s, now := open(t, db), time.Now()
		must(t, feed.ActivityOf(s.Store).Save(t.Context(), refusalsOf("w1", 1, now, "ann")))
		for _, step := range []struct {
			by   *instance
			days int
			kept bool
		}{{s, 29, true}, {open(t, db, gormstore.WithActivityRetention(0)), 99, true}, {open(t, db, gormstore.WithoutActivity()), 31, false}} {
			must(t, step.by.feed.Prune(t.Context(), now.AddDate(0, 0, step.days).UnixMicro()))
			for _, table := range activityTables {
				equal(t, fmt.Sprint(table, " has rows after ", step.days, " days"), s.count(table) > 0, step.kept)
			}
		}
	})
}

func TestWithoutActivityNothingIsSaved(t *testing.T) {
	s := open(t, sqlrig.New(t, sqlrig.SQLite), gormstore.WithoutActivity())
	e := s.startLimiter(nil)
	e.Activity() // as a console does
	allow(t, e, limiter.Request{Subject: "ann"}, 11)
	must(t, e.Sync(t.Context()))
	for _, table := range activityTables {
		equal(t, table, s.count(table), 0)
	}
}

func TestAHeldRowOfActivityDelaysNoUsage(t *testing.T) {
	for _, dialect := range []string{sqlrig.Postgres, sqlrig.MySQL} {
		t.Run(dialect, func(t *testing.T) {
			db := sqlrig.New(t, dialect)
			s, other, now := open(t, db), open(t, db), time.Now()
			s.pool.SetMaxOpenConns(1)
			log := feed.ActivityOf(s.Store)
			must(t, log.Save(t.Context(), refusalsOf("w1", 1, now, "ann")))
			held := other.hold()
			_, err := held.Exec("UPDATE ratelimit_traffic SET allowed = 1")
			must(t, err)

			saved := make(chan error, 1)
			go func() { saved <- log.Save(t.Context(), refusalsOf("w1", 2, now, "ann")) }()
			w := &writer{s, feed.Batch{Writer: feed.NewWriter()}}
			for range 5 {
				w.record(now, oneUnitEach(now, "ann")...)
			}
			equal(t, "saves of activity that ended while the row was held", len(saved), 0)
			must(t, held.Rollback())
			must(t, <-saved)
			equal(t, "rows with both refusals", s.count("ratelimit_refusals WHERE requests = 2"), 1)
		})
	}
}
