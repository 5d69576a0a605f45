package gormstore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// The dumps in testdata/schema1 are databases as released code left them. They are
// never regenerated: a new schema gets a new directory.
func TestStoredDatabasesKeepOpening(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		loadDump(t, db, "schema1")
		s := open(t, db)
		binary := tiers.Customer{Subject: "nul\x00\xff"}
		date := func(month time.Month) time.Time { return time.Date(2098, month, 1, 0, 0, 0, 0, time.UTC) }

		original, want := parseFile(t, "testdata/everything.yaml"), parseFile(t, "testdata/everything.yaml")
		want.Tiers["free"].Limits[0].Amount = 2000
		delete(want.Policies, "blank")
		want.Overrides = append(want.Overrides, tiers.Override{Customer: binary, Tier: "gold"})
		sameCatalog(t, s.catalog(), want)
		update := poll(t, s.watch())
		equal(t, "overrides and generation", []int64{int64(len(update.Overrides)), update.Generation}, []int64{4, 1})

		equal(t, "usage", s.usage(gormstore.UsageQuery{}), []gormstore.Usage{
			{Customer: alice, Limit: "monthly", Period: limiter.Month, By: limiter.ByCaller, Start: date(2), End: date(3), Amount: 1000},
			{Customer: binary, Limit: "search.daily", Period: limiter.Day, By: limiter.ByCaller, Start: date(2), End: date(2).Add(day), Used: 7, Amount: 20, Shadow: true},
			{Customer: acme, Limit: "monthly", Period: limiter.Month, By: limiter.ByAccount, Start: date(1), End: date(2), Used: 999_999_999_999, Amount: 1e12},
		})
		late := feed.Entry{
			Quota: feed.Quota{Customer: alice, Name: "monthly", Period: "month", By: "caller"},
			Start: date(2).UnixMicro(), End: date(3).UnixMicro(), At: date(2).UnixMicro(), Units: 5, Amount: 1000, Generation: 1,
		}
		w := &writer{s, feed.Batch{Writer: "0123456789abcdef0123456789abcdef"}}
		equal(t, "the stored writer's batch, repeated", used(w.record(date(2), late)), []int64{0})
		beforeReset := late
		beforeReset.Generation = 0
		equal(t, "its next batch", used(w.record(date(2), late, beforeReset)), []int64{5, 5})

		var log []string
		for _, c := range s.history(gormstore.HistoryQuery{Page: gormstore.Page{Size: 7}}) {
			log = append(log, fmt.Sprintf("%d %s: %s, undoing %d", c.ID, c.Actor, c.Key, c.Undoes))
		}
		equal(t, "history", log, []string{
			`17 support: usage of subject "alice", undoing 0`,
			`16 support: temporary override for account "acme", undoing 15`,
			`15 support: temporary override for account "acme", undoing 0`,
			`14 support: override for subject "nul\x00\xff", undoing 0`,
			`13 support: policy "blank", undoing 0`,
			`12 support: tier "free", undoing 0`,
			`11 : override for subject "acme", undoing 0`,
		})
		equal(t, "what the reset found", s.lastChange().Before, "monthly: 40 used")
		rollback := func(ids ...int64) {
			for _, id := range ids {
				_, err := s.Rollback(t.Context(), id)
				must(t, err)
			}
		}
		rollback(16, 15, 14, 13, 12)
		sameCatalog(t, s.catalog(), original)
		rollback(11, 10, 9, 7, 6, 5, 4, 3, 1) // each matches only if its stored form still reads the same
	})
}

// loadDump fills an empty database from a directory of testdata.
func loadDump(t *testing.T, db *sqlrig.DB, schema string) {
	t.Helper()
	product := db.Dialect
	if db.Dialect == sqlrig.MySQL {
		var version string
		must(t, poolOf(t, db.Open(t)).QueryRow("SELECT VERSION()").Scan(&version))
		if strings.Contains(version, "MariaDB") {
			product = "mariadb"
		}
	}
	dump, err := os.ReadFile(filepath.Join("testdata", schema, product+".sql"))
	must(t, err)
	runScript(t, db, dump)
}
