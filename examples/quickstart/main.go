// Quickstart is a small API behind the limiter, with its tiers in SQLite and its
// counters in memory. It prints what to try.
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"net/http"
	"path/filepath"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
	"github.com/ratelimit/ratelimit/metrics"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

//go:embed catalog.yaml
var catalog []byte

func main() {
	address := flag.String("addr", "127.0.0.1:8080", "the `address` to listen on")
	file := flag.String("db", "quickstart.db", "the SQLite `file` that holds the tiers")
	statement := flag.String("sql", "", "run this `statement` on the database and exit")
	flag.Parse()
	if err := run(*address, *file, *statement); err != nil {
		log.Fatal(err)
	}
}

func run(address, file, statement string) error {
	ctx := context.Background()
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	db, err := demo.SQLite(file)
	if err != nil {
		return fmt.Errorf("opening %s (choose another file with -db): %w", file, err)
	}
	if statement != "" {
		result := db.Exec(statement)
		fmt.Println("rows changed:", result.RowsAffected)
		return result.Error
	}
	plans, err := demo.Plans(ctx, db, catalog)
	if err != nil {
		return err
	}

	secret, password := []byte(rand.Text()+rand.Text()), rand.Text()
	limiter, err := ratelimit.New(ctx, ratelimit.Config{
		Tiers: plans,
		JWT:   ratelimit.JWT{Secret: secret},
		OnRejected: func(c *gin.Context, d ratelimit.Decision) {
			c.JSON(http.StatusTooManyRequests, gin.H{
				"error": "too many requests", "tier": d.Tier, "limit": d.Limit.Name,
				"retry_in": d.RetryAfter.Round(time.Millisecond).String(),
			})
		},
	})
	if err != nil {
		return err
	}

	gin.SetMode(gin.ReleaseMode)
	r := gin.Default()
	r.Use(limiter.Middleware())
	addRoutes(r)
	if err := addOperations(r, limiter, plans, password); err != nil {
		return err
	}
	return demo.Serve(address, r, limiter, func(url string) {
		fmt.Printf(greeting, url, file, password,
			demo.Token(secret, jwt.MapClaims{"sub": "customer-1", "tier": "free"}),
			demo.Token(secret, jwt.MapClaims{"sub": "customer-2", "tier": "gold"}))
	})
}

func addRoutes(r *gin.Engine) {
	r.GET("/healthz", ratelimit.Disable(), reply("ok"))

	products := r.Group("/products", ratelimit.Policy("products"))
	products.GET("", reply("the products"))
	products.POST("", ratelimit.Policy("by-ip"), reply("created")) // replaces "products"
	products.GET("/public", ratelimit.Disable(), reply("never limited"))

	r.GET("/search", ratelimit.Policy("search"), reply("the results"))
	r.GET("/reports", ratelimit.RequireCaller(), ratelimit.Policy("reports"),
		func(*gin.Context) { time.Sleep(2 * time.Second) }, reply("a slow report"))
	r.GET("/usage", ratelimit.UsageHandler())
}

func reply(message string) gin.HandlerFunc {
	return func(c *gin.Context) {
		body := gin.H{"message": message}
		if usage, ok := ratelimit.Current(c); ok {
			body["caller"], body["tier"] = usage.Subject, usage.Tier
		}
		c.JSON(http.StatusOK, body)
	}
}

func addOperations(r *gin.Engine, limiter *ratelimit.Limiter, plans *gormstore.Store, password string) error {
	registry := prometheus.NewRegistry()
	if err := metrics.Register(registry, limiter); err != nil {
		return err
	}
	r.GET("/metrics", ratelimit.Disable(), gin.WrapH(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))

	return admin.Mount(r.Group("/admin", gin.BasicAuth(gin.Accounts{"admin": password})), admin.Config{
		Limiter: limiter,
		Store:   plans,
		Authorize: func(c *gin.Context) (name string, ok bool) {
			name = c.GetString(gin.AuthUserKey)
			return name, name != ""
		},
	})
}

const greeting = `Listening on %[1]s. Paste these into another terminal.

# Anonymous callers get 5 requests in 10 s, so the sixth is refused:
for i in 1 2 3 4 5 6; do curl -s -w ' %%{http_code}\n' %[1]s/products; done

# The public route is never limited:
curl -i %[1]s/products/public

# Free and gold customers have their own allowances; see the RateLimit headers:
curl -i -H 'Authorization: Bearer %[4]s' %[1]s/products
curl -i -H 'Authorization: Bearer %[5]s' %[1]s/products

# Change gold's limit while this runs. It is in force within 2 s. Any SQLite client will do, or:
go run ./examples/quickstart -db '%[2]s' -sql "UPDATE ratelimit_limits SET amount = 2000 WHERE tier = 'gold' AND policy = '' AND name = 'burst';"

# Use up the free customer's searches, and then find them in the console:
for i in $(seq 35); do curl -s -o /dev/null -w '%%{http_code} ' -H 'Authorization: Bearer %[4]s' %[1]s/search; done

# Console: %[1]s/admin/  user: admin  password: %[3]s
# Metrics: %[1]s/metrics

`
