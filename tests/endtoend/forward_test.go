package endtoend

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
)

// addForward adds /old, which costs 3 and forwards to a route of the given cost.
func (a *app) addForward(cost int64) {
	a.GET("/new", ratelimit.CostFunc(func(*gin.Context) int64 { return cost }), ok)
	a.GET("/old", ratelimit.Cost(3), a.forward("/new"))
}

func TestARefusedForwardIsToldWhetherItCanEverFit(t *testing.T) {
	for _, tc := range []struct {
		cost     int64
		detail   string
		mayRetry bool
	}{
		{10, "The limit burst has no room for this request.", true},
		{11, "This request costs 11 and the limit burst allows 10, so it can never fit.", false},
		{50, "This request costs 50 and the limit burst allows 10, so it can never fit.", false},
		{-1, "This request is too large for the limit burst, so it can never fit.", false},
	} {
		t.Run(fmt.Sprint(tc.cost), func(t *testing.T) {
			onEachCounter(t, func(t *testing.T, tl timeline) {
				a := newApp(t, oneTier("name: burst, algorithm: token_bucket, limit: 10, window: 24h"), tl.config())
				a.addForward(tc.cost)
				a.GET("/plain", ok)
				a.want([]int{200}, "/plain", as("a", ""))

				w := a.get("/old", as("a", ""))
				retry := w.Header().Get("Retry-After")
				if w.Code != 429 || (retry != "") != tc.mayRetry || !strings.Contains(w.Body.String(), tc.detail) {
					t.Errorf("got %d with Retry-After %q and %s, want %q", w.Code, retry, w.Body, tc.detail)
				}
				a.wantUsed(4, "a", "burst")
			})
		})
	}
}

func TestAForwardAboveTheLimitMayWaitInItsQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t, oneTier("name: burst, algorithm: token_bucket, limit: 10, window: 10s, queue: {size: 10, max_wait: 2s}"), ratelimit.Config{})
		a.addForward(11)
		a.GET("/plain", ratelimit.Cost(4), ok)
		a.want([]int{200}, "/plain", as("a", ""))
		if w := a.get("/old", as("a", "")); w.Code != 429 || w.Header().Get("Retry-After") == "" {
			t.Errorf("with too long a wait: got %d and %s, want 429 with Retry-After", w.Code, w.Body)
		}

		time.Sleep(10 * time.Second)
		start := time.Now()
		a.want([]int{200}, "/old", as("a", ""))
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("waited %s, want 1s", waited)
		}
	})
}
