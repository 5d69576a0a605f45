package fleet

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
)

// The first release sends no notices, and knows nothing of a waiter's mark among the permits.
func TestWaitersGetPermitsAcrossReleases(t *testing.T) {
	program := buildFirstRelease(t, "./internal/fleettest", "test", "-c", "-vet=off")
	server := redisrig.Start(t)
	s := setup{Catalog: everyAlgorithm, Redis: []string{server.Addr}, Timeout: longTimeout}
	old, current := startProgram(t, program, 1, s)[0], startFleet(t, 1, s)[0]
	for _, pair := range []struct{ holding, waiting *instance }{{old, current}, {current, old}} {
		_, stream := pair.holding.open(t.Context(), "/queued?stream=1", "a")
		answer := make(chan int)
		go func() { answer <- pair.waiting.get("/queued", "a") }()
		eventually(t, "the wait", func() bool { return pair.waiting.vitals().Waiting["queued.x"] == 1 })
		if pair.waiting == current {
			key := strings.Trim(server.Do("KEYS", "*:permits:*"), "[]")
			eventually(t, "the mark", func() bool { return server.Do("ZCOUNT", key, "-1", "-1") == "2" })
		}
		check(t, stream.Close())
		if status := <-answer; status != http.StatusOK {
			t.Errorf("the waiter got %d", status)
		}
	}

	// A waiter that has given up leaves its mark, which is no permit to the first release either.
	_, stream := old.open(t.Context(), "/queued?stream=1", "c")
	key := strings.Trim(server.Do("KEYS", "*{s:c}:permits:*"), "[]")
	server.Do("ZADD", key, "-1", "awaited", "-1", "awaited too")
	check(t, stream.Close())
	eventually(t, "the release", func() bool { return server.Do("ZRANGE", key, "0", "-1") == "[awaited awaited too]" })
	old.want(http.StatusOK, 1, "/queued", "c")
}
