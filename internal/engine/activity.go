package engine

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/internal/activity"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
)

// Activity returns the recorder of callers and refusals. An engine whose source keeps
// no log of them has none until the first call, and then one that saves nothing.
func (e *Engine) Activity() *activity.Recorder {
	if e.activity.Load() == nil {
		e.activity.CompareAndSwap(nil, activity.New(nil, count.Host{Log: e.log, Clock: e.clock}))
	}
	return e.activity.Load()
}

// startActivity starts recording to the log, unless that is nil.
func (e *Engine) startActivity(lifetime context.Context, log feed.ActivityLog, host count.Host) {
	if log != nil {
		recorder := activity.New(log, host)
		e.activity.Store(recorder)
		e.background.Go(func() { recorder.KeepSaving(lifetime) })
	}
}

// saveLastActivity uses the time that quota usage has left. Nobody is billed by
// activity, so a failure is only logged.
func (e *Engine) saveLastActivity(deadline time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if err := e.activity.Load().Save(ctx); err != nil {
		e.log.Warn("ratelimit: closing before the latest callers and refusals are saved", "error", err)
	}
}

// recordActivity notes a request whose outcome is final.
func (t *Ticket) recordActivity() {
	if recorder := t.engine.activity.Load(); recorder != nil {
		recorder.Record(&t.who.Request, t.Result())
	}
}
