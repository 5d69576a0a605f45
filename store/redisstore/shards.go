package redisstore

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// landmarkCount keys are enough to meet most nodes of a large cluster.
const landmarkCount = 32

// shards gives each server of a Cluster or a Ring a lane of its own, so that one
// which fails holds up no other. The client says which server has a key.
type shards struct {
	*backend
	locate func(key string) (*redis.Client, error)
	// nodes maps a *redis.Client to its *node.
	nodes sync.Map
	// landmarks are scratch keys that stand for the whole key space.
	landmarks []string

	// The rest is for Cluster only.
	cluster *redis.ClusterClient
	// detour goes through the cluster client, which follows redirects.
	detour *lane
	// mapped is set once the client has a slot map, and locate no longer blocks.
	mapped  atomic.Bool
	mu      sync.Mutex
	mapping *mapping
}

// A mapping is one attempt to load the slot map.
type mapping struct {
	done chan struct{}
	err  error
}

func newShards(b *backend, locate func(key string) (*redis.Client, error)) *shards {
	s := &shards{backend: b, locate: locate}
	for i := range landmarkCount {
		s.landmarks = append(s.landmarks, probeKey(b.prefix+formatVersion+"{"+strconv.Itoa(i)+"}"))
	}
	return s
}

func newRingShards(b *backend, ring *redis.Ring) *shards {
	s := newShards(b, ring.GetShardClientForKey)
	s.mapped.Store(true)
	return s
}

func newClusterShards(b *backend, cluster *redis.ClusterClient) *shards {
	s := newShards(b, func(key string) (*redis.Client, error) { return cluster.MasterForKey(b.life, key) })
	s.cluster, s.detour = cluster, &lane{backend: b, client: cluster}
	return s
}

// route returns the lane for a key, or fails at once if its server is down.
func (s *shards) route(key string, deadline time.Time) (*lane, error) {
	if !s.mapped.Load() {
		if err := s.awaitMap(deadline); err != nil {
			return nil, err
		}
	}
	client, err := s.locate(key)
	if err != nil {
		return nil, s.explain(err)
	}
	n := s.node(client)
	down := n.outage.Load()
	if down == nil {
		return n.lane, nil
	}
	if heir := down.heir.Load(); heir != nil && heir.outage.Load() == nil {
		return heir.lane, nil
	}
	return nil, down.cause
}

// awaitMap loads the slot map in another goroutine, because the client does not
// keep to a deadline meanwhile.
func (s *shards) awaitMap(deadline time.Time) error {
	s.mu.Lock()
	m := s.mapping
	if m == nil {
		m = &mapping{done: make(chan struct{})}
		s.mapping = m
		s.tasks.start(func() {
			if _, err := s.locate(s.landmarks[0]); err == nil || errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
				s.mapped.Store(true)
			} else {
				m.err = s.explain(err)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.mapping = nil
			close(m.done)
		})
	}
	s.mu.Unlock()
	select {
	case <-m.done:
		return m.err
	case <-time.After(time.Until(deadline)):
		return s.timedOut
	}
}

func (s *shards) node(client *redis.Client) *node {
	known, ok := s.nodes.Load(client)
	if !ok {
		known, _ = s.nodes.LoadOrStore(client, newNode(s, client))
	}
	return known.(*node)
}

// grade marks an error as partial unless every server seems to be down.
func (s *shards) grade(err error) error {
	if s.mapped.Load() && s.life.Err() == nil {
		for _, key := range s.landmarks {
			if _, unreachable := s.route(key, time.Time{}); unreachable == nil {
				return partialError{err}
			}
		}
	}
	return err
}

// probe succeeds if any server works, since the others fail by themselves.
func (s *shards) probe() error {
	deadline := time.Now().Add(s.timeout)
	outcomes := make(chan error, len(s.landmarks))
	asked := map[*lane]bool{}
	var failure error
	for _, key := range s.landmarks {
		lane, err := s.route(key, deadline)
		switch {
		case !s.mapped.Load():
			return err
		case err != nil:
			failure = err
		case !asked[lane]:
			asked[lane] = true
			s.tasks.start(func() { outcomes <- lane.probe(key, deadline) })
		}
	}
	for range asked {
		if failure = <-outcomes; failure == nil {
			break
		}
	}
	return failure
}

// replicas returns the replicas in the client's slot map as it stands.
func (s *shards) replicas() []*node {
	// A cancelled context keeps the client from reloading the map first.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	var mu sync.Mutex
	var nodes []*node
	_ = s.cluster.ForEachSlave(ctx, func(_ context.Context, client *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, s.node(client))
		return nil
	})
	return nodes
}
