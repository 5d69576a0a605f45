package redisstore

import (
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A call is a message on its way to Redis and back. It belongs to its caller,
// except that between a lane's claim and finish the lane reads the message and
// writes the outcome. The lane never sees the caller's Op.
type call struct {
	message
	deadline time.Time
	state    atomic.Int32
	done     chan struct{}

	// The outcome.
	reply      results
	serverTime int64
	err        error

	// The caller's own notes.
	timer   *time.Timer
	charges []*count.Charge
	// permits are those that the message takes or frees.
	permits []permit
	// lent is set if the caller stopped waiting, so that a lane may still have the call.
	lent bool
}

const (
	waiting int32 = iota
	claimed
	withdrawn
)

func newCall() *call { return &call{done: make(chan struct{}, 1)} }

// claim reports whether the caller still wants the call to be sent.
func (c *call) claim() bool { return c.state.CompareAndSwap(waiting, claimed) }

// mayHaveRun reports whether a call that failed might have reached Redis.
func (c *call) mayHaveRun() bool { return c.state.Load() == claimed }

func (c *call) finish(err error) {
	c.err = err
	c.done <- struct{}{}
}

// wait reports whether the call was finished by its deadline.
func (c *call) wait() bool {
	select {
	case <-c.done:
		return true
	default:
	}
	if c.timer == nil {
		c.timer = time.NewTimer(time.Until(c.deadline))
	} else {
		c.timer.Reset(time.Until(c.deadline))
	}
	select {
	case <-c.done:
		c.timer.Stop()
		return true
	case <-c.timer.C:
		c.state.CompareAndSwap(waiting, withdrawn)
		c.lent = true
		return false
	}
}
