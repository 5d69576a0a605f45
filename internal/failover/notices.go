package failover

import "github.com/ratelimit/ratelimit/internal/count"

// Notifier returns what tells of the permits that other instances free. It is nil
// when counting in memory.
func (c *Counter) Notifier() count.Notifier {
	notifier, _ := c.remote.(count.Notifier)
	return notifier
}
