package gormstore_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func TestHistorySaysWhoChangedWhat(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		item := s.get(tierKey("gold"))
		item.Tier.Limits[0].Amount = 2000
		start := time.Now().Truncate(time.Microsecond)
		_, err := s.Put(gormstore.WithActor(t.Context(), "support"), item)
		must(t, err)
		got := s.lastChange()
		if got.Time.Before(start) || got.Time.After(time.Now()) {
			t.Errorf("time = %v, want from %v to now", got.Time, start)
		}
		equal(t, "change", got, gormstore.Change{
			ID: 9, Time: got.Time, Actor: "support", Key: item.Key,
			Before: "rank: 2\nlimits:\n  - {name: burst, algorithm: token_bucket, limit: 1000, refill: 200, window: 10s}",
			After:  "rank: 2\nlimits:\n  - {name: burst, algorithm: token_bucket, limit: 2000, refill: 200, window: 10s}",
		})

		must(t, s.ResetUsage(gormstore.WithActor(t.Context(), "\x00\xff"+strings.Repeat("é", 300)), alice))
		equal(t, "an actor that is too long", s.lastChange().Actor, strings.Repeat("é", 126))
		equal(t, "changes to gold", len(s.history(gormstore.HistoryQuery{Name: "gold"})), 2)
		equal(t, "changes to policies", len(s.history(gormstore.HistoryQuery{Kind: gormstore.KindPolicy})), 4)

		var ids []int64
		for page := (gormstore.Page{Size: 5}); ; {
			changes, next, err := s.History(t.Context(), gormstore.HistoryQuery{Page: page})
			must(t, err)
			for _, c := range changes {
				ids = append(ids, c.ID)
			}
			if page.After = next; next == "" {
				break
			}
		}
		equal(t, "pages", ids, []int64{10, 9, 8, 7, 6, 5, 4, 3, 2, 1})
	})
}

func TestRollingBackAWholeApply(t *testing.T) {
	eachSeeded(t, "saas", func(t *testing.T, s *instance) {
		must(t, s.DeleteTemporaryOverride(t.Context(), acme))
		next := sample(t, "reference")
		next.DefaultTier = "gold"
		next.Overrides = sample(t, "saas").Overrides[2:]
		next.Overrides[0].Tier = "gold"
		must(t, s.Apply(t.Context(), next))

		const seeded = 10
		for id := s.lastChange().ID; id > seeded; id-- {
			made, err := s.Rollback(gormstore.WithActor(t.Context(), "on call"), id)
			must(t, err)
			equal(t, "the rollback", made, []gormstore.Change{s.lastChange()})
			equal(t, "what it undoes", made[0].Undoes, id)
		}
		sameCatalog(t, s.catalog(), sample(t, "saas"))
	})
}

func TestRollbackRefusals(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		rollback := func(id int64) error {
			_, err := s.Rollback(t.Context(), id)
			return err
		}
		s.setTier(alice, "gold")
		first := s.lastChange().ID
		s.setTier(alice, "free")
		wantError(t, rollback(first), gormstore.ErrConflict, `override for subject "alice" has changed since`)
		must(t, rollback(first+1))
		wantError(t, rollback(first+1), gormstore.ErrConflict)
		s.sql("UPDATE ratelimit_overrides SET note = 'by hand'")
		wantError(t, rollback(first), gormstore.ErrConflict)

		wantError(t, rollback(s.history(gormstore.HistoryQuery{Name: "gold"})[0].ID), gormstore.ErrInUse)
		wantError(t, rollback(999), gormstore.ErrNotFound)
		must(t, s.ResetUsage(t.Context(), alice))
		wantError(t, rollback(s.lastChange().ID), errors.ErrUnsupported)
	})
}

// skipping returns a catalog whose policy skips the tier's one limit.
func skipping(t *testing.T, limit, more string) *tiers.Catalog {
	t.Helper()
	catalog, err := tiers.Parse([]byte(strings.ReplaceAll(`
default_tier: free
policies: {billing: {skip: [LIMIT]}}
tiers:
  free: {limits: [{name: LIMIT, algorithm: concurrency, limit: 1}]}
`, "LIMIT", limit) + more))
	must(t, err)
	return catalog
}

func TestChangesThatAreValidOnlyTogether(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		s, old := open(t, db), skipping(t, "old", "")
		renamed := skipping(t, "new", "  gold: {unlimited: true}\noverrides: [{subject: alice, tier: gold}]")
		must(t, s.Seed(t.Context(), old))
		must(t, s.Apply(t.Context(), renamed))
		equal(t, "the newest change and its others", []int{int(s.lastChange().ID), s.lastChange().Others}, []int{7, 3})

		for _, some := range [][]int64{{7}, {7, 6, 4}, {7, 6, 5, 4, 99}, {7, 6, 5, 4, 3, 2, 1}} {
			if _, err := s.Rollback(t.Context(), some...); err == nil {
				t.Errorf("changes %v were rolled back", some)
			}
			sameCatalog(t, s.catalog(), renamed)
		}
		made, err := s.Rollback(t.Context(), 4, 7, 5, 6, 4)
		must(t, err)
		sameCatalog(t, s.catalog(), old)
		equal(t, "the last new change", made[len(made)-1], s.lastChange())

		_, err = s.RollbackWrite(t.Context(), made[1].ID)
		must(t, err)
		sameCatalog(t, s.catalog(), renamed)
	})
}

func TestWritesAreToldApartOnAClockThatStandsStill(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := open(t, sqlrig.New(t, sqlrig.SQLite))
		must(t, s.Seed(t.Context(), skipping(t, "a", "")))
		must(t, s.Apply(t.Context(), skipping(t, "b", "")))
		must(t, s.Apply(t.Context(), skipping(t, "c", "")))
		_, err := s.RollbackWrite(t.Context(), s.lastChange().ID)
		must(t, err)
		sameCatalog(t, s.catalog(), skipping(t, "b", ""))
	})
}
