package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ululecore "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/redisstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	pipelinedUlule = "ulule, auto-pipelined"
	redisRate      = "redis_rate, three calls"
)

var threeNames = []string{"second", "minute", "day"}

func oneLimit(deploy func(*rowRun) (*deployment, error), goroutines int, peers ...string) func(*rowRun) ([]contestant, error) {
	return func(rr *rowRun) ([]contestant, error) {
		d, err := deploy(rr)
		if err != nil {
			return nil, err
		}
		return rr.onRedis(d, goroutines, rr.oneLimitFactories(d, peers...))
	}
}

func (rr *rowRun) oneLimitFactories(d *deployment, peers ...string) []deciderFactory {
	factories := []deciderFactory{{ours, func(amount int) (decider, error) { return rr.oursOnRedis(d, rr.catalog(amount)) }}}
	for _, name := range peers {
		factories = append(factories, deciderFactory{name, func(amount int) (decider, error) { return ululeOnRedis(d, name, amount) }})
	}
	return factories
}

// threeLimits sets up a row with three limits on Redis. They are token buckets,
// which is what redis_rate keeps.
func threeLimits(goroutines int) func(*rowRun) ([]contestant, error) {
	return func(rr *rowRun) ([]contestant, error) {
		d, err := singleServer(rr)
		if err != nil {
			return nil, err
		}
		return rr.onRedis(d, goroutines, []deciderFactory{
			{ours, func(amount int) (decider, error) {
				var limits []limiter.Limit
				for _, name := range threeNames {
					limits = append(limits, limitOf(name, limiter.TokenBucket, amount))
				}
				return rr.oursOnRedis(d, catalogOf(limits...))
			}},
			{redisRate, func(amount int) (decider, error) { return redisRateDecider(d, amount), nil }},
		})
	}
}

func (rr *rowRun) onRedis(d *deployment, goroutines int, factories []deciderFactory) ([]contestant, error) {
	rr.roundTime *= 2
	keys := rr.repeatCallers()
	return buildEach(factories, func(factory deciderFactory) (contestant, error) {
		e, err := factory.checkedDecider()
		l := e.loop(keys)
		l.goroutines, l.load = goroutines, d.load
		// The audit is what shows that ratelimit never fell back to local memory.
		return contestant{name: factory.name, runner: l, audit: auditOf(e.used, keys, 0)}, err
	})
}

func overLimit(rr *rowRun) ([]contestant, error) {
	const amount, key = 10, "insistent"
	d, err := singleServer(rr)
	if err != nil {
		return nil, err
	}
	rr.roundTime *= 2
	return buildEach(rr.oneLimitFactories(d, ulule), func(factory deciderFactory) (contestant, error) {
		e, err := factory.make(amount)
		for i := 0; i < amount && err == nil; i++ {
			err = e.decide(key)
		}
		return contestant{name: factory.name, runner: &loop{inputs: 1, load: d.load, do: func(int) error {
			if err := e.decide(key); !errors.Is(err, errRefused) {
				return errors.Join(errors.New("a request over the limit was not refused"), err)
			}
			return nil
		}}}, err
	})
}

func (rr *rowRun) oursOnRedis(d *deployment, catalog *tiers.Catalog) (decider, error) {
	return rr.ourDecider(ratelimit.Config{Tiers: catalog, Counter: rr.newRedisCounter(d.connect())})
}

func (rr *rowRun) newRedisCounter(client redis.UniversalClient, options ...redisstore.Option) *redisstore.Counter {
	if rr.patient {
		options = append(options, redisstore.WithTimeout(30*time.Second))
	}
	return redisstore.New(client, options...)
}

func autoPipelined(client redis.UniversalClient) (*redis.AutoPipeliner, error) {
	pipeliner, err := client.(interface {
		AutoPipeline() (*redis.AutoPipeliner, error)
	}).AutoPipeline()
	if err != nil {
		return nil, fmt.Errorf("starting auto-pipelining: %w", err)
	}
	return pipeliner, nil
}

func ululeOnRedis(d *deployment, name string, amount int) (decider, error) {
	plain := d.connect()
	client, prefix := ululeredis.Client(plain), ululecore.DefaultPrefix
	if name == pipelinedUlule {
		pipeliner, err := autoPipelined(plain)
		if err != nil {
			return decider{}, err
		}
		client, prefix = pipeliner, "batched"
	}
	store, err := ululeredis.NewStoreWithOptions(client, ululecore.StoreOptions{Prefix: prefix})
	return ululeDecider(newUlule(store, amount)), err
}

func redisRateDecider(d *deployment, amount int) decider {
	l, limit := redis_rate.NewLimiter(d.connect()), redis_rate.Limit{Rate: 1, Period: window, Burst: amount}
	return decider{decide: func(key string) error {
		for _, name := range threeNames {
			result, err := l.Allow(context.Background(), key+":"+name, limit)
			if err != nil || result.Allowed == 0 {
				return answer(false, err)
			}
		}
		return nil
	}}
}
