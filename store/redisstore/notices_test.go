package redisstore_test

import (
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

const (
	// quickPoll is how often a few waiters poll without notices. With them, this many
	// customers' waiters pause for at least 50 ms.
	quickPoll        = 20 * time.Millisecond
	waitingCustomers = 20

	noNotices = "cannot tell of freed permits"
)

// A waitingRoom is two limiters: one holds each customer's only permit, and the other has a
// waiter for it. The waiters have no timers, and their clock moves only when the test moves
// it. So they poll only when they are stepped, and nothing but a notice can wake them.
type waitingRoom struct {
	t               *testing.T
	clock           *clock.Simulated
	holding, queued *engine.Engine
	log             *instance
	customers       []*waitingCustomer
}

type waitingCustomer struct {
	holder, waiter engine.Ticket
	wait           *engine.Wait
	woken          chan struct{}
}

func newWaitingRoom(t *testing.T, client func() redis.UniversalClient, options ...redisstore.Option) *waitingRoom {
	r := &waitingRoom{t: t, clock: clock.NewSimulated(time.Now()), log: new(instance)}
	options = append([]redisstore.Option{longTimeout, redisstore.WithLease(time.Hour)}, options...)
	for _, e := range []**engine.Engine{&r.holding, &r.queued} {
		opened, err := engine.New(t.Context(), engine.Config{
			Tiers:   rulestest.Catalog(t, "name: p, algorithm: concurrency, limit: 1, queue: {size: 1, max_wait: 1d}"),
			Counter: redisstore.New(client(), options...), WhenCounterFails: failover.FailClosed,
			Clock: r.clock, Logger: slog.New(slog.NewTextHandler(r.log, nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = opened.Close() })
		*e = opened
	}
	return r
}

// fill gives each customer a request that runs, and one that waits.
func (r *waitingRoom) fill() {
	r.t.Helper()
	for i := range waitingCustomers {
		c := &waitingCustomer{woken: make(chan struct{}, 1)}
		// Every other name has a space, and is hashed in its key.
		who := limiter.Request{Subject: strconv.Itoa(len(r.customers)) + strings.Repeat(" x", i%2)}
		request := engine.Request{Request: who, Cost: 1, At: r.clock.Now()}
		holderWaits, _ := r.holding.Try(&request, &c.holder)
		if waits, err := r.queued.Try(&request, &c.waiter); holderWaits || !waits {
			r.t.Fatalf("the first request waits: %v; the second: %v, %v", holderWaits, waits, err)
		}
		c.wait = c.waiter.Wait(func() {
			select {
			case c.woken <- struct{}{}:
			default:
			}
		})
		c.wait.Step(r.clock.Now())
		r.customers = append(r.customers, c)
	}
}

// poll has every waiter poll, and returns how many will do so again after a quickPoll.
func (r *waitingRoom) poll() (quick int) {
	r.t.Helper()
	r.clock.Advance(time.Second)
	for _, c := range r.customers {
		if len(c.woken) > 0 {
			<-c.woken
		}
		due, waiting := c.wait.Step(r.clock.Now())
		if !waiting {
			r.t.Fatalf("a wait ended as %v while the permit was held; the log:\n%s", c.waiter.Result().Outcome, &r.log.log)
		}
		if count.Duration(due-r.clock.Now().Steady) <= quickPoll {
			quick++
		}
	}
	return quick
}

func (r *waitingRoom) awaitNotices() {
	r.t.Helper()
	eventually(r.t, maxWait, "every waiter to rely on notices", func() bool { return r.poll() == 0 })
}

func (r *waitingRoom) wantWoken(c *waitingCustomer) {
	r.t.Helper()
	select {
	case <-c.woken:
	case <-time.After(maxWait):
		r.t.Fatal("a waiter was not woken")
	}
}

// wantAdmitted steps every waiter after a quickPoll, and empties the room.
func (r *waitingRoom) wantAdmitted() {
	r.t.Helper()
	r.clock.Advance(quickPoll)
	for i, c := range r.customers {
		if _, waiting := c.wait.Step(r.clock.Now()); waiting || c.waiter.Result().Outcome != limiter.Allowed {
			r.t.Fatalf("waiter %d did not get the freed permit", i)
		}
		c.waiter.Finish(http.StatusOK, false)
	}
	r.customers = nil
}

// wantNotices frees the permits one by one. Each must wake its own waiter and no other, who
// must then take it before any poll is due.
func (r *waitingRoom) wantNotices() {
	r.t.Helper()
	r.awaitNotices()
	for i, c := range r.customers {
		if len(c.woken) > 0 {
			r.t.Fatalf("waiter %d was woken while its permit was held", i)
		}
		c.holder.Finish(http.StatusOK, false)
		r.wantWoken(c)
	}
	r.wantAdmitted()
}

// wantPolling checks that waiters get their permits without notices, and that the log says why once.
func (r *waitingRoom) wantPolling(reason string) {
	r.t.Helper()
	eventually(r.t, maxWait, "the log to say why", func() bool { r.poll(); return r.log.logged(reason) > 0 })
	if quick := r.poll(); quick != waitingCustomers {
		r.t.Fatalf("%d waiters poll quickly, want all", quick)
	}
	for _, c := range r.customers {
		c.holder.Finish(http.StatusOK, false)
	}
	r.wantAdmitted()
	if r.log.logged("level=") != 1 {
		r.t.Errorf("want one line in the log, got:\n%s", &r.log.log)
	}
}

func clientsOf(server *redisrig.Server) func() redis.UniversalClient {
	return func() redis.UniversalClient { return server.Client() }
}

func subscribers(server *redisrig.Server) int {
	return strings.Count(server.Do("CLIENT", "LIST", "TYPE", "pubsub"), "addr=") / 2 // laddr too
}

func TestANoticeWakesAWaiterOnAnotherInstance(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) func() redis.UniversalClient{
		"one server": func(t *testing.T) func() redis.UniversalClient { return clientsOf(redisrig.Start(t)) },
		"a wrapper": func(t *testing.T) func() redis.UniversalClient {
			server := redisrig.Start(t)
			return func() redis.UniversalClient { return wrapper{server.Client()} }
		},
		"Cluster": func(t *testing.T) func() redis.UniversalClient {
			cluster := redisrig.StartCluster(t)
			return func() redis.UniversalClient { return cluster.Client() }
		},
		"a Ring": func(t *testing.T) func() redis.UniversalClient {
			a, b := redisrig.Start(t), redisrig.Start(t)
			return func() redis.UniversalClient { return ring(t, a, b) }
		},
		"Sentinel": func(t *testing.T) func() redis.UniversalClient {
			sentinel := redisrig.StartSentinel(t)
			return func() redis.UniversalClient { return sentinel.Client() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newWaitingRoom(t, start(t))
			r.fill()
			r.wantNotices()
			if r.log.logged("level=") > 0 {
				t.Errorf("want nothing in the log, got:\n%s", &r.log.log)
			}
		})
	}
}

// It is not parallel, because it looks at all goroutines.
func TestASubscriptionLastsFromTheFirstWaitUntilClose(t *testing.T) {
	server := redisrig.Start(t)
	r := newWaitingRoom(t, clientsOf(server))
	var ticket engine.Ticket
	if waits, err := r.queued.Try(&engine.Request{Request: limiter.Request{Subject: "a"}, Cost: 1, At: r.clock.Now()}, &ticket); waits || err != nil {
		t.Fatalf("Try = %v, %v", waits, err)
	}
	ticket.Finish(http.StatusOK, false)
	listening := func() bool {
		stacks := make([]byte, 1<<22)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "redisstore/notices.go")
	}
	if listening() || subscribers(server) != 0 {
		t.Error("a limiter subscribed before anything waited")
	}

	r.fill()
	if r.awaitNotices(); !listening() || subscribers(server) != 1 {
		t.Errorf("there are %d subscriptions, want 1", subscribers(server))
	}
	if err := r.queued.Close(); err != nil || r.log.logged("level=") > 0 {
		t.Errorf("Close returned %v, and logged:\n%s", err, &r.log.log)
	}
	eventually(t, maxWait, "the subscription to end", func() bool { return !listening() && subscribers(server) == 0 })
}

func TestALostSubscriptionWakesEverybodyAndComesBack(t *testing.T) {
	t.Parallel()
	server := redisrig.Start(t)
	r := newWaitingRoom(t, clientsOf(server))
	r.fill()
	r.awaitNotices()
	if killed := server.Do("CLIENT", "KILL", "TYPE", "pubsub"); killed != "1" {
		t.Fatalf("%s subscriptions were killed, want 1", killed)
	}
	for _, c := range r.customers {
		r.wantWoken(c)
	}
	r.wantNotices()
	if r.log.logged("level=") > 0 {
		t.Errorf("want nothing in the log, got:\n%s", &r.log.log)
	}
}

func TestASilentSubscriptionIsGivenUp(t *testing.T) {
	t.Parallel()
	proxy := redisrig.StartProxy(t, redisrig.Start(t).Addr)
	// The client's pooled connection is silenced too, and costs one read timeout.
	in := start(t, closeWithTest(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: timeout})))
	heard := new(missCounter)
	notifier, charge := in.Backend.(count.Notifier), &awaited(alice, oneOnly).Charges[0]
	notifier.SetListener(heard)
	eventually(t, maxWait, "a subscription", func() bool { return notifier.Listen(charge) })
	before := heard.Load()

	proxy.SilenceOpenConnections()
	// The listener hears of the old one's end, and of the new one's start.
	eventually(t, maxWait, "a new subscription", func() bool { return notifier.Listen(charge) && heard.Load() >= before+2 })
}

type missCounter struct{ atomic.Int64 }

func (*missCounter) Freed(string) {}

func (m *missCounter) Missed() { m.Add(1) }

func TestWaitersPollUntilTheDocumentedACLAllowsNotices(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/redis.md")
	documented := regexp.MustCompile("`(&ratelimit:[^`]+)`").FindSubmatch(page)
	if err != nil || documented == nil {
		t.Fatalf("the page names no channel: %v", err)
	}
	rules, _ := documentedRules(t)
	noticeRules := strings.Fields(string(documented[1]))
	for _, lack := range []string{"resetchannels", "-subscribe", "-publish"} {
		t.Run(lack, func(t *testing.T) {
			t.Parallel()
			server := redisrig.Start(t)
			setUser(server, rules...)
			setUser(server, noticeRules...)
			setUser(server, lack)
			r := newWaitingRoom(t, func() redis.UniversalClient { return limitedClient(t, server) })
			r.fill()
			// The third attempt shows that the second has ended, and added nothing to the log.
			eventually(t, maxWait, "three attempts", func() bool {
				r.poll()
				return statistic(server, "cmdstat_subscribe:calls=")+statistic(server, "cmdstat_subscribe:.*rejected_calls=") >= 3
			})
			r.wantPolling(string(documented[1]))

			setUser(server, noticeRules...)
			r.fill()
			r.wantNotices()
			eventually(t, maxWait, "the log to say so", func() bool { return r.log.logged("freed permits again") == 1 })
		})
	}
}

func TestWaitersPollWhereThereIsNoPubSub(t *testing.T) {
	t.Parallel()
	t.Run("disabled commands", func(t *testing.T) {
		r := newWaitingRoom(t, clientsOf(redisrig.Start(t, `rename-command SUBSCRIBE ""`, `rename-command PUBLISH ""`)))
		r.fill()
		r.wantPolling(noNotices)
	})
	t.Run("twemproxy", func(t *testing.T) {
		proxy := redisrig.StartTwemproxy(t)
		r := newWaitingRoom(t, func() redis.UniversalClient {
			return closeWithTest(t, redis.NewClient(&redis.Options{Addr: proxy.Addr}))
		}, redisstore.WithShardingProxy())
		r.fill()
		r.wantPolling("a sharding proxy")
	})
}
