package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"
	ululecore "github.com/ulule/limiter/v3"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"
)

const (
	pipelinedStack = "the same, auto-pipelined"
	month          = 30 * 24 * time.Hour
)

var (
	peerPlan = planFactory{usualStack, func(_ *rowRun, s planSetting, requests int) (planStack, error) {
		if s.redis == nil {
			return newPeerPlan(s, requests, inFlightInMemory(), func(prefix string) (ululecore.Store, error) {
				return ululememory.NewStoreWithOptions(ululecore.StoreOptions{Prefix: prefix, CleanUpInterval: ululecore.DefaultCleanUpInterval}), nil
			})
		}
		return peerPlanOnRedis(s, requests, s.redis.connect(), "peer:")
	}}
	pipelinedPeerPlan = planFactory{pipelinedStack, func(_ *rowRun, s planSetting, requests int) (planStack, error) {
		client, err := autoPipelined(s.redis.connect())
		if err != nil {
			return planStack{}, err
		}
		return peerPlanOnRedis(s, requests, client, "batched:")
	}}
)

// A peerClient is the part of go-redis that the peer uses.
type peerClient interface {
	ululeredis.Client
	IncrBy(ctx context.Context, key string, value int64) *redis.IntCmd
}

// An inFlight adds to an account's number of requests in flight, and returns the sum.
type inFlight func(ctx context.Context, account string, change int64) (int64, error)

func inFlightInMemory() inFlight {
	var counters sync.Map
	return func(_ context.Context, account string, change int64) (int64, error) {
		counter, ok := counters.Load(account)
		if !ok {
			counter, _ = counters.LoadOrStore(account, new(atomic.Int64))
		}
		return counter.(*atomic.Int64).Add(change), nil
	}
}

func peerPlanOnRedis(s planSetting, requests int, client peerClient, prefix string) (planStack, error) {
	running := func(ctx context.Context, account string, change int64) (int64, error) {
		return client.IncrBy(ctx, prefix+"running:"+account, change).Result()
	}
	return newPeerPlan(s, requests, running, func(name string) (ululecore.Store, error) {
		return ululeredis.NewStoreWithOptions(client, ululecore.StoreOptions{Prefix: prefix + name})
	})
}

// newPeerPlan builds the nearest thing to the plan that golang-jwt and ulule can do. It
// is not atomic, and records nothing.
func newPeerPlan(s planSetting, requests int, running inFlight, newStore func(prefix string) (ululecore.Store, error)) (planStack, error) {
	burstStore, burstErr := newStore("burst")
	rateStore, rateErr := newStore("rate")
	quotaStore, quotaErr := newStore("monthly")
	if err := errors.Join(burstErr, rateErr, quotaErr); err != nil {
		return planStack{}, fmt.Errorf("making ulule's stores: %w", err)
	}
	burst, rate := newUlule(burstStore, planRequests), newUlule(rateStore, requests)
	quota := ululecore.New(quotaStore, ululecore.Rate{Period: month, Limit: planQuota})

	router := gin.New()
	router.Use(authenticate(verifier(s.tokens)), ululegin.NewMiddleware(burst, bySubject))
	router.GET(workPath, ululegin.NewMiddleware(rate, bySubject), permitAndQuota(running, quota), respond)

	return planStack{stack{router: router}, func(done, uncounted int) error {
		keys := make([]string, len(s.callers))
		for i, who := range s.callers {
			keys[i] = who.Subject
		}
		admitted, err := sumOf(ululeDecider(rate).used, keys)
		bursts, burstErr := sumOf(ululeDecider(burst).used, keys)
		billed, quotaErr := sumOf(ululeDecider(quota).used, s.accounts())
		held, runningErr := sumOf(func(account string) (int, error) {
			n, err := running(context.Background(), account, 0)
			return int(n), err
		}, s.accounts())
		return errors.Join(err, burstErr, quotaErr, runningErr, checkCounted(admitted, done, uncounted),
			expect("requests in the burst", int64(bursts), int64(admitted)),
			expect("units in the quota", int64(billed), int64(admitted)*settledCost),
			expect("permits still held", int64(held), 0))
	}}, nil
}

// permitAndQuota counts the request as in flight, charges the estimate to the quota, and
// corrects that once the handler has run.
func permitAndQuota(running inFlight, quota *ululecore.Limiter) gin.HandlerFunc {
	return func(c *gin.Context) {
		// A client that hangs up must not cancel the release or the correction.
		ctx, account := context.Background(), claimsOf(c).Account
		held, err := running(ctx, account, 1)
		if err != nil {
			c.AbortWithStatus(http.StatusServiceUnavailable)
			return
		}
		defer func() { _, _ = running(ctx, account, -1) }() // the audit finds a lost release
		if held > planPermits {
			c.AbortWithStatus(http.StatusTooManyRequests)
			return
		}
		switch state, err := quota.Increment(ctx, account, estimatedCost); {
		case err != nil:
			c.AbortWithStatus(http.StatusServiceUnavailable)
		case state.Reached:
			c.AbortWithStatus(http.StatusTooManyRequests)
		default:
			c.Next()
			_, _ = quota.Increment(ctx, account, settledCost-estimatedCost) // the audit finds a lost correction
		}
	}
}
