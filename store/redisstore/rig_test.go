package redisstore_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

// patient keeps a busy machine from failing tests that are not about deadlines.
var patient = redisstore.WithTimeout(10 * time.Second)

func ring(t *testing.T, servers ...*redisrig.Server) *redis.Ring {
	addrs := map[string]string{}
	for i, s := range servers {
		addrs[string(rune('a'+i))] = s.Addr
	}
	client := redis.NewRing(&redis.RingOptions{Addrs: addrs})
	t.Cleanup(func() { client.Close() })
	return client
}
