package redisstore

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// ScriptSource returns the Lua script.
func ScriptSource() string { return script().source }

// WithKeepAlive sets how often an idle connection is used, where connecting is slow.
func WithKeepAlive(interval time.Duration) Option {
	return func(s *settings) { s.keepAlive = interval }
}

// A Step is an operation, and whether it is for Adjust rather than Take.
type Step struct {
	*count.Op
	Adjust bool
}

// DecideInOneScript has one run of the script decide the steps, in their order, and sets their
// charges' results. The backend is that of a plain client, and is otherwise idle.
func DecideInOneScript(opened count.Backend, steps ...Step) error {
	b := opened.(*backend)
	via := b.single
	// The calls stay in the queue if no sender is left, and none may start.
	for idle := false; !idle; runtime.Gosched() {
		via.mu.Lock()
		if idle = via.senders == 0; idle {
			via.senders = maxSendersWhenStuck
		}
		via.mu.Unlock()
	}
	deadline, actions := time.Now().Add(b.timeout), make([]action, len(steps))
	for i, step := range steps {
		if step.Adjust {
			actions[i] = actionAdjust
		} else if step.Look {
			actions[i] = actionLook
		}
		c := b.newCall(deadline)
		c.charges = appendByOwner(c.charges, step.Charges)
		b.startCharges(c, actions[i], false)
	}
	via.mu.Lock()
	one := &batch{runs: []scriptRun{{calls: via.queue}}}
	via.queue, via.senders = nil, 0
	via.mu.Unlock()

	run := &one.runs[0]
	run.request.batch, run.request.deadline = one, deadline
	one.packer.pack(run, b)
	one.deliver(context.Background(), via)
	run.finishCalls(via)
	var failure error
	for i, c := range run.calls {
		_, err := b.finishCharges(c, actions[i])
		failure = errors.Join(failure, err)
	}
	return failure
}
