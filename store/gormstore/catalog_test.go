package gormstore_test

import (
	"fmt"
	"testing"

	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func TestEveryFieldSurvivesAndExportAppliesToNoChange(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		s, want := open(t, db), parseFile(t, "testdata/everything.yaml")
		must(t, s.Seed(t.Context(), want))
		got := s.catalog()
		equal(t, "tiers", got.Tiers, want.Tiers)
		equal(t, "overrides", got.Overrides, want.Overrides)
		sameCatalog(t, got, want)

		s.sql("UPDATE ratelimit_limits SET window_size = '60 seconds', algorithm = 'Sliding-Window' WHERE name = 'wide'")
		file, err := tiers.Format(s.catalog())
		must(t, err)
		exported, err := tiers.Parse(file)
		must(t, err)
		before := s.lastChange()
		must(t, s.Apply(t.Context(), exported))
		equal(t, "the last change", s.lastChange(), before)
	})
}

func TestSeedLeavesAFilledDatabaseAlone(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		must(t, s.Seed(t.Context(), sample(t, "saas")))
		sameCatalog(t, s.catalog(), sample(t, "reference"))
		wantProblems(t, s.Seed(t.Context(), &tiers.Catalog{}), "default_tier")
		wantProblems(t, s.Apply(t.Context(), nil), "")
	})
}

func TestApplyDoesWhatDiffShows(t *testing.T) {
	eachSeeded(t, "saas", func(t *testing.T, s *instance) {
		s.setTier(alice, "gold")
		seeded := s.lastChange()
		next := sample(t, "saas")
		next.Tiers["gold"].Limits[0].Amount = 200
		next.Tiers["silver"] = tiers.Tier{Limits: []limiter.Limit{perMinute("burst", 7)}}
		delete(next.Policies, "billing")
		next.Overrides = []tiers.Override{{Customer: acme, Tier: "silver"}}

		diff, err := s.Diff(t.Context(), next)
		must(t, err)
		equal(t, "the last change after Diff", s.lastChange(), seeded)
		equal(t, "the new tier", diff[1], gormstore.Change{
			Key: tierKey("silver"), After: "limits:\n  - {name: burst, algorithm: fixed_window, limit: 7, window: 1m}",
		})
		must(t, s.Apply(t.Context(), next))
		made := s.history(gormstore.HistoryQuery{})
		equal(t, "changes shown and made", []int64{int64(len(diff)), made[0].ID - seeded.ID}, []int64{4, 4})
		for i, want := range diff {
			got := made[len(diff)-1-i]
			equal(t, "change", gormstore.Change{Key: got.Key, Before: got.Before, After: got.After}, want)
		}

		unlisted := sample(t, "saas").Overrides
		next.Overrides = append(next.Overrides, unlisted[1], tiers.Override{Customer: alice, Tier: "gold"}, unlisted[2])
		sameCatalog(t, s.catalog(), next)
	})
}

func TestApplyKeepsWhatAnotherOverrideNeeds(t *testing.T) {
	eachSeeded(t, "saas", func(t *testing.T, s *instance) {
		next := sample(t, "reference")
		_, err := s.Diff(t.Context(), next)
		wantError(t, err, gormstore.ErrInUse)
		wantError(t, s.Apply(t.Context(), next), gormstore.ErrInUse,
			`tier "internal" is referred to by override for subject "nightly-export"`,
			`policy "completions" is referred to by temporary override for account "acme"`)
		sameCatalog(t, s.catalog(), sample(t, "saas"))

		next.Overrides = sample(t, "saas").Overrides
		next.Overrides[1].Limits, next.Overrides[2].Tier = nil, "gold"
		must(t, s.Apply(t.Context(), next))
		sameCatalog(t, s.catalog(), next)
	})
}

func TestInvalidRowsAreAllNamedAndApplyMendsThem(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		s.sql("UPDATE ratelimit_limits SET amount = -5, window_size = '60' WHERE tier = 'gold' AND policy = ''",
			"UPDATE ratelimit_limits SET algorithm = 'leaky' WHERE tier = 'gold' AND policy = 'search'",
			"INSERT INTO ratelimit_limits (tier, name, algorithm, amount) VALUES ('glod', 'x', 'concurrency', 1)",
			"INSERT INTO ratelimit_limits (name, algorithm, amount) VALUES ('lost', 'concurrency', 1)",
			"INSERT INTO ratelimit_tiers (name) VALUES ('bare'), ('FREE')",
			"UPDATE ratelimit_policies SET skip_limits = 'nothing', unlimited_tiers = 'gold, tin' WHERE name = 'products'",
			"UPDATE ratelimit_settings SET default_tier = 'basic'")
		_, err := s.watch().Poll(t.Context())
		wantError(t, err, nil, "10 problems",
			`ratelimit_limits (tier = "gold", policy = "", name = "burst"), column amount: -5 is out of range; use 0 to`,
			`ratelimit_limits (tier = "gold", policy = "", name = "burst"), column window_size: "60" is ambiguous`,
			`ratelimit_limits (tier = "gold", policy = "search", name = "burst"), column algorithm: "leaky" is unknown`,
			`ratelimit_limits (tier = "glod", policy = "", name = "x"), column tier: ratelimit_tiers has no row named "glod"`,
			`name = "lost"), column tier: the limit has neither`,
			`ratelimit_limits (tier = "bare", policy = ""): there are none`,
			`ratelimit_tiers (name = "free"), column name: two rows`,
			`ratelimit_policies (name = "products"), column skip_limits: no tier has a limit named "nothing"`,
			`column unlimited_tiers: there is no tier "tin"`,
			`ratelimit_settings, column default_tier: there is no tier "basic"`)
		partial, err := s.Plans(t.Context())
		wantError(t, err, nil, "10 problems")
		equal(t, "a tier that could be read", partial.Tiers["anonymous"], sample(t, "reference").Tiers["anonymous"])
		s.setTier(alice, "gold") // billing does not wait for the repair

		must(t, s.Apply(t.Context(), sample(t, "reference")))
		sameCatalog(t, poll(t, s.watch()).Catalog, sample(t, "reference"))
		broken := s.history(gormstore.HistoryQuery{Name: "gold"})[0]
		_, err = s.Rollback(t.Context(), broken.ID)
		wantProblems(t, err, "limit", "window")
	})
}

func TestSQLiteColumnsOfTheWrongTypeAreNamed(t *testing.T) {
	t.Parallel()
	s := open(t, sqlrig.New(t, sqlrig.SQLite))
	must(t, s.Seed(t.Context(), sample(t, "saas")))
	s.sql("UPDATE ratelimit_limits SET amount = 'lots', refill = 1.5, shadow = 'maybe' WHERE tier = 'gold' AND name = 'burst'",
		"UPDATE ratelimit_tiers SET tier_rank = 'top' WHERE name = 'gold'",
		"UPDATE ratelimit_overrides SET expires_us = 'Friday' WHERE is_temporary = 1")
	_, err := s.Catalog(t.Context())
	wantProblems(t, err, "rank", "limit", "refill", "shadow", "expires")
	wantError(t, err, nil, `amount: "lots"`, `tier_rank: "top"`, `expires_us: "Friday"`)
}

func TestEmptyDatabaseNamesTheFix(t *testing.T) {
	t.Parallel()
	s := open(t, sqlrig.New(t, sqlrig.SQLite))
	w := s.watch()
	_, err := w.Poll(t.Context())
	wantError(t, err, gormstore.ErrNotFound, "Seed")
	_, err = s.Catalog(t.Context())
	wantError(t, err, gormstore.ErrNotFound, "Seed")
	must(t, s.Seed(t.Context(), sample(t, "saas")))
	equal(t, "overrides once seeded", len(poll(t, w).Overrides), 3)
}

// crowded has n overrides, for accounts and then subjects, a tenth with a limit.
func crowded(n int, tier string) *tiers.Catalog {
	catalog := &tiers.Catalog{DefaultTier: "free", Tiers: map[string]tiers.Tier{"free": {Unlimited: true}, "gold": {Unlimited: true}}}
	for i := range n {
		o := tiers.Override{Customer: tiers.Customer{Subject: fmt.Sprintf("user-%06d", i)}, Tier: tier}
		if i < n/2 {
			o.Customer = tiers.Customer{Account: o.Subject}
		}
		if i%10 == 0 {
			o.Limits = []limiter.Limit{perMinute("burst", int64(i))}
		}
		catalog.Overrides = append(catalog.Overrides, o)
	}
	return catalog
}

func TestOverridesBeyondOneBatch(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		s, want := open(t, db), crowded(1100, "gold")
		must(t, s.Seed(t.Context(), want))
		w := s.watch()
		equal(t, "overrides at first", len(poll(t, w).Overrides), 1100)
		for i := range 550 {
			want.Overrides[2*i].Tier = "free"
		}
		must(t, s.Apply(t.Context(), want))
		equal(t, "overrides changed", len(poll(t, w).Overrides), 550)
		equal(t, "overrides stored", s.catalog().Overrides, want.Overrides)
		wantError(t, s.delete(tierKey("gold")), gormstore.ErrInUse, "and 540 more")
	})
}
