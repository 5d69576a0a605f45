// Package admin is a web console and a REST API for the people who run plans:
// they explain a customer's limits, edit tiers, policies and overrides, and
// roll changes back.
//
// Both are embedded, and the console uses no JavaScript. The API is described
// by the OpenAPI file that it serves at api/v1/openapi.yaml.
package admin

import (
	"errors"
	"html/template"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

// Config is what [Mount] needs. Every field is required.
type Config struct {
	// Limiter is asked for live use.
	Limiter *ratelimit.Limiter
	// Store is the limiter's Config.Tiers.
	Store *gormstore.Store
	// Authorize is called on every request. It reports whether the request may
	// go on, and names the person for the history. When it refuses it may write
	// its own answer, such as a challenge or a redirect; otherwise that is 403.
	Authorize func(*gin.Context) (name string, ok bool)
}

type server struct {
	engine    *engine.Engine
	store     *gormstore.Store
	authorize func(*gin.Context) (string, bool)
	origins   *http.CrossOriginProtection
	tally     *tally
	pages     map[string]*template.Template
}

// Mount adds the console at the group's root and the API under api/v1. The
// group may have any prefix, and need not be behind the limiter. If it is, no
// limit applies to these routes.
//
// From then on the limiter keeps a tally of recent callers and refusals, in a
// few megabytes of memory.
func Mount(group gin.IRouter, cfg Config) error {
	if err := cfg.validate(group); err != nil {
		return err
	}
	pages, err := parsePages()
	if err != nil {
		return err
	}
	s := &server{
		engine: engine.Of(cfg.Limiter), store: cfg.Store, authorize: cfg.Authorize,
		origins: http.NewCrossOriginProtection(), tally: newTally(), pages: pages,
	}
	s.engine.Observe(engine.Observer{Decided: s.tally.observe})

	// The limiter reads Disable from anywhere in the chain. Placed after a
	// handler that aborts it never runs, so it cannot complain on a router
	// that has no limiter.
	for _, r := range s.apiRoutes() {
		group.Handle(r.method, apiPrefix+r.path, s.guard(r.strictly(), writeProblem), ratelimit.Disable())
	}
	for _, r := range s.consoleRoutes() {
		group.Handle(r.method, r.path, s.guard(r.handle, s.showFailure), ratelimit.Disable())
	}
	return nil
}

func (cfg Config) validate(group gin.IRouter) error {
	var faults []error
	if group == nil {
		faults = append(faults, errors.New(`admin: the group is nil; pass one such as r.Group("/admin")`))
	}
	if cfg.Limiter == nil {
		faults = append(faults, errors.New("admin: Config.Limiter is nil; get one from ratelimit.New"))
	}
	if cfg.Store == nil {
		faults = append(faults, errors.New("admin: Config.Store is nil; set it to the store in the limiter's Config.Tiers"))
	}
	if cfg.Authorize == nil {
		faults = append(faults, errors.New("admin: Config.Authorize is nil, so anyone could change plans; "+
			"give a function that checks the request and names the person"))
	}
	return errors.Join(faults...)
}
