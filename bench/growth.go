package main

import (
	"fmt"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// grow enters ratelimit once for each size. The first is the base of the ratios.
func (a *arena) grow(unit string, sizes []int, build func(size int) (contestant, error)) ([]contestant, error) {
	a.profiled = len(sizes) - 1
	contestants := make([]contestant, len(sizes))
	// The largest goes first, or the others' cached tokens could lapse while it fills.
	for i, size := range slices.Backward(sizes) {
		var err error
		if contestants[i], err = build(a.size(size)); err != nil {
			return nil, err
		}
		contestants[i].name = grouped(a.size(size)) + " " + unit
	}
	return contestants, nil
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
		l := s.repeating(headers[:size])
		return contestant{runner: l, audit: auditOf(s.used, keys[:size], 0)}, l.scatter(l.do)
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
		return contestant{runner: visit(s.router, size), audit: auditOf(s.used, keys, 0)}, nil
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
		return contestant{runner: s.repeating(headers), audit: auditOf(s.used, keys, 0)}, nil
	})
}
