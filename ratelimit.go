// Package ratelimit is subscription-aware rate limiting for Gin.
//
// [Tiered] reads the caller's tier from a JWT, finds that tier's limits in a
// catalog, and enforces them in memory or across a fleet on Redis. [Policy],
// [Disable], [RequireCaller] and [Cost] annotate groups and routes.
package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/caller"
	"github.com/ratelimit/ratelimit/ginmw"
	"github.com/ratelimit/ratelimit/internal/address"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/verify"
	"github.com/ratelimit/ratelimit/internal/wiring"
)

// startUpTimeout bounds Tiered's wait for the database and the key set.
const startUpTimeout = 2 * time.Minute

type (
	handle       = engine.Handle
	wiringHandle = wiring.Handle
)

// A Limiter enforces a catalog. It is safe for concurrent use.
type Limiter struct {
	handle
	wiringHandle
	core       *engine.Engine
	verifier   *caller.Verifier
	middleware gin.HandlerFunc
}

// Tiered returns the middleware of a limiter that lives as long as the process.
// It panics where [New] would return an error. Use New for a clean shutdown,
// which also saves the last second of quota usage.
func Tiered(cfg Config) gin.HandlerFunc {
	ctx, cancel := context.WithTimeout(context.Background(), startUpTimeout)
	defer cancel()
	l, err := New(ctx, cfg)
	if err != nil {
		panic(err)
	}
	return l.Middleware()
}

// New checks the configuration, loads the catalog and starts the background
// work, which [Limiter.Close] ends. The context bounds start-up only.
func New(ctx context.Context, cfg Config) (*Limiter, error) {
	log := cmp.Or(cfg.Logger, slog.Default())
	engineConfig := engine.Config{
		Tiers: cfg.Tiers, Counter: cfg.Counter, WhenCounterFails: engine.FailureMode(cfg.WhenCounterFails),
		Logger: log, OnDecision: cfg.OnDecision, OnQuota: cfg.OnQuota, OnQuotaRefused: cfg.OnQuotaRefused, OnFinished: cfg.OnFinished,
	}
	keys, keysErr := lowerCaseKeys(cfg.Keys)
	addresses, addressErr := address.New(address.Config{
		TrustedProxies: cfg.TrustedProxies, AddressHeader: cfg.AddressHeader, IPv6Prefix: cfg.IPv6Prefix,
	}, log)
	verifier, err := caller.NewVerifier(ctx, cfg.JWT, log)
	if faults := errors.Join(err, addressErr, keysErr); faults != nil {
		if err == nil {
			verifier.Close()
		}
		return nil, errors.Join(engineConfig.Validate(), faults)
	}

	l := &Limiter{verifier: verifier, wiringHandle: wiring.NewHandle(verifier, &addresses)}
	if l.core, err = engine.New(ctx, engineConfig); err != nil {
		verifier.Close()
		return nil, err
	}
	l.handle = engine.NewHandle(l.core)
	l.middleware, err = ginmw.New(wiring.Gin{
		Engine: l.core, Verifier: verifier, Addresses: addresses, Log: log,
		KnowsCallers: cfg.Identify != nil || cfg.JWT.Secret != nil || cfg.JWT.Keyfunc != nil || cfg.JWT.JWKSURL != "",
		Identify:     cfg.Identify, Exempt: cfg.Exempt, Keys: keys, OnRejected: cfg.OnRejected,
		OmitRateLimitHeaders: cfg.OmitRateLimitHeaders, OmitXRateLimitHeaders: cfg.OmitXRateLimitHeaders,
	})
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func lowerCaseKeys(keys map[string]func(*gin.Context) string) (map[string]func(*gin.Context) string, error) {
	lowered := make(map[string]func(*gin.Context) string, len(keys))
	var faults []error
	for name, key := range keys {
		if key == nil {
			faults = append(faults, fmt.Errorf("ratelimit: Config.Keys[%q] is nil; give it a function, or remove it", name))
		} else if lowered[strings.ToLower(name)] != nil {
			faults = append(faults, fmt.Errorf("ratelimit: Config.Keys has %q twice, since names ignore case; rename one", name))
		}
		lowered[strings.ToLower(name)] = key
	}
	return lowered, errors.Join(faults...)
}

// Middleware returns the handler to pass to Use, before any route is added. A
// request that meets it twice is charged once.
//
// A limiter with neither JWT nor Identify may stand before one that has either,
// to limit addresses ahead of authentication. It then charges 1 for each request,
// and leaves [Cost], [Settle] and [RequireCaller] to the later one.
func (l *Limiter) Middleware() gin.HandlerFunc { return l.middleware }

// Sync does at once what the limiter otherwise does in the background: it saves quota
// usage and activity, reads the catalog, corrects the counters and fetches a key set that
// is due. Call it where the process may be frozen between requests. It keeps trying to save
// usage until the context ends, and what it could not save is kept for the next time.
func (l *Limiter) Sync(ctx context.Context) error {
	defer verify.Sync(ctx, l.verifier) // last, so that a slow provider cannot cost usage
	return l.core.Sync(ctx)
}

// Drain answers 503 to every request that waits in a queue, and to each that
// would have to from now on. Call it before http.Server.Shutdown.
func (l *Limiter) Drain() { l.core.Drain() }

// Close drains, saves quota usage, which takes 5 seconds at most, and ends every
// goroutine. Call it after http.Server.Shutdown. It leaves the application's
// database and Redis clients open. An error means that some usage was not saved.
func (l *Limiter) Close() error {
	defer l.verifier.Close()
	return l.core.Close()
}
