package main

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	oursMetered = "ratelimit, metered"

	inputTokens           = 900
	estimatedOutputTokens = 400
	settledOutputTokens   = 250

	// The allowance lasts two requests, so that the rounds spend credits.
	seats            = 5
	allowancePerSeat = 2 * settledCost / seats
)

// meteredPlan is the plan with two meters, and with seats and credits for every account.
var meteredPlan = planFactory{oursMetered, func(rr *rowRun, s planSetting, requests int) (planStack, error) {
	catalog, err := meteredCatalog(requests, s.accounts())
	if err != nil {
		return planStack{}, err
	}
	app, err := rr.newPlanApp(s, catalog, "metered:")
	if err != nil {
		return planStack{}, err
	}
	for _, account := range s.accounts() {
		credit := gormstore.Credit{ID: "order-1", Limit: "monthly", Amount: planQuota}
		if err := app.plans.AddCredits(rr.ctx, tiers.Customer{Account: account}, credit); err != nil {
			return planStack{}, fmt.Errorf("adding credits: %w", err)
		}
	}
	estimates := ratelimit.MetersFunc(func(*gin.Context) ratelimit.Meters {
		return ratelimit.Meters{"input_tokens": inputTokens, "output_tokens": estimatedOutputTokens}
	})
	app.route(estimates, func(c *gin.Context) {
		ratelimit.Settle(c, settledCost)
		ratelimit.SettleMeters(c, ratelimit.Meters{"output_tokens": settledOutputTokens})
		c.Status(http.StatusOK)
	})
	return planStack{stack{router: app.router}, func(done, uncounted int) error {
		l, err := app.audit(done, uncounted)
		if err != nil {
			return err
		}
		return l.checkMetered()
	}}, app.limiter.Sync(rr.ctx)
}}

func meteredCatalog(requests int, accounts []string) (*tiers.Catalog, error) {
	catalog, err := planCatalog(requests)
	if err != nil {
		return nil, err
	}
	limits := catalog.Tiers[planTier].Limits
	for i := range limits {
		if limits[i].Name == "monthly" {
			limits[i].Amount, limits[i].PerSeat = allowancePerSeat, true
		}
	}
	policy := catalog.Policies[planPolicy]
	policy.Limits = append(policy.Limits,
		limiter.Limit{Name: "input", Unit: "meter:input_tokens", By: limiter.ByAccount,
			Algorithm: limiter.TokenBucket, Amount: planQuota, Refill: 1, Window: window},
		limiter.Limit{Name: "output", Unit: "meter:output_tokens", By: limiter.ByAccount,
			Algorithm: limiter.Quota, Amount: planQuota, Period: limiter.Month})
	catalog.Policies[planPolicy] = policy
	for _, account := range accounts {
		catalog.Overrides = append(catalog.Overrides, tiers.Override{Customer: tiers.Customer{Account: account}, Seats: seats})
	}
	return catalog, nil
}

// checkMetered checks both meters, and that credits paid for all that the seats did not.
func (l ledger) checkMetered() error {
	var paid, beyondSeats int64
	for _, row := range l.recorded["monthly"] {
		paid, beyondSeats = paid+row.FromCredits, beyondSeats+max(row.Used-seats*allowancePerSeat, 0)
	}
	return errors.Join(l.checkQuota(planPolicy+".output", settledOutputTokens),
		expect("input tokens counted", l.counted[planPolicy+".input"], l.requests*inputTokens),
		expect("units paid from credits", paid, beyondSeats))
}
