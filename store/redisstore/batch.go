package redisstore

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A batch is the calls that share one round trip. It is one run of the script or,
// where keys of different owners cannot be mixed, a pipeline of one run for each owner.
type batch struct {
	calls  []*call
	runs   []scriptRun
	packer packer
	// hasCompany is set if another batch was in flight when this one began.
	hasCompany bool
	// state is unwritten, written or recalled.
	state atomic.Int32
}

var batchPool = sync.Pool{New: func() any { return new(batch) }}

// A scriptRun is one execution of the script, and the calls that it decides.
type scriptRun struct {
	calls []*call
	// args is the command: EVALSHA or EVAL, the script, the number of keys, the
	// keys, and the request.
	args    []any
	request request
	command onceCommand
	// firstOwner is its first key, and mixesOwners is set if it has another owner's too.
	firstOwner  string
	mixesOwners bool
}

// firstKey is where the keys begin in a run's args.
const firstKey = 3

// packRuns divides the calls among script runs, and returns their first and last deadlines.
func (b *batch) packRuns(via *batcher) (first, last time.Time) {
	mixesOwners := via.mixesOwners.Load()
	// Sorting brings together the calls that can share a group, or must share a run.
	if mixesOwners {
		slices.SortFunc(b.calls, func(x, y *call) int { return bytes.Compare(x.shapes, y.shapes) })
	} else {
		slices.SortStableFunc(b.calls, func(x, y *call) int { return strings.Compare(x.firstOwner(), y.firstOwner()) })
	}
	first, last = b.calls[0].deadline, b.calls[0].deadline
	for _, c := range b.calls[1:] {
		if c.deadline.Before(first) {
			first = c.deadline
		} else if c.deadline.After(last) {
			last = c.deadline
		}
	}
	b.runs = b.runs[:0]
	for rest := b.calls; len(rest) > 0; {
		n := 1
		for n < len(rest) && (mixesOwners || rest[n].firstOwner() == rest[0].firstOwner()) {
			n++
		}
		// Growing in place keeps the buffers of earlier batches.
		b.runs = slices.Grow(b.runs, 1)[:len(b.runs)+1]
		r := &b.runs[len(b.runs)-1]
		r.calls, rest = rest[:n], rest[n:]
		r.request.batch, r.request.deadline = b, first
		b.packer.pack(r, via.backend)
	}
	return first, last
}

// finishCalls gives each of the run's calls its share of the reply, or the error.
// Those that the script skipped or postponed go to the back of the queue instead.
func (r *scriptRun) finishCalls(b *batcher) {
	reply, err := r.command.Result()
	if r.mixesOwners && isCrossSlot(err) {
		b.separateOwners(r.calls)
		return
	}
	if err == nil && reply == skippedReply {
		for _, c := range r.calls {
			b.resubmit(c)
		}
		return
	}
	if err == nil && !r.readResults(reply) {
		err = fmt.Errorf("the script's reply of %d bytes does not answer its request; check for a proxy or hook that rewrites replies", len(reply))
	}
	if err != nil {
		err = b.explain(r.failure(err))
		for _, c := range r.calls {
			c.finish(err)
		}
		return
	}
	// The script names a damaged key by its place in KEYS, from 1.
	if damaged := int(readNumber(reply, 1)); damaged > 0 && firstKey+damaged < len(r.args) {
		b.reportDamage(fmt.Sprint(r.args[firstKey+damaged-1]))
	}
	for _, c := range r.calls {
		c.serverTime = readNumber(reply, 0)
		switch {
		case c.reply[0].wait != waitPostponed:
			c.finish(nil)
		case c.returnIfPostponed:
			c.finish(errPostponed)
		default:
			c.postponed.Store(true)
			b.resubmit(c)
		}
	}
}

// readResults sets each call's reply, and reports whether the run's reply had just those.
func (r *scriptRun) readResults(reply string) bool {
	if len(reply) < replyHeaderSize {
		return false
	}
	rest, ok := reply[replyHeaderSize:], true
	for i := 0; ok && i < len(r.calls); i++ {
		rest, ok = r.calls[i].reply.read(rest, r.calls[i].chargeCount())
	}
	return ok && rest == ""
}
