package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	pollInterval = 500 * time.Millisecond
	// pollPause keeps a burst of writes in this process from causing a poll each.
	pollPause = 20 * time.Millisecond
	// databaseTimeout ends a call to a database that has stopped answering.
	databaseTimeout = 15 * time.Second
)

// A reloader keeps the snapshot equal to the database's last good catalog.
type reloader struct {
	e       *Engine
	watcher feed.Watcher
	// busy admits one poll at a time. Unlike a mutex, it can be given up on.
	busy chan struct{}
	// goodAt is when the database last gave a valid catalog.
	goodAt atomic.Int64

	unreachable bool
	invalid     string
	// resets have not reached every counter yet.
	resets []feed.Reset
}

func newReloader(e *Engine, database feed.Feed) *reloader {
	return &reloader{e: e, watcher: database.Watch(), busy: make(chan struct{}, 1)}
}

func (r *reloader) run(ctx context.Context) {
	for sleep(ctx, pollPause) {
		select {
		case <-ctx.Done():
			return
		case <-r.watcher.Changed():
		case <-time.After(pollInterval - pollPause):
		}
		bounded, cancel := context.WithTimeout(ctx, databaseTimeout)
		err := r.poll(bounded)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err != nil && !r.unreachable:
			r.e.log.Error("ratelimit: cannot read the catalog; the last good one stays in force", "error", err)
		case err == nil && r.unreachable:
			r.e.log.Info("ratelimit: the catalog can be read again")
		}
		r.unreachable = err != nil
	}
}

func (r *reloader) poll(ctx context.Context) error {
	select {
	case r.busy <- struct{}{}:
		defer func() { <-r.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer r.sendResets()

	start := time.Now()
	update, err := r.watcher.Poll(ctx)
	r.e.observers.storeCalled("database", "poll", start, err)
	if err != nil {
		return err
	}
	if r.e.snapshot.Load() == nil && update.Catalog == nil {
		return update.Invalid
	}
	r.publish(update)
	r.report(update)
	// The generation goes first: a charge made before the counter is cleared
	// is then recorded, and the total brings it back.
	r.e.generation.Store(update.Generation)
	r.resets = append(r.resets, update.Resets...)
	return nil
}

func (r *reloader) publish(update feed.Update) {
	if update.Catalog == nil && len(update.Overrides) == 0 {
		return
	}
	next := new(snapshot)
	if last := r.e.snapshot.Load(); last != nil {
		next.book, next.deals = last.book, last.deals
	}
	if update.Catalog != nil {
		next.book = newBook(update.Catalog)
	}
	next.deals = next.deals.with(update.Overrides)
	r.e.snapshot.Store(next)
}

func (r *reloader) report(update feed.Update) {
	for _, err := range update.Skipped {
		r.e.log.Error("ratelimit: an override is invalid and was not applied", "error", err)
	}
	var invalid string
	if update.Invalid != nil {
		invalid = update.Invalid.Error()
	} else {
		r.goodAt.Store(r.e.clock.Now().Steady)
	}
	switch invalid {
	case r.invalid:
	case "":
		r.e.log.Info("ratelimit: the stored catalog is valid again")
	default:
		r.e.log.Error("ratelimit: the stored catalog is invalid; the last good one stays in force", "error", update.Invalid)
	}
	r.invalid = invalid
}

func (r *reloader) sendResets() {
	r.resets = slices.DeleteFunc(r.resets, func(reset feed.Reset) bool {
		return r.e.counters.reset(ownerOf(reset.Customer), reset.Generation)
	})
}

func ownerOf(c tiers.Customer) count.Owner {
	if c.Subject != "" {
		return count.Owner{Kind: count.Subject, Name: c.Subject}
	}
	return count.Owner{Kind: count.Account, Name: c.Account}
}

func customerOf(o count.Owner) tiers.Customer {
	if o.Kind == count.Subject {
		return tiers.Customer{Subject: o.Name}
	}
	return tiers.Customer{Account: o.Name}
}
