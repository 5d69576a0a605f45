// Package verify lets this module's packages ask more of a caller.Verifier than
// applications can.
package verify

import "context"

// A Handle gives the verifier that embeds it no exported method.
type Handle struct {
	refusals func() map[string]int64
	sync     func(context.Context)
}

// NewHandle returns the Handle to embed, through which [Refusals] and [Sync] call the two functions.
func NewHandle(refusals func() map[string]int64, sync func(context.Context)) Handle {
	return Handle{refusals, sync}
}

func (h Handle) handle() Handle { return h }

// A Verifier is a *caller.Verifier.
type Verifier interface{ handle() Handle }

// Refusals returns how many tokens v has refused so far, by reason. It has every
// reason that docs/metrics.md lists.
func Refusals(v Verifier) map[string]int64 { return v.handle().refusals() }

// Sync fetches the key sets that are due now, and not in the background, for a
// process that is frozen between requests. It waits for the first 2 seconds of a
// fetch at most. One that fails is logged, and the known keys stay in force.
func Sync(ctx context.Context, v Verifier) { v.handle().sync(ctx) }
