package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// This file has what lets a connection take longer to open than a call may wait. TCP, TLS
// and go-redis's greeting are about seven round trips, and credentials may have to be fetched.

// connectTimeout is how long connecting may go on after its calls have given up.
const connectTimeout = 5 * time.Second

// deliverPatiently is deliver, with time to finish connecting. If that is slow, the calls
// are recalled to the queue: early if another connection works and may take them, and
// otherwise at the first deadline. It reports whether that was noted as a failure.
func (b *batch) deliverPatiently(via *batcher, first, last time.Time) (reported bool) {
	key, wait, early := b.runs[0].firstOwner, time.Until(first), b.hasCompany && via.working.Load()
	if early {
		wait = min(wait, via.timeout/5)
	}
	var recalling sync.WaitGroup
	recalling.Add(1)
	timer := time.AfterFunc(wait, func() {
		defer recalling.Done()
		if !b.state.CompareAndSwap(unwritten, recalled) {
			return
		}
		if !early {
			via.noteOutcome(key, context.DeadlineExceeded)
			via.connector.wake()
		}
		via.putBack(b.calls)
	})
	// The client's read timeout still bounds each round trip.
	b.deliver(via.connectContext.until(via.connecting, last.Add(connectTimeout), connectTimeout/10), via)
	if !timer.Stop() {
		recalling.Wait()
	}
	return !early && b.state.Load() == recalled
}

// putBack returns recalled calls to the front of the queue. Their sender is still running,
// so another starts only if there is a connection for it.
func (b *batcher) putBack(calls []*call) {
	for _, c := range calls {
		c.state.Store(waiting)
	}
	_, idle := b.connections()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.Insert(b.queue, 0, calls...)
	if now := time.Now(); idle > 0 && b.mayStartSender(now) {
		b.senders, b.lastStart = b.senders+1, now
		b.tasks.start(b.flushLoop)
	}
}

// connections counts those of both the client's pools.
func (b *batcher) connections() (open, idle uint32) {
	stats := b.client.PoolStats()
	if pipelines := stats.PipelineStats; pipelines != nil {
		open, idle = pipelines.TotalConns, pipelines.IdleConns
	}
	return open + stats.TotalConns, idle + stats.IdleConns
}

// A connector keeps a connection open to a server, from the first time that a call has
// run out of time to connect. Without it, every request after a quiet spell would.
type connector struct {
	via *batcher
	// client waits for each reply for as long as connecting may take.
	client  redis.UniversalClient
	started sync.Once
	wanted  chan struct{}
}

func (c *connector) init(via *batcher, client redis.UniversalClient) {
	c.via, c.client, c.wanted = via, client, make(chan struct{}, 1)
}

// wake has a connection opened in the background.
func (c *connector) wake() {
	c.started.Do(func() { c.via.tasks.start(c.run) })
	select {
	case c.wanted <- struct{}{}:
	default:
	}
}

// run connects when it is woken, and whenever the batcher has been idle for a while. It
// ends with the backend or the client.
func (c *connector) run() {
	b := c.via
	ticker := time.NewTicker(b.keepAlive)
	defer ticker.Stop()
	for {
		atOnce := 1
		select {
		case <-b.lifetime.Done():
			return
		case <-c.wanted:
			if !b.keepsDeadlines {
				// Such a batcher's senders cannot finish connecting by themselves. One more
				// connection opens only if the idle ones are all in use.
				_, idle := b.connections()
				atOnce = min(int(idle)+1, maxSendersWhenFar)
			}
		case <-ticker.C:
			b.mu.Lock()
			busy := time.Since(b.lastStart) < b.keepAlive
			b.mu.Unlock()
			if busy {
				continue
			}
		}
		if errors.Is(c.connect(atOnce), redis.ErrClosed) {
			return
		}
		// The calls that failed meanwhile have been provided for.
		select {
		case <-c.wanted:
		default:
		}
	}
}

// connect uses so many connections at once of each pool that batches use, which opens those that it lacks.
func (c *connector) connect(atOnce int) error {
	b := c.via
	ctx, cancel := context.WithTimeout(b.lifetime, b.timeout+connectTimeout)
	defer cancel()
	// Requests meet the same failures as these pings, and report them.
	var others sync.WaitGroup
	defer others.Wait()
	for i := range atOnce {
		if i > 0 {
			others.Go(func() { c.client.Ping(ctx) })
		}
		if !b.mixesOwners.Load() {
			others.Go(func() {
				pipe := c.client.Pipeline()
				pipe.Ping(ctx)
				_, _ = pipe.Exec(ctx)
			})
		}
	}
	return c.client.Ping(ctx).Err()
}
