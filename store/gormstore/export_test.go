package gormstore

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
)

// CodeVersion is the number of migrations that the code knows.
const CodeVersion = codeVersion

// MakeRereadDue stands in for waiting, which synctest cannot do for a server.
func MakeRereadDue(w feed.Watcher) {
	inner := w.(*watcher)
	inner.rereadAt = inner.rereadAt.Add(-rereadEvery)
}

// Rereading reports whether a reread is under way, or about to start.
func Rereading(w feed.Watcher) bool {
	inner := w.(*watcher)
	return inner.reread != nil || inner.missedChanges
}

// TakeSmallestSteps makes each poll do the least of a reread that it can, as on
// a very slow link.
func TakeSmallestSteps(w feed.Watcher) {
	inner := w.(*watcher)
	inner.stepTime, inner.startStepTime = 0, 0
}

// TakeOneStep makes a poll do all of a reread, however long that takes.
func TakeOneStep(w feed.Watcher) {
	inner := w.(*watcher)
	inner.stepTime, inner.startStepTime = time.Hour, time.Hour
}

// PlansChecksum returns the checksum of tiers and policies as of the last poll.
func PlansChecksum(w feed.Watcher) [32]byte { return w.(*watcher).state.plans }

// RunningPeriodsHint returns the index hint with which the fullest quotas would be read now.
func RunningPeriodsHint(ctx context.Context, s *Store) (hint string, err error) {
	err = s.db.read(ctx, func(t *tx) (err error) {
		hint, err = s.runningPeriodsHint(t, time.Now().UnixMicro())
		return err
	})
	return hint, err
}

// The sizes at which a watcher does something else.
const (
	BlockSize  = blockSize
	MaxLookUps = maxLookUps
)
