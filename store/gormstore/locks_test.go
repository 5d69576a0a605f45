package gormstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

func TestPlainUpdatesThatWaitForAWriteAreKept(t *testing.T) {
	t.Parallel()
	s, catalog := open(t, sqlrig.New(t, sqlrig.Postgres)), sample(t, "reference")
	catalog.Overrides = []tiers.Override{{Customer: alice, Limits: []limiter.Limit{perMinute("burst", 1)}}}
	must(t, s.Seed(t.Context(), catalog))
	gold := catalog.Tiers["gold"]
	gold.Rank++
	catalog.Tiers["gold"], catalog.Overrides[0].Tier = gold, "gold"

	// This stops the write at its last statement, with all its rows written.
	gate, err := s.pool.Begin()
	must(t, err)
	defer func() { _ = gate.Rollback() }()
	_, err = gate.Exec("LOCK TABLE ratelimit_sequences IN SHARE MODE")
	must(t, err)
	results, waiting := make(chan error, 5), 0
	start := func(work func() error) {
		go func() { results <- work() }()
		for waiting++; s.count("pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") < waiting; {
			if len(results) > 0 {
				t.Fatalf("a statement did not wait, and returned %v", <-results)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	start(func() error { return s.Apply(t.Context(), catalog) })
	for _, statement := range []string{
		"UPDATE ratelimit_limits SET amount = 2000 WHERE tier = 'gold' AND policy = '' AND name = 'burst'",
		"UPDATE ratelimit_tiers SET tier_rank = 7 WHERE name = 'gold'",
		"UPDATE ratelimit_overrides SET note = 'by hand'",
		"UPDATE ratelimit_override_limits SET amount = 9",
	} {
		start(func() error { _, err := s.pool.Exec(statement); return err })
	}
	must(t, gate.Rollback())
	for range waiting {
		must(t, <-results)
	}

	gold.Rank, gold.Limits[0].Amount = 7, 2000
	catalog.Tiers["gold"], catalog.Overrides[0].Note, catalog.Overrides[0].Limits[0].Amount = gold, "by hand", 9
	sameCatalog(t, s.catalog(), catalog)
}

func TestSeedingAFullDatabaseTakesNoLock(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		holder, err := s.pool.Begin()
		must(t, err)
		defer func() { _ = holder.Rollback() }()
		_, err = holder.Exec("UPDATE ratelimit_sequences SET latest = latest + 1")
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		must(t, open(t, s.db).Seed(ctx, sample(t, "saas")))
	})
}

func TestUsageIsNotWrittenToASchemaThatIsTooNew(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		s.sql("UPDATE ratelimit_schema SET oldest_code = 99")
		now := time.Now()
		_, err := s.feed.Record(t.Context(), feed.Batch{Writer: "w", Sequence: 1, Now: now.UnixMicro(), Entries: []feed.Entry{entry(alice, now, 1)}})
		wantError(t, err, nil, "upgrade")
		wantError(t, s.feed.Prune(t.Context(), now.UnixMicro()), nil, "upgrade")
	})
}
