package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/count"
)

// This file listens for the permits that the script publishes; see permits.lua. A
// subscription has a connection of its own, so its failure costs no charge.

const (
	// noticeChannel follows the prefix and the format's version. Each message is the
	// key of a counter's permits.
	noticeChannel = "freed"
	// noticeACLRules is what a user needs for notices besides the channel. docs/redis.md has the same list.
	noticeACLRules = "+subscribe +publish"

	// A subscription is pinged every pingInterval, and given up after two of them and a
	// timeout in silence.
	pingInterval = time.Second
	// The pause between attempts to subscribe doubles from the first of these to the second.
	minSubscribePause = 250 * time.Millisecond
	maxSubscribePause = 8 * time.Second
)

var errNoSlotMap = errors.New("redisstore: the client has no slot map yet")

// notices is the state of a backend's subscriptions.
type notices struct {
	listener count.Listener
	mu       sync.Mutex
	// subscriptions is keyed by the result of ownShard.
	subscriptions map[*redis.Client]*subscription
	proxyLogged   sync.Once
}

// A subscription is the listening to one server. The lock of notices guards it.
type subscription struct {
	// running is set while it has a goroutine, and live while notices arrive.
	running, live bool
	liveSince     time.Time
	// retryAt is the earliest time for the next attempt, and pause is what will follow that one.
	retryAt time.Time
	pause   time.Duration
	// warned is set from a failure that was logged until notices arrive again.
	warned bool
}

// SetListener implements [count.Notifier].
func (b *backend) SetListener(l count.Listener) {
	b.notices.listener, b.notices.subscriptions = l, map[*redis.Client]*subscription{}
}

// NoticeName implements [count.Notifier].
func (b *backend) NoticeName(c *count.Charge) string {
	return extraKey(ownerKey(b.prefix, c.Owner), c.Rule)
}

// Listen implements [count.Notifier]. Only waiters call it, so a subscription is
// neither opened nor retried while nothing waits.
func (b *backend) Listen(c *count.Charge) bool {
	n := &b.notices
	if b.shardingProxy {
		n.proxyLogged.Do(func() {
			b.log.Info("ratelimit: a sharding proxy passes on no notices of freed permits, so waiting requests poll for them")
		})
		return false
	}
	shard, err := b.ownShard(c.Owner)
	if err != nil || b.lifetime.Err() != nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.subscriptions[shard]
	if s == nil {
		s = new(subscription)
		n.subscriptions[shard] = s
	}
	if !s.running && !time.Now().Before(s.retryAt) {
		s.running = true
		b.tasks.start(func() { b.subscriptionEnded(s, b.subscribe(shard, s)) })
	}
	return s.live
}

// ownShard returns the client of the server that has the owner's keys, if the servers know
// nothing of each other, as in a Ring. It returns nil if one subscription hears them all.
func (b *backend) ownShard(owner count.Owner) (*redis.Client, error) {
	switch {
	case b.shards == nil || b.shards.isRedisCluster():
		return nil, nil
	case !b.shards.hasSlotMap.Load():
		return nil, errNoSlotMap
	}
	return b.shards.locate(ownerKey(b.prefix, owner))
}

// subscriber returns the client to subscribe through, given the result of ownShard. On
// Redis Cluster any node will do, so an attempt after a failure is likely to pick another.
func (b *backend) subscriber(shard *redis.Client) (redis.UniversalClient, error) {
	switch {
	case shard != nil:
		return shard, nil
	case b.shards != nil:
		return b.shards.locate(b.shards.probeKeys[rand.N(probeKeyCount)])
	}
	return b.client, nil
}

// subscribe passes on notices until the connection fails or the backend is closed.
func (b *backend) subscribe(shard *redis.Client, s *subscription) error {
	client, err := b.subscriber(shard)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(b.lifetime)
	channel := b.prefix + formatVersion + noticeChannel
	pubsub := client.Subscribe(ctx, channel)
	var pinging sync.WaitGroup
	pinging.Go(func() { pingUntilDone(ctx, pubsub) })
	defer pinging.Wait()
	defer cancel()
	for {
		received, err := receive(ctx, pubsub, 2*pingInterval+b.timeout)
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *redis.Subscription:
			// This comes again if go-redis reconnects by itself. A user who may subscribe
			// might not be allowed to publish, which the script would keep quiet about.
			if err := client.Publish(ctx, channel, "").Err(); err != nil {
				return err
			}
			b.subscriptionBegan(s)
		case *redis.Message:
			b.notices.listener.Freed(m.Payload)
		}
	}
}

// receive waits for what the server says next. The limit is in the context, or else go-redis
// would wait for a new connection before it reported a silent one.
func receive(ctx context.Context, pubsub *redis.PubSub, limit time.Duration) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return pubsub.ReceiveTimeout(ctx, limit)
}

// pingUntilDone makes a working connection say something at every pingInterval. When the
// context ends it closes the connection, which is the only way to interrupt its reader.
func pingUntilDone(ctx context.Context, pubsub *redis.PubSub) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			_ = pubsub.Close() // nothing is left to do about a failure
			return
		case <-ticker.C:
			_ = pubsub.Ping(ctx) // the reader meets the failure too
		}
	}
}

func (b *backend) subscriptionBegan(s *subscription) {
	n := &b.notices
	n.listener.Missed()
	n.mu.Lock()
	warned := s.warned
	s.live, s.liveSince, s.warned = true, time.Now(), false
	n.mu.Unlock()
	if warned {
		b.log.Info("ratelimit: Redis tells of freed permits again")
	}
}

// subscriptionEnded lets a waiter start the next attempt after a pause. Losing a
// subscription is not worth a warning unless that attempt fails too.
func (b *backend) subscriptionEnded(s *subscription, cause error) {
	n := &b.notices
	n.mu.Lock()
	wasLive := s.live
	if wasLive && time.Since(s.liveSince) > maxSubscribePause {
		s.pause = 0
	}
	warn := !wasLive && !s.warned
	s.running, s.live, s.warned = false, false, s.warned || warn
	s.retryAt, s.pause = time.Now().Add(s.pause), min(max(2*s.pause, minSubscribePause), maxSubscribePause)
	n.mu.Unlock()
	switch {
	case b.lifetime.Err() != nil:
	case wasLive:
		n.listener.Missed()
	case warn:
		b.log.Warn("ratelimit: Redis cannot tell of freed permits, so waiting requests poll for them", "error", b.explainSubscribing(cause))
	}
}

// explainSubscribing wraps the failure of a subscription in an error that says how to fix it.
func (b *backend) explainSubscribing(err error) error {
	if isDenied(err) {
		return fmt.Errorf("redisstore: give the client's ACL user &%s* %s: %w", b.prefix, noticeACLRules, err)
	}
	return fmt.Errorf("redisstore: check that Redis is up, and that it and any proxy allow SUBSCRIBE and PUBLISH: %w", err)
}
