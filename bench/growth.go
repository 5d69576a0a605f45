package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// grow enters ratelimit once for each size. The first is the base of the ratios.
func (a *arena) grow(unit string, sizes []int, build func(size int) (contestant, error)) ([]contestant, error) {
	a.profiled = len(sizes) - 1
	return each(sizes, func(size int) (contestant, error) {
		c, err := build(a.size(size))
		c.name = grouped(a.size(size)) + " " + unit
		return c, err
	})
}

func growingKeys(a *arena) ([]contestant, error) {
	return a.grow("callers", []int{10_000, 100_000, 1_000_000}, func(size int) (contestant, error) {
		return fill(entrant{ours, a.oursInMemory}, subjects(size))
	})
}

// growingCallers outgrows the cache of verified tokens too.
func growingCallers(a *arena) ([]contestant, error) {
	tokens, keys := newHMACIssuer(), subjects(a.size(1_000_000))
	headers := tokens.bearers(keys)
	return a.grow("callers", []int{10_000, 100_000, 1_000_000}, func(size int) (contestant, error) {
		s, err := a.ourStack(a.catalog(plenty), tokens)
		if err != nil {
			return contestant{}, err
		}
		// Callers first come in another order than the rounds'. Otherwise those whose
		// tokens found room in the cache would fill some rounds, and miss the others.
		d := newDriver(s.router)
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(size) {
			d.tidy()
			if err := d.get(workPath, headers[i]); err != nil {
				return contestant{}, err
			}
		}
		c := s.repeating(keys[:size], headers[:size])
		c.audit = auditOf(s.used, keys[:size], size, size)
		return c, nil
	})
}

// growingRoutes keeps each caller to one route, so that counters do not grow with routes.
func growingRoutes(a *arena) ([]contestant, error) {
	tokens, keys := newHMACIssuer(), subjects(callers)
	headers := tokens.bearers(keys)
	sizes := []int{10, 100, 1000}
	visit := func(router *gin.Engine, size int) runner {
		d, paths := newDriver(router), make([]string, callers)
		for i := range paths {
			paths[i] = routePath(i % size)
		}
		return &loop{inputs: callers, tidy: d.tidy, do: func(i int) error { return d.get(paths[i], headers[i]) }}
	}

	limited, err := a.grow("routes", sizes, func(size int) (contestant, error) {
		catalog := a.catalog(plenty)
		catalog.Policies = map[string]tiers.Policy{}
		for i := range size {
			catalog.Policies[policyName(i)] = tiers.Policy{Limits: []limiter.Limit{limitOf("burst", a.algorithm, plenty)}}
		}
		s, err := a.ourStack(catalog, tokens)
		if err != nil {
			return contestant{}, err
		}
		for i := range size {
			s.router.GET(routePath(i), ratelimit.Policy(policyName(i)), respond)
		}
		return contestant{runner: visit(s.router, size), audit: auditOf(s.used, keys, 0, 0)}, nil
	})
	if err != nil {
		return nil, err
	}
	// Gin's own routing grows too.
	bare, err := a.grow("routes, "+bareGin, sizes, func(size int) (contestant, error) {
		router := newRouter()
		for i := range size {
			router.GET(routePath(i), respond)
		}
		return contestant{runner: visit(router, size)}, nil
	})
	return append(limited, bare...), err
}

func routePath(i int) string  { return fmt.Sprint("/api/resource", i) }
func policyName(i int) string { return fmt.Sprint("policy", i) }

func growingOverrides(a *arena) ([]contestant, error) {
	tokens, keys := newHMACIssuer(), subjects(callers)
	headers := tokens.bearers(keys)
	return a.grow("overrides", []int{0, callers, 100_000}, func(size int) (contestant, error) {
		catalog := a.catalog(plenty)
		if size > 0 {
			catalog = a.catalog(0) // so that only an override can admit a caller
		}
		for _, subject := range subjects(size) {
			catalog.Overrides = append(catalog.Overrides, tiers.Override{
				Customer: tiers.Customer{Subject: subject}, Limits: []limiter.Limit{limitOf("burst", a.algorithm, plenty)},
			})
		}
		s, err := a.ourStack(catalog, tokens)
		if err != nil {
			return contestant{}, err
		}
		return s.repeating(keys, headers), nil
	})
}
