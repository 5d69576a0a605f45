// Fleet is one of several instances that share their counters in Redis, and
// their tiers and quota usage in PostgreSQL. run.sh beside it starts them all.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/gin-gonic/gin"
	"github.com/golang-jwt/jwt/v5"
	"github.com/redis/go-redis/v9"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/examples/internal/demo"
	"github.com/ratelimit/ratelimit/store/redisstore"
)

//go:embed catalog.yaml
var catalog []byte

func main() {
	address := flag.String("addr", "127.0.0.1:8081", "the `address` to listen on")
	redisAddress := flag.String("redis", "", "the `address` of Redis")
	flag.Parse()
	if err := run(*address, *redisAddress, os.Getenv("DATABASE_URL"), []byte(os.Getenv("JWT_SECRET"))); err != nil {
		log.Fatal(err)
	}
}

func run(address, redisAddress, databaseURL string, secret []byte) error {
	if redisAddress == "" || databaseURL == "" {
		return errors.New("set -redis, DATABASE_URL and JWT_SECRET, or start examples/fleet/run.sh")
	}
	ctx := context.Background()
	db, err := gorm.Open(postgres.Open(databaseURL))
	if err != nil {
		return err
	}
	plans, err := demo.Plans(ctx, db, catalog)
	if err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: redisAddress})
	defer client.Close()

	limiter, err := ratelimit.New(ctx, ratelimit.Config{
		Tiers:   plans,
		JWT:     ratelimit.JWT{Secret: secret},
		Counter: redisstore.New(client), // the only change from a single instance
	})
	if err != nil {
		return err
	}

	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.Use(gin.Recovery(), limiter.Middleware())
	r.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "served by %s", address) })
	r.GET("/usage", ratelimit.UsageHandler())
	return demo.Serve(address, r, limiter, func(url string) {
		fmt.Printf("Listening on %s. A customer's usage:\ncurl -H 'Authorization: Bearer %s' %s/usage\n\n",
			url, demo.Token(secret, jwt.MapClaims{"sub": "customer-1"}), url)
	})
}
