package ratelimit

import (
	"context"

	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/limiter"
)

// ErrUnavailable is returned where a route would answer 503: the limiter is
// draining, or its counter is down and [Config.WhenCounterFails] says [FailClosed].
var ErrUnavailable = engine.ErrUnavailable

// ErrUnknownPolicy is wrapped by the error of [Limiter.Allow] and [Limiter.Begin]
// if the request names a policy that the catalog lacks. Nothing is charged.
var ErrUnknownPolicy = engine.ErrUnknownPolicy

// Allow decides work that is over at once, such as a message on a WebSocket,
// and waits if the limits have a queue. It charges the same counters as routes
// do, but takes no concurrency permit.
//
// A refusal or a denial is not an error. The errors are [ErrUnavailable], [ErrUnknownPolicy],
// the context's if it is cancelled during a wait, and that of a negative cost or meter.
func (l *Limiter) Allow(ctx context.Context, request Request, cost int64) (d Decision, err error) {
	// Allow is inlined, so this is on the stack of a caller who does not keep the decision.
	// More room would cost those who do.
	d.Limits = make([]limiter.LimitStatus, 0, 2)
	err = l.core.Allow(ctx, &request, cost, &d)
	return
}

// A Job is work that runs for a while: it holds its concurrency permits, and
// its cost can change, until [Job.Done]. It is safe for concurrent use.
type Job struct {
	// Decision says whether the job may run.
	Decision Decision

	ticket engine.Ticket
}

// Begin is [Limiter.Allow] for work that runs for a while. The job is nil only
// with an error, and must be ended with [Job.Done] if it is allowed.
func (l *Limiter) Begin(ctx context.Context, request Request, cost int64) (*Job, error) {
	job := new(Job)
	if err := l.core.Begin(ctx, &request, cost, &job.ticket, &job.Decision); err != nil {
		return nil, err
	}
	return job, nil
}

// Settle replaces the job's estimated cost, as [Settle] does a request's. After
// [Job.Done] it can only raise it.
func (j *Job) Settle(cost int64) { j.ticket.Settle(cost) }

// SettleMeters is [Job.Settle] for meters. It changes only those that it names.
func (j *Job) SettleMeters(amounts Meters) { j.ticket.SettleMeters(amounts) }

// Done frees the job's permits and records its cost. The status is the HTTP
// status that a limit's refund list is matched against, such as 200 or 500.
// Done does nothing the second time, or for a job that was refused.
func (j *Job) Done(status int) { j.ticket.Finish(status, false) }

// Usage returns where a caller stands under the limits of their tier and of
// every policy, and spends nothing. It leaves out limits counted by an address
// or a key that the request does not give. The error is [ErrUnavailable].
func (l *Limiter) Usage(_ context.Context, request Request) (Usage, error) {
	return l.core.Usage(request, nil)
}
