package redisstore

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A batch is capped so that one script never holds the server for long.
	maxBatchCalls   = 128
	maxBatchResults = 1024

	// Two flights keep both this process and the server busy. More only make
	// batches smaller, unless the round trip is long or a connection is stuck.
	steadyFlights  = 2
	distantFlights = 6
	stuckFlights   = 32
	minFlightGap   = 250 * time.Microsecond
)

// A lane carries calls to one server. A call leaves at once if a flight may
// start. Otherwise it shares the next one with all that arrived meanwhile.
type lane struct {
	*backend
	client redis.UniversalClient
	// punctual is set if the client gives up at a context's deadline, so that
	// a caller can use it in person.
	punctual bool
	// callsBack is set if connecting runs the application's code, which may not.
	callsBack bool
	// anyKeys is set if one script may touch the keys of different owners.
	anyKeys bool
	// landed, if set, is told how each flight went, and one of its keys.
	landed func(key string, err error)

	mu        sync.Mutex
	queue     []*call
	flights   int
	lastStart time.Time
	roundTrip atomic.Int64
	sweeping  atomic.Bool
	cutoff    atomic.Pointer[cutoff]
}

// A cutoff is a context with a deadline, which is left to expire by itself.
type cutoff struct {
	ctx    context.Context
	cancel context.CancelFunc
	at     time.Time
}

// newLane returns a lane to the server of a plain or failover client.
func newLane(b *backend, client *redis.Client, anyKeys bool) *lane {
	// The clone shares the client's connections and has its own copy of the options.
	clone := client.WithTimeout(b.timeout)
	clone.Options().ContextTimeoutEnabled = true
	o := client.Options()
	callsBack := o.OnConnect != nil || o.CredentialsProvider != nil || o.CredentialsProviderContext != nil || o.StreamingCredentialsProvider != nil
	return &lane{backend: b, client: clone, punctual: true, callsBack: callsBack, anyKeys: anyKeys}
}

// until returns a context that ends at the deadline or just before. Flights that
// start close together share one, which saves a lone caller a timer.
func (l *lane) until(deadline time.Time) context.Context {
	c := l.cutoff.Load()
	if c == nil || c.at.After(deadline) || deadline.Sub(c.at) > l.timeout/100 {
		c = &cutoff{at: deadline}
		c.ctx, c.cancel = context.WithDeadline(context.Background(), deadline)
		l.cutoff.Store(c)
	}
	return c.ctx
}

// submit has the call finished, unless its deadline passes first. If inPerson,
// it may use the caller's goroutine, which is twice as fast for a lone caller.
func (l *lane) submit(c *call, inPerson bool) {
	now := time.Now()
	l.mu.Lock()
	start := l.mayStart(now)
	if start {
		l.flights++
		l.lastStart = now
	}
	if start && inPerson && l.punctual && !l.callsBack && l.flights == 1 {
		l.mu.Unlock()
		l.flyAlone(c)
		return
	}
	for len(l.queue) > 0 && l.queue[0].state.Load() == withdrawn {
		l.queue[0], l.queue = nil, l.queue[1:]
	}
	l.queue = append(l.queue, c)
	l.mu.Unlock()
	if start {
		l.tasks.start(l.shuttle)
	}
}

func (l *lane) mayStart(now time.Time) bool {
	gap := now.Sub(l.lastStart)
	switch {
	case l.flights < steadyFlights:
		return true
	case l.flights < distantFlights:
		return gap >= max(time.Duration(l.roundTrip.Load()/4), minFlightGap)
	default:
		return l.flights < stuckFlights && gap >= l.timeout
	}
}

func (l *lane) flyAlone(c *call) {
	// Deferred, so that a panic in one of the client's hooks does not block the lane.
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.queue) == 0 {
			l.flights--
		} else {
			l.tasks.start(l.shuttle)
		}
	}()
	f := flights.Get().(*flight)
	c.claim()
	f.calls = append(f.calls, c)
	f.fly(l)
	flights.Put(f)
}

// shuttle flies batches until the queue is empty.
func (l *lane) shuttle() {
	f := flights.Get().(*flight)
	defer flights.Put(f)
	for {
		// Callers that are ready to run join this batch. With none, it costs nothing.
		runtime.Gosched()
		if !l.board(f) {
			return
		}
		f.fly(l)
	}
}

// board moves a batch from the queue to f, or gives up the flight if there is none.
func (l *lane) board(f *flight) bool {
	now := time.Now()
	// A call about to time out would hold the whole batch to its deadline.
	hopeless := now.Add(l.timeout / 50)
	l.mu.Lock()
	defer l.mu.Unlock()
	taken, results := 0, 0
	for ; taken < len(l.queue) && len(f.calls) < maxBatchCalls && results < maxBatchResults; taken++ {
		if c := l.queue[taken]; c.deadline.After(hopeless) && c.claim() {
			f.calls = append(f.calls, c)
			results += c.size()
		}
	}
	left := copy(l.queue, l.queue[taken:])
	clear(l.queue[left:])
	l.queue = l.queue[:left]
	if len(f.calls) == 0 {
		l.flights--
		return false
	}
	l.lastStart = now
	return true
}

// probe writes to the given scratch key.
func (l *lane) probe(key string, deadline time.Time) error {
	c := newCall()
	c.deadline = deadline
	c.add(probeItem, key, "")
	l.submit(c, true)
	err := l.timedOut
	if c.wait() {
		err = c.err
	}
	if err != nil && !isReply(err) && l.punctual && l.sweeping.CompareAndSwap(false, true) {
		l.tasks.start(l.sweep)
	}
	return err
}

// sweep tries all the client's idle connections at once, which closes the dead
// ones. After a silent network failure each would cost a timeout in turn.
func (l *lane) sweep() {
	defer l.sweeping.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	var pings sync.WaitGroup
	stats := l.client.PoolStats()
	for range stats.IdleConns {
		pings.Go(func() { l.client.Ping(ctx) })
	}
	if stats.PipelineStats != nil {
		for range stats.PipelineStats.IdleConns {
			pings.Go(func() {
				pipe := l.client.Pipeline()
				pipe.Ping(ctx)
				_, _ = pipe.Exec(ctx) // failing is what closes the connection
			})
		}
	}
	pings.Wait()
}
