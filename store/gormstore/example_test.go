package gormstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	db, err := gorm.Open(sqlite.Open(":memory:"))
	check(err)
	pool, err := db.DB()
	check(err)
	pool.SetMaxOpenConns(1) // each connection to :memory: is a database of its own

	catalog, err := tiers.Parse([]byte(`
default_tier: free
tiers:
  free: {limits: [{name: burst, algorithm: token_bucket, limit: 10, window: 1s}]}
  gold: {unlimited: true}
`))
	check(err)
	plans, err := gormstore.Open(ctx, db)
	check(err)
	check(plans.Seed(ctx, catalog))

	// A billing webhook upgrades a customer.
	customer := tiers.Customer{Account: "acme"}
	check(plans.SetOverride(gormstore.WithActor(ctx, "billing"), customer, gormstore.Patch{Tier: new("gold")}))

	changes, _, err := plans.History(ctx, gormstore.HistoryQuery{Customer: customer})
	check(err)
	for _, c := range changes {
		fmt.Printf("%s set the %s to {%s}\n", c.Actor, c.Key, c.After)
	}
	// Output: billing set the override for account "acme" to {tier: gold}
}
