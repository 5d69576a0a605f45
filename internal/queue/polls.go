package queue

import (
	"math"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// This file is about counters that other instances share. Each attempt is then a call
// to Redis, so a waiter makes one only when it has a reason to, or its poll is due.
// Only the front of a queue polls, and the more queues there are, the less often.

const (
	// permitPause is the least time between a waiter's polls for a permit, and from
	// an attempt to the one that a notice causes.
	permitPause = int64(20 * time.Millisecond / time.Microsecond)
	// urgentPollGap holds an instance to 2,500 polls a second, whatever waits.
	urgentPollGap = int64(time.Second/time.Microsecond) / 2500
	// Most polls are only a safety net. An instance makes 200 of those a second, or
	// enough for each queue to have one every safetyPause.
	safetyPollGap = int64(time.Second/time.Microsecond) / 200
	safetyPause   = int64(2 * time.Second / time.Microsecond)

	notPrompted = math.MaxInt64
)

// Share says that other instances use the same counters, and how notices name one.
// It must be called before anything waits.
func (qs *Queues) Share(noticeName func(*count.Charge) string) {
	qs.noticeName, qs.byNotice = noticeName, map[string]counterKey{}
}

// Shared reports whether Share was called.
func (qs *Queues) Shared() bool { return qs.noticeName != nil }

// SchedulePoll sets when a waiter that has joined its queues tries again if nothing
// prompts it. noticesArrive is about the permits that it needs.
func (qs *Queues) SchedulePoll(w *Waiter, a Attempt, now int64, noticesArrive bool) {
	e, _ := estimate(a)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	least, pause := recheck, qs.queueCount*urgentPollGap
	if e.needsPermit {
		least = permitPause
	}
	if noticesArrive || !e.needsPermit {
		pause = max(pause, min(qs.queueCount*safetyPollGap, safetyPause))
	}
	if pause > least {
		// Waiters who came together must not poll together. Multiples of the golden
		// ratio spread evenly, here from half the pause to one and a half times it.
		qs.polls++
		_, share := math.Modf(float64(qs.polls) * math.Phi)
		pause = pause/2 + int64(share*float64(pause))
	}
	w.pollAt = now + min(max(pause, least), e.soonest)
}

// NextStep returns when the next step of a waiter for shared counters is due.
func (qs *Queues) NextStep(w *Waiter, now int64) int64 {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return min(now+recheck, w.pollAt, w.promptAt, w.deadline)
}

// Freed takes a notice that a permit was freed, and has the first waiters for it try
// again. However many notices come, they cause a waiter one attempt every permitPause.
func (qs *Queues) Freed(name string) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if counter, known := qs.byNotice[name]; known {
		for _, q := range qs.byCounter[counter] {
			q.front().promptBy(q.front().triedAt + permitPause)
		}
	}
}

// Missed has the first waiters for every permit try again, one after another.
func (qs *Queues) Missed(now int64) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, counter := range qs.byNotice {
		for _, q := range qs.byCounter[counter] {
			q.front().promptBy(now)
			now += urgentPollGap
		}
	}
}
