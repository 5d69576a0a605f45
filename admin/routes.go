package admin

import (
	"maps"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
)

const apiPrefix = "/api/v1"

type handler func(*request) error

type route struct {
	method, path string
	handle       handler
	// parameters are the query parameters that an API route takes.
	parameters []string
}

func (s *server) apiRoutes() []route {
	paging := []string{"size", "after"}
	customer := []string{"subject", "account"}
	routes := []route{
		{http.MethodGet, "/openapi.yaml", serveFile("openapi.yaml", "application/yaml"), nil},
		{http.MethodGet, "/default-tier", s.getItem(defaultTierKey), nil},
		{http.MethodPut, "/default-tier", s.putItem(defaultTierKey), nil},
		{http.MethodGet, "/tiers", s.listTiers, paging},
		{http.MethodGet, "/policies", s.listPolicies, paging},
		{http.MethodGet, "/overrides", s.listOverrides, slices.Concat(customer, paging)},
		{http.MethodGet, "/customer", s.getCustomer, []string{"subject", "account", "tier", "address"}},
		{http.MethodPost, "/customer/reset", s.postReset, customer},
		{http.MethodGet, "/usage", s.listUsage, slices.Concat(customer, []string{"limit", "from", "to"}, paging)},
		{http.MethodGet, "/usage/fullest", s.listFullest, []string{"shadow", "size"}},
		{http.MethodGet, "/refusals", s.listRefusals, []string{"shadow", "anonymous", "size"}},
		{http.MethodGet, "/history", s.listHistory, slices.Concat([]string{"kind", "name"}, customer, paging)},
		{http.MethodPost, "/history/:id/rollback", s.postRollback, []string{"whole"}},
	}
	for _, item := range []struct {
		path       string
		key        keyFinder
		parameters []string
	}{
		{"/tiers/:name", tierKey, nil},
		{"/policies/:name", policyKey, nil},
		{"/overrides/lasting", overrideKey(false), customer},
		{"/overrides/temporary", overrideKey(true), customer},
	} {
		routes = append(routes,
			route{http.MethodGet, item.path, s.getItem(item.key), item.parameters},
			route{http.MethodPut, item.path, s.putItem(item.key), item.parameters},
			route{http.MethodDelete, item.path, s.deleteItem(item.key), item.parameters})
	}
	return routes
}

// consoleRoutes are all one level deep, so that relative links work under any
// prefix, and behind a proxy that changes it.
func (s *server) consoleRoutes() []route {
	get := func(path string, h handler) route { return route{method: http.MethodGet, path: path, handle: h} }
	post := func(path string, h handler) route { return route{method: http.MethodPost, path: path, handle: h} }
	routes := []route{
		get("/", s.showHome),
		get("/console.css", serveFile("static/console.css", "text/css; charset=utf-8")),
		get("/icon.svg", serveFile("static/icon.svg", "image/svg+xml")),
		get("/find", s.showSearch),
		get("/customer", s.showCustomer),
		post("/customer", s.assumeToken),
		post("/grant", s.grant),
		post("/reset", s.reset),
		get("/plans", s.showPlans),
		post("/default-tier", s.setDefaultTier),
		get("/overrides", s.showOverrides),
		get("/quotas", s.showQuotas),
		get("/shadow", s.showShadow),
		get("/history", s.showHistory),
		post("/rollback", s.rollBack),
	}
	for _, kind := range editableKinds {
		routes = append(routes, get("/"+string(kind), s.showEditor(kind)), post("/"+string(kind), s.submitEditor(kind)))
	}
	return routes
}

// strictly refuses a misspelt parameter or an empty customer, which would otherwise widen a filter.
func (rt route) strictly() handler {
	return func(r *request) error {
		for _, name := range slices.Sorted(maps.Keys(r.query)) {
			switch {
			case len(rt.parameters) == 0:
				return badRequest("The query has %s, but this operation takes no parameters; remove it.", catalogtext.Quote(name))
			case !slices.Contains(rt.parameters, name):
				return badRequest("There is no parameter %s; use %s.", catalogtext.Quote(name), catalogtext.OneOf(rt.parameters))
			case len(r.query[name]) > 1:
				return badRequest("The parameter %s is given twice; keep one.", name)
			case (name == "subject" || name == "account") && r.query.Get(name) == "" && rt.path != "/customer": // there it describes a token
				return badRequest("The parameter %s is empty; give a name, or leave it out.", name)
			}
		}
		return rt.handle(r)
	}
}
