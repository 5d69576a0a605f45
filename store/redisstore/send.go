package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// The states of a batch. It leaves unwritten by a compare-and-swap, so calls that have
// been recalled from it are never written.
const (
	unwritten int32 = iota
	written
	recalled
)

// skippedReply is the script's answer to an empty request.
const skippedReply = "skipped"

// A request is the script's one argument, in the format that wire.go gives.
type request struct {
	bytes    []byte
	batch    *batch
	deadline time.Time
	// taken is set once go-redis has had a connection to write the request to.
	taken bool
}

// MarshalBinary gives go-redis the bytes to write. A client that was held up while
// connecting must not charge for requests that have been answered without it, so it then
// gets an empty request. An error would make it close the new connection.
func (r *request) MarshalBinary() ([]byte, error) {
	r.taken = true
	if time.Until(r.deadline) <= 0 || !r.batch.state.CompareAndSwap(unwritten, written) && r.batch.state.Load() == recalled {
		return []byte{}, nil
	}
	return r.bytes, nil
}

// A onceCommand is a command that go-redis does not send again after a lost reply,
// which would charge twice.
type onceCommand struct{ *redis.StringCmd }

func (onceCommand) NoRetry() bool { return true }

// send makes the round trip, finishes or queues every call, and leaves the batch empty.
// It takes longer than the calls may wait only to finish connecting, and never if inline.
func (b *batch) send(via *batcher, inline bool) {
	began := time.Now()
	b.state.Store(unwritten)
	first, last := b.packRuns(via)
	reported := false
	if inline || !via.keepsDeadlines {
		b.deliver(via.callContext.until(context.Background(), last, via.timeout/100), via)
	} else {
		reported = b.deliverPatiently(via, first, last)
	}

	// The server is well if it ran anything, so the outcome is that of a run that
	// succeeded, if one did. It is noted before any caller goes on.
	best := &b.runs[max(slices.IndexFunc(b.runs, func(r scriptRun) bool { return r.command.Err() == nil }), 0)]
	err := best.command.Err()
	if err == nil {
		via.roundTrip.Store(int64(time.Since(began)))
		if best.mixesOwners {
			via.proxyCheck.Do(func() { via.tasks.start(via.checkForProxy) })
		}
	} else if isTimeout(err) && (!best.request.taken || !via.keepsDeadlines) {
		// A wrapper may have spent most of the time on connecting, and then lost the connection to the deadline.
		via.connector.wake()
	}
	if err == nil || !reported {
		via.noteOutcome(best.firstOwner, best.failure(err))
	}
	if b.state.Load() != recalled {
		for i := range b.runs {
			b.runs[i].finishCalls(via)
		}
	}
	clear(b.calls)
	b.calls = b.calls[:0]
}

// noteOutcome records how a batch went, given one of its keys.
func (b *batcher) noteOutcome(key string, err error) {
	if works := err == nil; b.working.Load() != works {
		b.working.Store(works)
	}
	if b.onOutcome != nil {
		b.onOutcome(key, err)
	}
}

// deliver has the server run the batch, and leaves each run's outcome in its command.
// It repeats only the runs that are known to have changed nothing.
func (b *batch) deliver(ctx context.Context, via *batcher) {
	via.executeOnLiveConnection(ctx, b.runs, "evalsha", script().sha)
	unknown := gather(b.runs, func(r *scriptRun) bool { return redis.HasErrorPrefix(r.command.Err(), "NOSCRIPT") })
	via.executeOnLiveConnection(ctx, unknown, "eval", script().source)
}

// executeOnLiveConnection is execute, but passes over stale connections: those that the
// server has closed, and those to a master that has become a replica. The client drops
// each as it is found, and all that it has may be stale.
func (b *batcher) executeOnLiveConnection(ctx context.Context, runs []scriptRun, verb, program string) {
	execute(ctx, b.client, runs, verb, program)
	if runs = gather(runs, b.metStaleConnection); len(runs) == 0 {
		return
	}
	open, _ := b.connections()
	for left := open + 1; left > 0 && len(runs) > 0; left-- {
		execute(ctx, b.client, runs, verb, program)
		runs = gather(runs, b.metStaleConnection)
	}
}

// metStaleConnection reports whether a failed run changed nothing, and may do better on
// another connection.
func (b *batcher) metStaleConnection(r *scriptRun) bool {
	err := r.command.Err()
	if redis.IsReadOnlyError(err) {
		// An address may lead to the new master by now, but a cluster node's does not.
		return b.shards == nil || b.shards.cluster == nil
	}
	return errors.Is(err, errClosedWhileIdle) || !r.request.taken && isHangUp(err)
}

// failure returns the run's error, and says so if it arose in opening a connection.
func (r *scriptRun) failure(err error) error {
	if err != nil && !r.request.taken && isHangUp(err) {
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	return err
}

// gather moves the failed runs that match to the front, and returns them.
func gather(runs []scriptRun, matches func(*scriptRun) bool) []scriptRun {
	n := 0
	for i := range runs {
		if runs[i].command.Err() != nil && matches(&runs[i]) {
			runs[i], runs[n] = runs[n], runs[i]
			n++
		}
	}
	return runs[:n]
}

// execute sends the runs in one round trip, and leaves each one's outcome in its
// command. The verb is "evalsha" with the script's hash, or "eval" with its source.
func execute(ctx context.Context, client redis.UniversalClient, runs []scriptRun, verb, program string) {
	if len(runs) == 0 {
		return
	}
	var verbArg, programArg any = verb, program
	for i := range runs {
		r := &runs[i]
		r.args[0], r.args[1], r.args[len(r.args)-1] = verbArg, programArg, &r.request
		r.command, r.request.taken = onceCommand{redis.NewStringCmd(ctx, r.args...)}, false
		r.command.SetFirstKeyPos(firstKey)
	}
	var err error
	if len(runs) == 1 {
		err = client.Process(ctx, runs[0].command)
	} else {
		pipe := client.Pipeline()
		for i := range runs {
			_ = pipe.Process(ctx, runs[i].command) // only queues it
		}
		_, err = pipe.Exec(ctx)
	}
	// A hook or a wrapper may fail a command without marking it.
	for i := 0; err != nil && i < len(runs); i++ {
		if command := runs[i].command; command.Err() == nil && command.Val() == "" {
			command.SetErr(err)
		}
	}
}
