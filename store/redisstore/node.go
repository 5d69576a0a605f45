package redisstore

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// failuresToGiveUp flights must fail in a row before calls stop waiting for a node.
	failuresToGiveUp = 3
	watchInterval    = 200 * time.Millisecond
)

// A node is one server among several, and its health.
type node struct {
	shards   *shards
	client   *redis.Client
	lane     *lane
	failures atomic.Int32
	// outage is nil while the node is in use.
	outage atomic.Pointer[outage]
}

type outage struct {
	cause error
	// heir is a replica that has taken over, before the client has noticed.
	heir atomic.Pointer[node]
}

func newNode(s *shards, client *redis.Client) *node {
	n := &node{shards: s, client: client, lane: newLane(s.backend, client, s.cluster == nil)}
	n.lane.landed = n.landed
	return n
}

func (n *node) landed(key string, err error) {
	s := n.shards
	if err == nil || isRedirect(err) {
		n.failures.Store(0)
		return
	}
	if s.life.Err() != nil {
		return
	}
	if s.cluster != nil {
		s.cluster.ReloadState(s.life)
	}
	if n.failures.Add(1) < failuresToGiveUp || n.outage.Load() != nil {
		return
	}
	// A replica that fails a probe has no slots to lose.
	if owner, _ := s.locate(key); owner != nil && owner != n.client {
		return
	}
	down := &outage{cause: fmt.Errorf("%w (node %s)", s.explain(err), n.client.Options().Addr)}
	if n.outage.CompareAndSwap(nil, down) {
		s.log.Warn("ratelimit: a Redis node is failing, so requests for its keys fall back", "error", down.cause)
		s.tasks.start(func() { n.watch(probeKey(key), down) })
	}
}

// watch ends the outage when the node works again, or no longer has the key.
func (n *node) watch(key string, down *outage) {
	s := n.shards
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case <-ticker.C:
		}
		owner, _ := s.locate(key)
		if owner != nil && owner != n.client {
			s.nodes.Delete(n.client)
			break
		}
		var search sync.WaitGroup
		if s.cluster != nil && down.heir.Load() == nil {
			search.Go(func() { n.findHeir(key, down) })
		}
		err := n.lane.probe(key, time.Now().Add(s.timeout))
		search.Wait()
		// Without an owner, the cluster still counts the node as failed.
		if owner != nil && (err == nil || isRedirect(err)) {
			break
		}
	}
	n.failures.Store(0)
	n.outage.Store(nil)
	s.log.Info("ratelimit: the keys of a failed Redis node are counted in Redis again", "node", n.client.Options().Addr)
}

// findHeir looks for a replica that now accepts writes to the key. The client
// learns that too, but seconds later if it asks the frozen node for the slot map.
func (n *node) findHeir(key string, down *outage) {
	deadline := time.Now().Add(n.shards.timeout)
	var probes sync.WaitGroup
	for _, replica := range n.shards.replicas() {
		probes.Go(func() {
			if replica.lane.probe(key, deadline) == nil {
				down.heir.Store(replica)
			}
		})
	}
	probes.Wait()
}
