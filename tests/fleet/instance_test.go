package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/dburl"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/store/redisstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// setupVariable makes the test binary run as an instance.
const setupVariable = "FLEETTEST_INSTANCE"

var secret = []byte("a test secret that is 32 bytes long")

// A setup is how an instance is configured.
type setup struct {
	Catalog string
	// Database is a URL. Without one the catalog is fixed.
	Database string
	// Redis is empty for memory counters. Several addresses are a cluster's,
	// or with Master those of sentinels.
	Redis          []string
	Master         string
	Timeout, Lease time.Duration
	Mode           ratelimit.FailureMode
}

// vitals is what an instance says of itself.
type vitals struct {
	engine.Stats
	Goroutines int
	HeapBytes  uint64
}

func TestMain(m *testing.M) {
	text := os.Getenv(setupVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var s setup
	err := json.Unmarshal([]byte(text), &s)
	if err == nil {
		err = serve(s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (s setup) config(ctx context.Context) (ratelimit.Config, error) {
	catalog, err := tiers.Parse([]byte(s.Catalog))
	if err != nil {
		return ratelimit.Config{}, err
	}
	cfg := ratelimit.Config{Tiers: catalog, JWT: ratelimit.JWT{Secret: secret, AccountClaim: "account"}, WhenCounterFails: s.Mode}
	if len(s.Redis) > 0 {
		var options []redisstore.Option
		if s.Timeout > 0 {
			options = append(options, redisstore.WithTimeout(s.Timeout))
		}
		if s.Lease > 0 {
			options = append(options, redisstore.WithLease(s.Lease))
		}
		cfg.Counter = redisstore.New(redis.NewUniversalClient(&redis.UniversalOptions{Addrs: s.Redis, MasterName: s.Master}), options...)
	}
	if s.Database == "" {
		return cfg, nil
	}
	db, err := dburl.Open(s.Database)
	if err != nil {
		return cfg, err
	}
	store, err := gormstore.Open(ctx, db)
	if err != nil {
		return cfg, err
	}
	cfg.Tiers = store
	return cfg, store.Seed(ctx, catalog)
}

// serve prints its address, and shuts down cleanly when its input ends.
func serve(s setup) error {
	ctx := context.Background()
	cfg, err := s.config(ctx)
	if err != nil {
		return err
	}
	l, err := ratelimit.New(ctx, cfg)
	if err != nil {
		return err
	}
	catalog, _ := tiers.Parse([]byte(s.Catalog))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: router(l, catalog)}
	go func() { _ = server.Serve(listener) }()
	fmt.Println(listener.Addr())

	_, _ = io.Copy(io.Discard, os.Stdin)
	l.Drain()
	// Streams outlast the grace period, as they do in a deploy.
	grace, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_ = server.Shutdown(grace)
	return l.Close()
}

// router has a route for the tier alone, and one named after each policy.
func router(l *ratelimit.Limiter, catalog *tiers.Catalog) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.Use(gin.Recovery(), l.Middleware())
	cost := ratelimit.CostFunc(func(c *gin.Context) int64 { return number(c, "cost", 1) })
	r.GET("/", cost, work)
	for name := range catalog.Policies {
		r.GET("/"+name, ratelimit.Policy(name), cost, work)
	}
	r.GET("/completions", ratelimit.MetersFunc(func(c *gin.Context) ratelimit.Meters { return meters(c, "estimate") }), work)
	r.GET("/usage", ratelimit.UsageHandler())
	r.GET("/open-gate", ratelimit.Disable(), func(*gin.Context) { close(gate) })
	r.GET("/forget", ratelimit.Disable(), func(c *gin.Context) {
		for _, subject := range c.QueryArray("subject") {
			engine.Of(l).Activity().Forget(tiers.Customer{Subject: subject})
		}
	})
	r.GET("/vitals", ratelimit.Disable(), func(c *gin.Context) {
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		c.JSON(http.StatusOK, vitals{engine.Of(l).Stats(), runtime.NumGoroutine(), memory.HeapAlloc})
	})
	r.GET("/heap", ratelimit.Disable(), func(c *gin.Context) {
		runtime.GC()
		_ = pprof.WriteHeapProfile(c.Writer) // it fails only if the client has left
	})
	return r
}

// gate holds up the requests that ask for it, until it is opened.
var gate = make(chan struct{})

// work is a handler that does what its query says.
func work(c *gin.Context) {
	c.Status(int(number(c, "status", http.StatusOK)))
	if c.Query("stream") != "" {
		c.Writer.Flush()
		<-c.Request.Context().Done()
	}
	if c.Query("gate") != "" {
		c.Writer.Flush()
		<-gate
	}
	time.Sleep(time.Duration(number(c, "ms", 0)) * time.Millisecond)
	if cost := number(c, "settle", -1); cost >= 0 {
		ratelimit.Settle(c, cost)
	}
	if used := meters(c, "used"); len(used) > 0 {
		ratelimit.SettleMeters(c, used)
	}
}

// meters reads amounts from a query such as estimate[input]=30&estimate[output]=80.
func meters(c *gin.Context, name string) ratelimit.Meters {
	amounts := ratelimit.Meters{}
	for meter, text := range c.QueryMap(name) {
		amounts[meter], _ = strconv.ParseInt(text, 10, 64)
	}
	return amounts
}

func number(c *gin.Context, name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(c.Query(name), 10, 64); err == nil {
		return n
	}
	return fallback
}
