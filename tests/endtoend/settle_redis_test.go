package endtoend

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

const (
	yearlyQuota = "name: yearly, algorithm: quota, period: year, limit: 1000000, refund: [5xx]"
	somePermits = "name: running, algorithm: concurrency, limit: 100"
)

func countAdjustments(e *engine.Engine) *atomic.Int64 {
	calls := new(atomic.Int64)
	e.Observe(engine.Observer{StoreCalled: func(call engine.StoreCall) {
		if call.Call == "adjust" {
			calls.Add(1)
		}
	}})
	return calls
}

func engineOn(t *testing.T, server *redisrig.Server, catalog string, now *clock.Simulated) *engine.Engine {
	t.Helper()
	e, err := engine.New(t.Context(), engine.Config{Tiers: parse(t, catalog), Counter: redisstore.New(server.Client(), patient), Clock: now})
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

// The clock is simulated, so that only a step of the test can end the delay.
func TestWhenALowerCostReachesRedis(t *testing.T) {
	server := redisrig.Start(t)
	type step struct {
		do                   func(*engine.Ticket, *clock.Simulated)
		calls, used, permits int64
	}
	type action = func(*engine.Ticket, *clock.Simulated)
	settle := func(cost int64) action { return func(t *engine.Ticket, _ *clock.Simulated) { t.Settle(cost) } }
	finish := func(status int) action { return func(t *engine.Ticket, _ *clock.Simulated) { t.Finish(status, false) } }
	wait := func(_ *engine.Ticket, c *clock.Simulated) { c.Advance(5 * time.Millisecond) }
	read := func(t *engine.Ticket, _ *clock.Simulated) { t.Statuses() }
	for name, tt := range map[string]struct {
		job, noPermits bool
		steps          []step
	}{
		"with the release":          {steps: []step{{settle(60), 0, 100, 1}, {finish(200), 1, 60, 0}, {wait, 1, 60, 0}}},
		"and is not refunded":       {steps: []step{{settle(60), 0, 100, 1}, {finish(500), 1, 60, 0}}},
		"soon, if the work goes on": {steps: []step{{settle(60), 0, 100, 1}, {wait, 1, 60, 1}, {settle(50), 1, 60, 1}, {finish(200), 2, 50, 0}}},
		"when the request reads it": {steps: []step{{settle(60), 0, 100, 1}, {read, 1, 60, 1}, {wait, 1, 60, 1}, {finish(200), 2, 60, 0}}},
		"the last one alone":        {steps: []step{{settle(60), 0, 100, 1}, {settle(80), 0, 100, 1}, {wait, 1, 80, 1}}},
		"never, if it is raised":    {steps: []step{{settle(60), 0, 100, 1}, {settle(150), 1, 150, 1}, {wait, 1, 150, 1}, {finish(200), 2, 150, 0}}},
		"across two payments":       {steps: []step{{settle(150), 1, 150, 1}, {settle(60), 1, 150, 1}, {finish(200), 3, 60, 0}}},
		"never, after the end":      {steps: []step{{finish(200), 1, 100, 0}, {settle(60), 1, 100, 0}, {wait, 1, 100, 0}}},
		"at once, for a job":        {job: true, steps: []step{{settle(60), 1, 60, 1}, {finish(200), 2, 60, 0}}},
		"at once, with no permit":   {noPermits: true, steps: []step{{settle(60), 1, 60, 0}, {finish(200), 1, 60, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			catalog := oneTier(yearlyQuota, somePermits)
			if tt.noPermits {
				catalog = oneTier(yearlyQuota)
			}
			now := clock.NewSimulated(time.Now())
			e, other := engineOn(t, server, catalog, now), engineOn(t, server, catalog, now)
			calls, who, ticket := countAdjustments(e), limiter.Request{Subject: name}, e.NewTicket()
			if err := e.Admit(t.Context(), &engine.Request{Request: who, Cost: 100, At: e.Now(), EndsSoon: !tt.job}, ticket); err != nil {
				t.Fatal(err)
			}
			for i, want := range tt.steps {
				want.do(ticket, now)
				usage, err := other.Usage(who, nil)
				if err != nil {
					t.Fatal(err)
				}
				used, permits := usage.Limits[0].Used, int64(0)
				if !tt.noPermits {
					permits = usage.Limits[1].Used
				}
				if calls.Load() != want.calls || used != want.used || permits != want.permits {
					t.Errorf("step %d: %d calls, %d used, %d permits; want %d, %d, %d", i, calls.Load(), used, permits, want.calls, want.used, want.permits)
				}
			}
		})
	}
}

func TestASettledRequestMakesTwoCallsToRedis(t *testing.T) {
	a := newApp(t, oneTier(yearlyQuota, somePermits), ratelimit.Config{Counter: redisstore.New(redisrig.Start(t).Client(), patient)})
	a.addMetered()
	takes, adjustments := a.countTakes(), countAdjustments(engine.Of(a.limiter))
	// A busy machine can hold any one handler past the delay, but not all of them.
	const requests = 50
	a.wantPasses(requests, requests, "/work?cost=100&settle=60", as("a", ""))
	if takes.Load() != requests || adjustments.Load() >= 2*requests {
		t.Errorf("%d requests made %d and %d calls", requests, takes.Load(), adjustments.Load())
	}
	a.wantUsed(60*requests, "a", "yearly")
}

func TestARequestSeesItsOwnLowerCostOnRedis(t *testing.T) {
	a := newApp(t, oneTier(yearlyQuota, somePermits), ratelimit.Config{Counter: redisstore.New(redisrig.Start(t).Client(), patient)})
	settle := func(c *gin.Context) { ratelimit.Settle(c, 61) }
	a.GET("/current", ratelimit.Cost(100), settle, func(c *gin.Context) {
		usage, _ := ratelimit.Current(c)
		c.String(http.StatusOK, `"used":%d`, usage.Limits[0].Used)
	})
	a.GET("/usage", ratelimit.UsageHandler())
	a.GET("/forward", ratelimit.Cost(100), settle, func(c *gin.Context) {
		c.Request.URL.Path = "/usage"
		a.HandleContext(c)
	})
	for _, path := range []string{"/current", "/forward"} {
		if body := a.get(path, as(path, "")).Body.String(); !strings.Contains(body, `"used":61`) {
			t.Errorf("%s answered %s", path, body)
		}
	}
}

// A handler may hand its work to a job, or look at its caller's usage, right after Settle.
func TestTheLimiterSeesAHandlersLowerCostOnRedis(t *testing.T) {
	a := newApp(t, oneTier(yearlyQuota, somePermits), ratelimit.Config{Counter: redisstore.New(redisrig.Start(t).Client(), patient)})
	const whole = 1000000
	for name, use := range map[string]func(who ratelimit.Request){
		"Usage": func(who ratelimit.Request) { a.wantUsed(0, who.Subject, "yearly") },
		"Begin": func(who ratelimit.Request) { a.begin(who, whole).Done(http.StatusOK) },
		"Allow": func(who ratelimit.Request) {
			if d, err := a.limiter.Allow(t.Context(), who, whole); !d.Allowed {
				t.Errorf("Allow was refused by %v; the error is %v", d.Violated, err)
			}
		},
	} {
		a.GET("/"+name, ratelimit.Cost(100), func(c *gin.Context) {
			ratelimit.Settle(c, 0)
			use(ratelimit.Request{Subject: name})
		})
		a.wantPasses(1, 1, "/"+name, as(name, ""))
	}
}

func TestCloseSendsALowerCostToRedis(t *testing.T) {
	server, catalog, now := redisrig.Start(t), oneTier(yearlyQuota, somePermits), clock.NewSimulated(time.Now())
	e, who, ticket := engineOn(t, server, catalog, now), limiter.Request{Subject: "a"}, new(engine.Ticket)
	check(t, e.Admit(t.Context(), &engine.Request{Request: who, Cost: 100, At: e.Now(), EndsSoon: true}, ticket))
	ticket.Settle(60)
	check(t, e.Close())
	ticket.Finish(http.StatusOK, false)
	usage, err := engineOn(t, server, catalog, now).Usage(who, nil)
	if check(t, err); usage.Limits[0].Used != 60 {
		t.Errorf("%d used, want 60", usage.Limits[0].Used)
	}
}

// Handlers end on both sides of the delay, so that the timer and a look at the usage race
// with the end of the request, and with the next request's use of its memory.
func TestLowerCostsRaceWithTheirRequests(t *testing.T) {
	a := newApp(t, oneTier(yearlyQuota, somePermits), ratelimit.Config{Counter: redisstore.New(redisrig.Start(t).Client(), patient)})
	a.GET("/slow", ratelimit.Cost(100), func(c *gin.Context) {
		ratelimit.Settle(c, 60)
		time.Sleep(time.Duration(number(c, "micros")) * time.Microsecond)
	})
	const clients, each = 20, 20
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			for i := range each {
				a.wantPasses(1, 1, "/slow?micros="+strconv.Itoa(4000+100*i), as("a", ""))
				if i%4 == 0 {
					_, _ = a.limiter.Usage(t.Context(), ratelimit.Request{Subject: "a"}) // it only has to race
				}
			}
		})
	}
	running.Wait()
	a.wantUsed(60*clients*each, "a", "yearly")
	a.wantUsed(0, "a", "running")
}
