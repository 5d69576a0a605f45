package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/golang-jwt/jwt/v5"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	bareGin      = "bare Gin"
	usualStack   = "golang-jwt + ulule"
	cachingStack = "token cache + ulule"

	workPath = "/products"
)

// A stack is a Gin application behind one contestant's middleware.
type stack struct {
	router *gin.Engine
	// used is nil for bare Gin.
	used func(subject string) (int, error)
}

// respond answers 200 and does no more, so that the middleware is what is
// measured.
func respond(c *gin.Context) { c.Status(http.StatusOK) }

func newRouter(middleware ...gin.HandlerFunc) *gin.Engine {
	router := gin.New()
	router.Use(middleware...)
	router.GET(workPath, respond)
	return router
}

// newStack returns the named stack, once a small copy of it has proved to work.
func (rr *rowRun) newStack(name string, tokens *issuer) (stack, error) {
	if name == bareGin {
		return stack{router: newRouter()}, nil
	}
	build := func(amount int) (stack, error) {
		if name == ours {
			return rr.ourStack(rr.catalog(amount), tokens)
		}
		return peerStack(amount, tokens, name == cachingStack), nil
	}
	trial := deciderFactory{name, func(amount int) (decider, error) {
		s, err := build(amount)
		if err != nil {
			return decider{}, err
		}
		return decider{decide: s.decide}, s.checkIdentity(name, tokens)
	}}
	if err := trial.checkLimits(tokens.bearer("trial-a"), tokens.bearer("trial-b")); err != nil {
		return stack{}, err
	}
	return build(ampleLimit)
}

func (s stack) get(path, authorization string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	s.router.ServeHTTP(response, request)
	return response
}

func (s stack) decide(authorization string) error {
	response := s.get(workPath, authorization)
	if response.Header().Get("X-RateLimit-Remaining") == "" {
		return fmt.Errorf("an answer with status %d has no X-RateLimit-Remaining", response.Code)
	}
	return answer(response.Code == http.StatusOK, nil)
}

// checkIdentity shows that signatures are verified, and that handlers can ask who is calling.
func (s stack) checkIdentity(name string, tokens *issuer) error {
	genuine, other := tokens.bearer("trial-c"), tokens.bearer("trial-d")
	if who := s.get("/me", genuine).Body.String(); who != "trial-c "+tier {
		return fmt.Errorf("%s told a handler that the caller is %q", name, who)
	}
	if s.get(workPath, withSignatureOf(other, genuine)).Code == http.StatusOK {
		return fmt.Errorf("%s admitted a token with another's signature", name)
	}
	return nil
}

func (rr *rowRun) ourStack(catalog *tiers.Catalog, tokens *issuer) (stack, error) {
	l, err := rr.newLimiter(ratelimit.Config{Tiers: catalog, JWT: tokens.config()})
	if err != nil {
		return stack{}, err
	}
	router := newRouter(l.Middleware())
	router.GET("/me", func(c *gin.Context) {
		ratelimit.Settle(c, 3)
		if who, ok := ratelimit.Current(c); ok && who.Limits[0].Used == 3 {
			c.String(http.StatusOK, "%s %s", who.Subject, who.Tier)
		}
	})
	return stack{router, usedIn(l)}, nil
}

// peerStack builds golang-jwt in front of ulule, at its fastest: one parser, typed
// claims, one c.Set.
func peerStack(amount int, tokens *issuer, cached bool) stack {
	verify := verifier(tokens)
	if cached {
		verify = withCache(verify)
	}
	l := newUlule(ululememory.NewStore(), amount)
	router := newRouter(authenticate(verify), ululegin.NewMiddleware(l, bySubject))
	router.GET("/me", func(c *gin.Context) { c.String(http.StatusOK, "%s %s", claimsOf(c).Subject, claimsOf(c).Tier) })
	return stack{router, ululeDecider(l).used}
}

// verifier returns a function that gives a token's claims, or nil if it is not valid.
func verifier(tokens *issuer) func(token string) *claims {
	parser := jwt.NewParser(jwt.WithValidMethods([]string{tokens.method.Alg()}), jwt.WithExpirationRequired())
	return func(token string) *claims {
		who := new(claims)
		if _, err := parser.ParseWithClaims(token, who, tokens.keyfunc); err != nil {
			return nil
		}
		return who
	}
}

func authenticate(verify func(token string) *claims) gin.HandlerFunc {
	return func(c *gin.Context) {
		if who := verify(strings.TrimPrefix(c.GetHeader("Authorization"), "Bearer ")); who != nil {
			c.Set("claims", who)
		} else {
			c.AbortWithStatus(http.StatusUnauthorized)
		}
	}
}

func claimsOf(c *gin.Context) *claims { return c.MustGet("claims").(*claims) }

var bySubject = ululegin.WithKeyGetter(func(c *gin.Context) string { return claimsOf(c).Subject })

// withCache puts the cheapest cache that honours expiry in front of verify:
// unbounded, and keyed by the token itself.
func withCache(verify func(string) *claims) func(string) *claims {
	var known sync.Map
	return func(token string) *claims {
		if who, ok := known.Load(token); ok && time.Now().Before(who.(*claims).ExpiresAt.Time) {
			return who.(*claims)
		}
		who := verify(token)
		if who != nil {
			known.Store(strings.Clone(token), who)
		}
		return who
	}
}
