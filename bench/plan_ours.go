package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/libtnb/sqlite"
	"github.com/prometheus/client_golang/prometheus"
	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/store/redisstore"
	"github.com/ratelimit/ratelimit/tiers"
)

//go:embed plan.yaml
var planFile []byte

var ourPlan = planFactory{ours, func(rr *rowRun, s planSetting, requests int) (planStack, error) {
	catalog, err := planCatalog(requests)
	if err != nil {
		return planStack{}, err
	}
	app, err := rr.newPlanApp(s, catalog, "ratelimit:")
	if err != nil {
		return planStack{}, err
	}
	app.route(func(c *gin.Context) {
		ratelimit.Settle(c, settledCost)
		c.Status(http.StatusOK)
	})
	return planStack{stack{router: app.router}, func(done, uncounted int) error {
		_, err := app.audit(done, uncounted)
		return err
	}}, nil
}}

// planCatalog returns plan.yaml, with so many requests in the policy's window.
func planCatalog(requests int) (*tiers.Catalog, error) {
	catalog, err := tiers.Parse(planFile)
	if err != nil {
		return nil, fmt.Errorf("plan.yaml: %w", err)
	}
	catalog.Policies[planPolicy].Limits[0].Amount = int64(requests)
	return catalog, nil
}

// A planApp is ratelimit with its database, metrics and console, on a router that
// has no route of its own yet.
type planApp struct {
	planSetting
	rr      *rowRun
	catalog *tiers.Catalog
	prefix  string

	router   *gin.Engine
	limiter  *ratelimit.Limiter
	plans    *gormstore.Store
	registry *prometheus.Registry
}

func (rr *rowRun) newPlanApp(s planSetting, catalog *tiers.Catalog, prefix string) (*planApp, error) {
	app := &planApp{planSetting: s, rr: rr, catalog: catalog, prefix: prefix, router: gin.New()}
	var err error
	if app.plans, err = rr.openDatabase(catalog); err != nil {
		return nil, err
	}
	cfg := ratelimit.Config{Tiers: app.plans, JWT: s.tokens.config()}
	cfg.JWT.AccountClaim = "account"
	if s.redis != nil {
		cfg.Counter = rr.newRedisCounter(s.redis.connect(), redisstore.WithPrefix(prefix))
	}
	if app.limiter, app.registry, err = rr.newLimiterWithMetrics(cfg); err != nil {
		return nil, err
	}
	nobody := func(*gin.Context) (string, bool) { return "", false }
	if err := admin.Mount(app.router.Group("/admin"), admin.Config{Limiter: app.limiter, Store: app.plans, Authorize: nobody}); err != nil {
		return nil, err
	}
	app.router.Use(app.limiter.Middleware())
	return app, nil
}

// route adds the plan's route. Like the peer's, it refuses a caller without a valid token.
func (app *planApp) route(handlers ...gin.HandlerFunc) {
	annotations := []gin.HandlerFunc{ratelimit.RequireCaller(), ratelimit.Policy(planPolicy), ratelimit.Cost(estimatedCost)}
	app.router.GET(workPath, append(annotations, handlers...)...)
}

// openDatabase returns a new SQLite file that holds the catalog.
func (rr *rowRun) openDatabase(catalog *tiers.Catalog) (*gormstore.Store, error) {
	dir, err := rr.tempDir()
	if err != nil {
		return nil, err
	}
	db, err := gorm.Open(sqlite.Open(filepath.Join(dir, "plans.db") + "?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_txlock=immediate"))
	if err != nil {
		return nil, err
	}
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	rr.onClose(func() { _ = pool.Close() })
	plans, err := gormstore.Open(rr.ctx, db)
	if err != nil {
		return nil, err
	}
	return plans, plans.Seed(rr.ctx, catalog)
}

// A ledger is what a planApp has counted and recorded, by the name of the limit.
type ledger struct {
	requests int64
	// counted has the counters' use, over all callers or accounts.
	counted map[string]int64
	// recorded has the database's rows.
	recorded map[string][]gormstore.Usage
}

// audit checks the counters, the database and the metrics against the requests done.
func (app *planApp) audit(done, uncounted int) (l ledger, err error) {
	ctx, cancel := context.WithTimeout(app.rr.ctx, startTimeout)
	defer cancel()
	if err := app.limiter.Sync(ctx); err != nil {
		return l, fmt.Errorf("saving usage: %w", err)
	}
	if l.counted, err = app.readCounters(ctx); err != nil {
		return l, fmt.Errorf("reading the counters: %w", err)
	}
	if l.recorded, err = app.readRecord(ctx); err != nil {
		return l, fmt.Errorf("reading the record of usage: %w", err)
	}
	// Nothing repairs a window, so it lacks any request that fell back to memory.
	l.requests = l.counted[planPolicy+".rate"]
	reported, err := metricSum(app.registry, "ratelimit_requests_total", "outcome", "allowed")
	return l, errors.Join(err, checkCounted(int(l.requests), done, uncounted), checkRedisAnswered(app.registry),
		l.checkQuota("monthly", settledCost),
		expect("permits still held", l.counted["running"], 0),
		expect("requests in the metrics", reported, l.requests))
}

// checkQuota checks that the database has so many units for each request, and that the
// counters agree with it.
func (l ledger) checkQuota(name string, perRequest int64) error {
	var all, current int64
	for _, row := range l.recorded[name] {
		all += row.Used
		if row.End.After(time.Now()) {
			current += row.Used
		}
	}
	return errors.Join(expect("units recorded for "+name, all, l.requests*perRequest), expect("units counted for "+name, l.counted[name], current))
}

func (app *planApp) readCounters(ctx context.Context) (map[string]int64, error) {
	reader := app.limiter
	if app.redis != nil {
		// Another instance sees only what reached Redis.
		var err error
		reader, err = ratelimit.New(ctx, ratelimit.Config{
			Tiers: app.catalog, WhenCounterFails: ratelimit.FailClosed,
			Counter: redisstore.New(app.redis.connect(), redisstore.WithPrefix(app.prefix), redisstore.WithTimeout(startTimeout)),
		})
		if err != nil {
			return nil, err
		}
		defer reader.Close()
	}
	counted, accounts := map[string]int64{}, len(app.accounts())
	for i, who := range app.callers {
		usage, err := reader.Usage(ctx, ratelimit.Request{Subject: who.Subject, Account: who.Account})
		if err != nil {
			return nil, err
		}
		for _, status := range usage.Limits {
			// The other limits are the account's, and the first callers are one from each.
			if ofCaller := status.Name == "burst" || status.Name == planPolicy+".rate"; ofCaller || i < accounts {
				counted[status.Name] += status.Used
			}
		}
	}
	return counted, nil
}

func (app *planApp) readRecord(ctx context.Context) (map[string][]gormstore.Usage, error) {
	recorded := map[string][]gormstore.Usage{}
	for query := (gormstore.UsageQuery{}); ; {
		rows, next, err := app.plans.Usage(ctx, query)
		for _, row := range rows {
			recorded[row.Limit] = append(recorded[row.Limit], row)
		}
		if err != nil || next == "" {
			return recorded, err
		}
		query.Page.After = next
	}
}
