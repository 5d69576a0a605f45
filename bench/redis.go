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

func oneLimit(deploy func(*arena) (*deployment, error), goroutines int, peers ...string) func(*arena) ([]contestant, error) {
	return func(a *arena) ([]contestant, error) {
		d, err := deploy(a)
		if err != nil {
			return nil, err
		}
		return a.onRedis(d, goroutines, a.oneLimitEntrants(d, peers...))
	}
}

func (a *arena) oneLimitEntrants(d *deployment, peers ...string) []entrant {
	entrants := []entrant{{ours, func(amount int) (entry, error) { return a.oursOnRedis(d, a.catalog(amount)) }}}
	for _, name := range peers {
		entrants = append(entrants, entrant{name, func(amount int) (entry, error) { return ululeOnRedis(d, name, amount) }})
	}
	return entrants
}

// threeLimits uses token buckets, which is what redis_rate keeps.
func threeLimits(goroutines int) func(*arena) ([]contestant, error) {
	return func(a *arena) ([]contestant, error) {
		d, err := singleServer(a)
		if err != nil {
			return nil, err
		}
		return a.onRedis(d, goroutines, []entrant{
			{ours, func(amount int) (entry, error) {
				var limits []limiter.Limit
				for _, name := range threeNames {
					limits = append(limits, limitOf(name, limiter.TokenBucket, amount))
				}
				return a.oursOnRedis(d, catalogOf(limits...))
			}},
			{redisRate, func(amount int) (entry, error) { return redisRateEntry(d, amount), nil }},
		})
	}
}

func (a *arena) onRedis(d *deployment, goroutines int, entrants []entrant) ([]contestant, error) {
	a.roundTime *= 2
	keys := a.regulars()
	return each(entrants, func(candidate entrant) (contestant, error) {
		e, err := candidate.enter()
		l := e.loop(keys)
		l.goroutines, l.load = goroutines, d.load
		// The audit is what shows that ratelimit never fell back to local memory.
		return contestant{name: candidate.name, runner: l, audit: auditOf(e.used, keys, 0)}, err
	})
}

func overLimit(a *arena) ([]contestant, error) {
	const amount, key = 10, "insistent"
	d, err := singleServer(a)
	if err != nil {
		return nil, err
	}
	a.roundTime *= 2
	return each(a.oneLimitEntrants(d, ulule), func(candidate entrant) (contestant, error) {
		e, err := candidate.make(amount)
		for i := 0; i < amount && err == nil; i++ {
			err = e.decide(key)
		}
		return contestant{name: candidate.name, runner: &loop{inputs: 1, load: d.load, do: func(int) error {
			if err := e.decide(key); !errors.Is(err, errRefused) {
				return errors.Join(errors.New("a request over the limit was not refused"), err)
			}
			return nil
		}}}, err
	})
}

func (a *arena) oursOnRedis(d *deployment, catalog *tiers.Catalog) (entry, error) {
	var options []redisstore.Option
	if a.quick {
		// A smoke test must not fail because a busy machine stalled Redis.
		options = append(options, redisstore.WithTimeout(30*time.Second))
	}
	return a.ourEntry(ratelimit.Config{Tiers: catalog, Counter: redisstore.New(d.connect(), options...)})
}

func ululeOnRedis(d *deployment, name string, amount int) (entry, error) {
	var client ululeredis.Client = d.connect()
	prefix := ululecore.DefaultPrefix
	if name == pipelinedUlule {
		pipeliner, err := client.(interface {
			AutoPipeline() (*redis.AutoPipeliner, error)
		}).AutoPipeline()
		if err != nil {
			return entry{}, fmt.Errorf("starting auto-pipelining: %w", err)
		}
		client, prefix = pipeliner, "batched"
	}
	store, err := ululeredis.NewStoreWithOptions(client, ululecore.StoreOptions{Prefix: prefix})
	return ululeEntry(newUlule(store, amount)), err
}

func redisRateEntry(d *deployment, amount int) entry {
	l, limit := redis_rate.NewLimiter(d.connect()), redis_rate.Limit{Rate: 1, Period: window, Burst: amount}
	return entry{decide: func(key string) error {
		for _, name := range threeNames {
			result, err := l.Allow(context.Background(), key+":"+name, limit)
			if err != nil || result.Allowed == 0 {
				return answer(false, err)
			}
		}
		return nil
	}}
}
