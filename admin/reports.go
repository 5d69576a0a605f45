package admin

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	// A list has previewRows on a page that it shares, and listRows on its own.
	previewRows = 6
	listRows    = 50
)

type homePage struct {
	frame
	Customers, Addresses        []refusal
	CustomerPages, AddressPages pager
	Fullest                     []gormstore.Usage
	Changes                     []changeView
}

func (s *server) showHome(r *request) error {
	page := &homePage{frame: frame{Title: "Overview", Section: "overview"}}
	here := r.here("./", "refusals", "addresses")
	page.Customers, page.CustomerPages = paginate(r, here, "refusals", refusalsIn(s.tally.enforced.customers, r.now), 2*previewRows)
	page.Addresses, page.AddressPages = paginate(r, here, "addresses", refusalsIn(s.tally.enforced.addresses, r.now), previewRows)

	// Who is being refused is known without the database, so that much is shown regardless.
	fullest, usageErr := s.store.FullestQuotas(r.ctx, previewRows)
	changes, _, historyErr := s.store.History(r.ctx, gormstore.HistoryQuery{Page: gormstore.Page{Size: previewRows}})
	if err := errors.Join(usageErr, historyErr); err != nil {
		page.Alert = explainError(r, err).detail
	}
	page.Fullest, page.Changes = fullest, changeViews(changes, here)
	return s.render(r, http.StatusOK, "home", page)
}

type quotasPage struct {
	frame
	Fullest []gormstore.Usage
}

func (s *server) showQuotas(r *request) error {
	fullest, err := s.store.FullestQuotas(r.ctx, 2*listRows)
	if err != nil {
		return err
	}
	return s.render(r, http.StatusOK, "quotas", &quotasPage{frame{Title: "Closest to their quota", Section: "quotas"}, fullest})
}

type shadowPage struct {
	frame
	// Planned is false if no tier or policy has a shadow limit.
	Planned              bool
	Totals               []refusal
	Customers, Addresses []refusal
	CustomerPages        pager
	Spent                []gormstore.Usage
}

func (s *server) showShadow(r *request) error {
	plans, _, err := s.plans(r)
	if err != nil {
		return err
	}
	page := &shadowPage{frame: frame{Title: "Shadow limits", Section: "shadow"}, Planned: hasShadow(plans)}
	if page.Spent, err = s.store.SpentShadowQuotas(r.ctx, listRows); err != nil {
		return err
	}
	mostFirst := func(in *table[refusalKey, streak]) []refusal {
		list := refusalsIn(in, r.now)
		slices.SortStableFunc(list, func(a, b refusal) int { return cmp.Compare(b.Count, a.Count) })
		return list
	}
	page.Totals = firstOf(mostFirst(s.tally.shadowTotals), listRows)
	page.Customers, page.CustomerPages = paginate(r, link{page: "shadow"}, "refusals", mostFirst(s.tally.shadow.customers), listRows)
	page.Addresses = firstOf(mostFirst(s.tally.shadow.addresses), previewRows)
	return s.render(r, http.StatusOK, "shadow", page)
}

func hasShadow(plans *tiers.Catalog) bool {
	var limits []limiter.Limit
	for t := range maps.Values(plans.Tiers) {
		limits = append(limits, t.Limits...)
	}
	for p := range maps.Values(plans.Policies) {
		limits = append(limits, p.Limits...)
		for t := range maps.Values(p.Tiers) {
			limits = append(limits, t.Limits...)
		}
	}
	return slices.ContainsFunc(limits, func(l limiter.Limit) bool { return l.Shadow })
}

type overridesPage struct {
	frame
	Overrides      []overrideView
	First, Further string
}

type overrideView struct {
	gormstore.Item
	Expired bool
	Edit    link
}

func newOverrideView(r *request, item gormstore.Item) overrideView {
	return overrideView{item, item.Key.Temporary && !item.Override.Expires.After(r.now), editLink(item.Key)}
}

func (s *server) showOverrides(r *request) error {
	after := r.query.Get("after")
	items, next, err := s.store.Overrides(r.ctx, gormstore.OverrideQuery{Page: gormstore.Page{Size: listRows, After: after}})
	if err != nil {
		return listError(err)
	}
	page := &overridesPage{frame: frame{Title: "Overrides", Section: "overrides"}}
	page.Overrides = convert(items, func(item gormstore.Item) overrideView { return newOverrideView(r, item) })
	page.First, page.Further = cursorLinks(link{page: "overrides"}, after, next)
	return s.render(r, http.StatusOK, "overrides", page)
}

// cursorLinks leaves out the links that would lead nowhere new.
func cursorLinks(start link, after, next string) (first, further string) {
	if after != "" {
		first = start.String()
	}
	if next != "" {
		further = start.with("after", next).String()
	}
	return first, further
}
