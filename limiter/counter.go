package limiter

import "github.com/ratelimit/ratelimit/internal/count"

// A Counter holds what each caller has used. Packages memstore and redisstore
// provide one. The interface is sealed, so that it can grow.
type Counter interface {
	count.Sealed
}
