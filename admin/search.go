package admin

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

type searchPage struct {
	frame
	Query string
	// Exact holds those of that very name, and Similar recent callers whose names contain it.
	Exact            []identity
	Similar          []visitor
	More             bool
	Subject, Account link
}

func (s *server) showSearch(r *request) error {
	typed := r.query.Get("q")
	q := catalogtext.Trim(typed)
	if q == "" {
		return redirect(r, link{page: "./"})
	}
	page := &searchPage{
		frame: frame{Title: "Find a customer", Section: "overview"}, Query: q,
		Subject: customerLink(tiers.Customer{Subject: q}), Account: customerLink(tiers.Customer{Account: q}),
	}
	lower := strings.ToLower(q)
	similar := s.tally.visitors(r.now, func(id identity) bool {
		return strings.Contains(strings.ToLower(id.Subject), lower) || strings.Contains(strings.ToLower(id.Account), lower)
	})
	for _, f := range refusalsIn(s.tally.enforced.addresses, r.now) {
		if strings.Contains(f.Caller.Address, lower) && !slices.ContainsFunc(similar, func(v visitor) bool { return f.Caller.covers(v.Caller) }) {
			similar = append(similar, visitor{f.Caller, f.Last})
		}
	}
	page.Similar, page.More = firstOf(similar, listRows), len(similar) > listRows

	// Spaces around a name are usually pasted by accident, but may be part of it.
	for _, name := range slices.Compact([]string{typed, q}) {
		for _, id := range []identity{{Subject: name}, {Account: name}, {Address: name}} {
			known := slices.ContainsFunc(similar, func(v visitor) bool { return id.covers(v.Caller) })
			if !known && !id.anonymous() {
				var err error
				if known, err = s.isStored(r, id.customers()[0]); err != nil {
					return err
				}
			}
			if known {
				page.Exact = append(page.Exact, id)
			}
		}
	}
	if len(page.Exact) == 1 {
		return redirect(r, callerLink(page.Exact[0]))
	}
	return s.render(r, http.StatusOK, "search", page)
}

func (s *server) isStored(r *request, c tiers.Customer) (bool, error) {
	one := gormstore.Page{Size: 1}
	overrides, _, overridesErr := s.store.Overrides(r.ctx, gormstore.OverrideQuery{Customer: c, Page: one})
	periods, _, usageErr := s.store.Usage(r.ctx, gormstore.UsageQuery{Customer: c, Page: one})
	return len(overrides)+len(periods) > 0, errors.Join(overridesErr, usageErr)
}
