package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/gin-gonic/gin"
	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleMount() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "plans")
	check(err)
	defer os.RemoveAll(dir)
	db, err := gorm.Open(sqlite.Open(filepath.Join(dir, "plans.db")))
	check(err)
	plans, err := gormstore.Open(ctx, db)
	check(err)
	check(plans.Seed(ctx, &tiers.Catalog{DefaultTier: "free", Tiers: map[string]tiers.Tier{"free": {Unlimited: true}}}))
	limiter, err := ratelimit.New(ctx, ratelimit.Config{Tiers: plans})
	check(err)
	defer limiter.Close()

	r := gin.New()
	r.Use(limiter.Middleware())
	basic := gin.BasicAuth(gin.Accounts{"support": "a long password"})
	check(admin.Mount(r.Group("/admin"), admin.Config{
		Limiter: limiter,
		Store:   plans,
		Authorize: func(c *gin.Context) (string, bool) {
			basic(c) // which answers 401 itself
			return c.GetString(gin.AuthUserKey), !c.IsAborted()
		},
	}))

	request := httptest.NewRequest(http.MethodGet, "/admin/api/v1/default-tier", nil)
	request.SetBasicAuth("support", "a long password")
	answer := httptest.NewRecorder()
	r.ServeHTTP(answer, request)
	fmt.Println(answer.Code, answer.Body)
	// Output: 200 {"default_tier":"free"}
}
