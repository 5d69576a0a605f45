package caller

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	refreshEvery = time.Minute
	// fetchGap spaces the fetches that unknown kids or failures cause. With
	// checkEvery and fetchTimeout it adds up to the 30 s by which junk kids can
	// hold back a rotation.
	fetchGap   = 15 * time.Second
	checkEvery = 5 * time.Second
	// patience is how long after a fetch began requests may still wait for it.
	patience = 300 * time.Millisecond
)

const errUnknownKey refusal = `no key at JWT.JWKSURL has the token's "kid" and algorithm`

// A keySet keeps an endpoint's keys up to date. Only refreshUntil fetches, so
// a token with a known key never waits or locks.
type keySet struct {
	endpoint *endpoint
	log      *slog.Logger
	ring     atomic.Pointer[keyring]
	wake     chan struct{} // a flight is ready to go

	mu       sync.Mutex
	flight   *flight   // nil between fetches
	began    time.Time // the last fetch
	demanded time.Time // the last fetch for an unknown kid
	wanted   bool      // an unknown kid has come since the last fetch began
	failing  bool
	closed   bool
}

// A flight is one fetch, which requests share.
type flight struct {
	done   chan struct{}
	giveUp time.Time
}

func openKeySet(ctx context.Context, cfg JWT, log *slog.Logger) (*keySet, error) {
	e, err := newEndpoint(cfg)
	if err != nil {
		return nil, fmt.Errorf("caller: JWT.JWKSURL %w", err)
	}
	s := &keySet{endpoint: e, log: log, wake: make(chan struct{}, 1), began: time.Now()}
	ring, err := e.fetch(ctx)
	if err != nil {
		e.close()
		return nil, fmt.Errorf(`caller: no keys from %s: %w (check that JWT.JWKSURL is the provider's "jwks_uri" and that this host can reach it)`,
			redacted(e.url), err)
	}
	s.ring.Store(&ring)
	return s, nil
}

func (s *keySet) check(t jws) error {
	kid, alg := string(t.kid), t.method.Alg()
	keys := s.ring.Load().lookup(kid, alg)
	if keys == nil {
		s.demand().wait()
		if keys = s.ring.Load().lookup(kid, alg); keys == nil {
			return errUnknownKey
		}
	}
	err := t.verify(keys)
	if err != nil {
		s.demand() // the key may have changed under the same kid, or none
	}
	return err
}

// demand asks for a fetch, and returns one that is worth waiting for, or nil.
func (s *keySet) demand() *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = true
	if s.failing || s.closed {
		return nil
	}
	s.launchIfDue()
	return s.flight
}

func (f *flight) wait() {
	if f == nil {
		return
	}
	timer := time.NewTimer(time.Until(f.giveUp))
	defer timer.Stop()
	select {
	case <-f.done:
	case <-timer.C:
	}
}

// launchIfDue needs s.mu.
func (s *keySet) launchIfDue() {
	now := time.Now()
	switch age := now.Sub(s.began); {
	case s.flight != nil:
		return
	case s.failing:
		if age < fetchGap {
			return
		}
	case s.wanted && now.Sub(s.demanded) >= fetchGap:
		s.demanded = now
	case age < refreshEvery:
		return
	}
	s.began, s.wanted = now, false
	s.flight = &flight{done: make(chan struct{}), giveUp: now.Add(patience)}
	s.wake <- struct{}{} // never blocks: there is one flight at a time
}

// refreshUntil makes every fetch after the first, until ctx ends.
func (s *keySet) refreshUntil(ctx context.Context) {
	defer s.close()
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.mu.Lock()
			s.launchIfDue()
			s.mu.Unlock()
		case <-s.wake:
			ring, err := s.endpoint.fetch(ctx)
			if ctx.Err() != nil {
				return
			}
			s.land(ring, err)
		}
	}
}

func (s *keySet) land(ring keyring, err error) {
	if err == nil {
		s.ring.Store(&ring)
	}
	s.mu.Lock()
	wasFailing := s.failing
	s.failing = err != nil
	close(s.flight.done)
	s.flight = nil
	s.mu.Unlock()

	switch {
	case err != nil && !wasFailing:
		s.log.Warn("ratelimit: cannot refresh the JWKS; the known keys stay in force", "url", redacted(s.endpoint.url), "error", err)
	case err == nil && wasFailing:
		s.log.Info("ratelimit: the JWKS is back", "url", redacted(s.endpoint.url))
	}
}

func (s *keySet) close() {
	s.mu.Lock()
	s.closed = true
	if s.flight != nil {
		close(s.flight.done)
	}
	s.mu.Unlock()
	s.endpoint.close()
}
