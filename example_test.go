package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/tiers"
)

func ExampleTiered() {
	catalog, err := tiers.Parse([]byte(`
default_tier: free
tiers:
  free:
    limits: [{name: burst, algorithm: fixed_window, limit: 10, window: 1m}]
policies:
  search:
    limits: [{name: burst, algorithm: fixed_window, limit: 2, window: 1m}]`))
	if err != nil {
		log.Fatal(err)
	}

	r := gin.New()
	r.Use(ratelimit.Tiered(ratelimit.Config{Tiers: catalog}))
	r.GET("/search", ratelimit.Policy("search"), func(c *gin.Context) { c.String(http.StatusOK, "results") })

	for range 3 {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/search", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleSettle() {
	catalog, err := tiers.Parse([]byte(`
default_tier: free
tiers:
  free:
    limits: [{name: tokens, algorithm: quota, limit: 20000, period: month}]`))
	if err != nil {
		log.Fatal(err)
	}

	r := gin.New()
	r.Use(ratelimit.Tiered(ratelimit.Config{
		Tiers:    catalog,
		Identify: func(*gin.Context) ratelimit.Caller { return ratelimit.Caller{Subject: "customer-1"} },
	}))
	r.POST("/completions", ratelimit.Cost(4000), func(c *gin.Context) {
		ratelimit.Settle(c, 1250)
		usage, _ := ratelimit.Current(c)
		fmt.Println(usage.Subject, "has", usage.Limits[0].Remaining, "tokens left")
	})

	r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/completions", nil))
	// Output: customer-1 has 18750 tokens left
}

func ExampleLimiter_Begin() {
	ctx := context.Background()
	catalog, err := tiers.Parse([]byte(`
default_tier: free
tiers:
  free:
    limits: [{name: running, algorithm: concurrency, limit: 1}]`))
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := ratelimit.New(ctx, ratelimit.Config{Tiers: catalog})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	for range 2 {
		job, err := limiter.Begin(ctx, ratelimit.Request{Subject: "customer-1"}, 1)
		if err != nil {
			return
		}
		defer job.Done(http.StatusOK)
		fmt.Println(job.Decision.Allowed, job.Decision.Violated)
	}
	// Output:
	// true []
	// false [running]
}
