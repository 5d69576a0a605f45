package main

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// A row is one piece of work. The first of its contestants is ratelimit, to
// which the others are compared.
type row struct {
	name, title string
	setUp       func(*rowRun) ([]contestant, error)
	goals       []goal
}

// withGoals is the pattern that chooses every row with a goal.
const withGoals = "goals"

// wholeRows has, by name, the rows that run once. They have no contestants, and print their own figures.
var wholeRows = map[string]func(*rowRun, io.Writer) ([]verdict, error){
	waitersRow: runWaiters, "replay-nginx": withoutGoals(replayOf(nginxLine)), "replay-receipts": withoutGoals(replayOf(receiptLine)),
}

func withoutGoals(run func(*rowRun, io.Writer) error) func(*rowRun, io.Writer) ([]verdict, error) {
	return func(rr *rowRun, out io.Writer) ([]verdict, error) { return nil, run(rr, out) }
}

func (r row) matches(pattern string) bool {
	if pattern == withGoals {
		return r.goals != nil || r.name == waitersRow
	}
	ok, _ := path.Match(pattern, r.name) // a malformed pattern matches nothing, and is reported as such
	return ok
}

func allRows() []row {
	const (
		plan    = "A plan as it is sold, "
		metered = "The plan with two meters, credits and seats, against the plain plan, Redis, "
		request = "Whole Gin request, one limit, default headers, "
	)
	nearPlainPlan := []goal{timeAgainstAtMost(ours, "the plain plan", 1.25)}
	return []row{
		{"plan-memory", plan + "in memory", planRow(noRedis, 1, ourPlan, peerPlan), []goal{speedAgainst(usualStack, 3.5)}},
		{"plan-redis-1", plan + "Redis, 1 goroutine", planRow(singleServer, 1, ourPlan, peerPlan),
			[]goal{speedAgainst(usualStack, 2), roundTripsAtMost(2)}},
		{"plan-redis-256", plan + "Redis, 256 goroutines", planRow(singleServer, 256, ourPlan, peerPlan, pipelinedPeerPlan),
			[]goal{speedAgainst(usualStack, 6)}},
		{"plan-cluster-256", plan + "Redis Cluster of three masters, 256 goroutines", planRow(cluster, 256, ourPlan, peerPlan, pipelinedPeerPlan),
			[]goal{speedAgainst(usualStack, 3)}},
		{"plan-http", plan + "in memory, real HTTP under wrk, 64 connections", planOverHTTP, []goal{speedAgainst(bareGin, 0.65)}},
		{"plan-metered-1", metered + "1 goroutine", planRow(singleServer, 1, meteredPlan, ourPlan), nearPlainPlan},
		{"plan-metered-256", metered + "256 goroutines", planRow(singleServer, 256, meteredPlan, ourPlan), nearPlainPlan},
		{name: waitersRow, title: "5,000 customers with one waiter each for a permit, Redis, two instances"},

		{"gin-hs256", request + "1,000 repeating HS256 tokens", repeatingTokens("HS256", usualStack), []goal{speedAgainst(usualStack, 7)}},
		{"gin-rs256", request + "1,000 repeating RS256 tokens", repeatingTokens("RS256", usualStack), []goal{speedAgainst(usualStack, 30)}},
		{"gin-es256", request + "1,000 repeating ES256 tokens", repeatingTokens("ES256", usualStack), nil},
		{"gin-cached", request + "HS256, against a peer with a token cache", repeatingTokens("HS256", cachingStack), nil},
		{"gin-new-tokens", request + "every HS256 token new", newTokens, nil},
		{"http", "Real HTTP under wrk, one limit, 64 connections, 1,000 repeating HS256 tokens", realHTTP, []goal{speedAgainst(bareGin, 0.72)}},

		{"memory-1", "Memory decision, 1 key", inMemory(1), nil},
		{"memory-10k", "Memory decision, 10,000 keys", inMemory(10_000), nil},
		{"memory-1m", "Memory decision, 1,000,000 keys", inMemory(1_000_000), []goal{speedAgainst(ulule, 2), bytesPerKeyAtMost(128)}},

		{"redis-1", "Redis, one limit, 1 goroutine", oneLimit(singleServer, 1, ulule), []goal{speedAgainst(ulule, 0.75)}},
		{"redis-64", "Redis, one limit, 64 goroutines", oneLimit(singleServer, 64, ulule), []goal{speedAgainst(ulule, 2.5)}},
		{"redis-256", "Redis, one limit, 256 goroutines", oneLimit(singleServer, 256, ulule, pipelinedUlule), []goal{speedAgainst(ulule, 3.5)}},
		{"redis-three-1", "Redis, three limits, 1 goroutine", threeLimits(1), nil},
		{"redis-three-64", "Redis, three limits, 64 goroutines", threeLimits(64), nil},
		{"redis-three-256", "Redis, three limits, 256 goroutines", threeLimits(256), []goal{speedAgainst(redisRate, 8)}},
		{"redis-refusals", "Redis, one caller over its limit, asking as fast as it can", overLimit, nil},

		{"growth-keys", "Memory decision, as callers grow", growingKeys, nil},
		{"growth-callers", "Whole Gin request, as callers with a token each grow", growingCallers, nil},
		{"growth-routes", "Whole Gin request, as routes with a policy each grow", growingRoutes, nil},
		{"growth-overrides", "Whole Gin request, as overrides grow; if there are any, every caller has one", growingOverrides, nil},

		{"distant-1", "Redis 1 ms away, one limit, 1 goroutine", oneLimit(distantServer, 1, ulule, pipelinedUlule), nil},
		{"distant-64", "Redis 1 ms away, one limit, 64 goroutines", oneLimit(distantServer, 64, ulule, pipelinedUlule), nil},
		{"distant-256", "Redis 1 ms away, one limit, 256 goroutines", oneLimit(distantServer, 256, ulule, pipelinedUlule), nil},
		{"cluster-64", "Redis Cluster of three masters, one limit, 64 goroutines", oneLimit(cluster, 64, ulule, pipelinedUlule), nil},
		{"cluster-256", "Redis Cluster of three masters, one limit, 256 goroutines", oneLimit(cluster, 256, ulule, pipelinedUlule), nil},

		{name: "replay-nginx", title: "ratelimit replay, three limits, one and ten million lines of nginx's"},
		{name: "replay-receipts", title: "ratelimit replay, three limits, one and ten million receipts"},
	}
}

func choose(patterns string) ([]row, error) {
	rows, wanted := allRows(), map[string]bool{}
	for pattern := range strings.SplitSeq(patterns, ",") {
		found := false
		for _, r := range rows {
			if r.matches(strings.TrimSpace(pattern)) {
				wanted[r.name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no row matches %q; -list shows their names", pattern)
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !wanted[r.name] }), nil
}
