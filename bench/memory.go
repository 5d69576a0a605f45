package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledmemory "github.com/throttled/throttled/v2/store/memstore"
	ululecore "github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

const (
	ulule = "ulule/limiter"
	// fewestToWeigh is the number of keys below which fixed costs drown theirs.
	fewestToWeigh = 10_000
)

func inMemory(n int) func(*arena) ([]contestant, error) {
	return func(a *arena) ([]contestant, error) {
		keys := subjects(a.size(n))
		return each([]entrant{
			{ours, a.oursInMemory},
			{ulule, func(amount int) (entry, error) { return ululeEntry(newUlule(ululememory.NewStore(), amount)), nil }},
			{"sethvargo/go-limiter", a.sethvargo},
			{"throttled", throttledEntry},
			{"httprate", httprateEntry},
			{"x/time/rate", timeRateEntry},
		}, func(e entrant) (contestant, error) { return fill(e, keys) })
	}
}

// fill charges every key once, and weighs what that adds to the heap.
func fill(candidate entrant, keys []string) (contestant, error) {
	e, err := candidate.enter()
	if err != nil {
		return contestant{}, err
	}
	l := e.loop(keys)
	c := contestant{name: candidate.name, runner: l, audit: auditOf(e.used, keys, 0)}
	before := liveHeap()
	// A limiter that keeps the key's bytes is charged for them.
	if err := l.scatter(func(i int) error { return e.decide(strings.Clone(keys[i])) }); err != nil {
		return contestant{}, err
	}
	if len(keys) >= fewestToWeigh {
		c.bytesPerKey = (liveHeap() - before) / float64(len(keys))
	}
	return c, nil
}

func (a *arena) oursInMemory(amount int) (entry, error) {
	return a.ourEntry(ratelimit.Config{Tiers: a.catalog(amount)})
}

func newUlule(store ululecore.Store, amount int) *ululecore.Limiter {
	return ululecore.New(store, ululecore.Rate{Period: window, Limit: int64(amount)})
}

func ululeEntry(l *ululecore.Limiter) entry {
	return entry{
		decide: func(key string) error {
			state, err := l.Get(context.Background(), key)
			return answer(!state.Reached, err)
		},
		used: func(key string) (int, error) {
			state, err := l.Peek(context.Background(), key)
			return int(state.Limit - state.Remaining), err
		},
	}
}

func (a *arena) sethvargo(amount int) (entry, error) {
	store, err := memorystore.New(&memorystore.Config{Tokens: uint64(amount), Interval: window})
	if err != nil {
		return entry{}, err
	}
	a.onClose(func() { _ = store.Close(context.Background()) })
	return entry{
		decide: func(key string) error {
			_, _, _, ok, err := store.Take(context.Background(), key)
			return answer(ok, err)
		},
		used: func(key string) (int, error) {
			tokens, remaining, err := store.Get(context.Background(), key)
			return int(tokens - remaining), err
		},
	}, nil
}

func throttledEntry(amount int) (entry, error) {
	// Unbounded, which spares it the upkeep of its LRU list.
	store, err := throttledmemory.NewCtx(0)
	if err != nil {
		return entry{}, err
	}
	// It holds the burst as a duration, which a slower rate would overflow.
	l, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerMin(12), MaxBurst: amount - 1})
	return entry{decide: func(key string) error {
		limited, _, err := l.RateLimitCtx(context.Background(), key, 1)
		return answer(!limited, err)
	}}, err
}

// httprateEntry turns the headers off, since no other contestant writes any here.
func httprateEntry(amount int) (entry, error) {
	l := httprate.NewRateLimiter(amount, window, httprate.WithResponseHeaders(httprate.ResponseHeaders{}))
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	return entry{
		decide: func(key string) error { return answer(!l.OnLimit(w, r, key), nil) },
		used: func(key string) (int, error) {
			_, used, err := l.Status(key)
			return int(used), err
		},
	}, nil
}

// timeRateEntry adds the map that its users write, since the package has no keys.
func timeRateEntry(amount int) (entry, error) {
	var mu sync.Mutex
	limiters := map[string]*rate.Limiter{}
	of := func(key string) *rate.Limiter {
		mu.Lock()
		defer mu.Unlock()
		l := limiters[key]
		if l == nil {
			l = rate.NewLimiter(rate.Every(window), amount)
			limiters[key] = l
		}
		return l
	}
	return entry{
		decide: func(key string) error { return answer(of(key).Allow(), nil) },
		used:   func(key string) (int, error) { return amount - int(of(key).Tokens()), nil },
	}, nil
}
