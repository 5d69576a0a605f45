package gormstore

import "github.com/ratelimit/ratelimit/internal/feed"

// CodeVersion is the number of migrations that the code knows.
const CodeVersion = codeVersion

// MakeSweepDue stands in for waiting, which synctest cannot do for a server.
func MakeSweepDue(w feed.Watcher) {
	inner := w.(*watcher)
	inner.swept = inner.swept.Add(-sweepEvery)
}
