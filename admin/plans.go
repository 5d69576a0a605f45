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
	tiersPerPage    = 6
	policiesPerPage = 20
)

type plansPage struct {
	frame
	Tiers                  []tierColumn
	Rows                   []priceRow
	Policies               []policyGroup
	TierPages, PolicyPages pager
	Default                field
	DefaultVersion         string
}

type tierColumn struct {
	Key     gormstore.Key
	Rank    int
	Default bool
}

type policyGroup struct {
	Key  gormstore.Key
	Skip []string
	Rows []priceRow
}

// A priceRow is one limit across the tiers.
type priceRow struct {
	Name  string
	Cells []priceCell
}

type priceCell struct {
	// Limit is nil if the tier has none of that name.
	Limit     *limiter.Limit
	Unlimited bool
}

func byRank(plans *tiers.Catalog) []string {
	names := slices.Sorted(maps.Keys(plans.Tiers))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(plans.Tiers[a].Rank, plans.Tiers[b].Rank) })
	return names
}

// priceRows lines up each column's limits by name.
func priceRows(columns []tiers.PolicyTier) []priceRow {
	var rows []priceRow
	for i, column := range columns {
		for _, l := range column.Limits {
			at := slices.IndexFunc(rows, func(row priceRow) bool { return row.Name == l.Name })
			if at < 0 {
				cells := convert(columns, func(c tiers.PolicyTier) priceCell { return priceCell{Unlimited: c.Unlimited} })
				at, rows = len(rows), append(rows, priceRow{l.Name, cells})
			}
			rows[at].Cells[i].Limit = &l
		}
	}
	return rows
}

func (s *server) plansPage(r *request) (*plansPage, error) {
	// The version is read first: if it is stale, saving conflicts rather than overwrites.
	stored, err := s.current(r, gormstore.Key{Kind: gormstore.KindDefaultTier})
	if err != nil {
		return nil, err
	}
	plans, invalid, err := s.plans(r)
	if err != nil {
		return nil, err
	}
	all := byRank(plans)
	page := &plansPage{
		frame:          frame{Title: "Plans", Section: "plans", Alert: invalid},
		Default:        field{ID: "default", Name: "tier", Label: "Default tier", Value: stored.DefaultTier, Options: plainOptions(all...)},
		DefaultVersion: stored.Version,
	}
	here := r.here("plans", "tiers", "policies")
	var names, policies []string
	names, page.TierPages = paginate(r, here, "tiers", all, tiersPerPage)
	policies, page.PolicyPages = paginate(r, here, "policies", slices.Sorted(maps.Keys(plans.Policies)), policiesPerPage)

	page.Tiers = convert(names, func(name string) tierColumn {
		return tierColumn{gormstore.Key{Kind: gormstore.KindTier, Name: name}, plans.Tiers[name].Rank, name == plans.DefaultTier}
	})
	page.Rows = priceRows(convert(names, func(name string) tiers.PolicyTier {
		return tiers.PolicyTier{Unlimited: plans.Tiers[name].Unlimited, Limits: plans.Tiers[name].Limits}
	}))
	page.Policies = convert(policies, func(policy string) policyGroup {
		p := plans.Policies[policy]
		return policyGroup{gormstore.Key{Kind: gormstore.KindPolicy, Name: policy}, p.Skip, priceRows(convert(names, func(name string) tiers.PolicyTier {
			if own, ok := p.Tiers[name]; ok {
				return own
			}
			return tiers.PolicyTier{Limits: p.Limits}
		}))}
	})
	return page, nil
}

func (s *server) showPlans(r *request) error {
	page, err := s.plansPage(r)
	if err != nil {
		return err
	}
	return s.render(r, http.StatusOK, "plans", page)
}

func (s *server) setDefaultTier(r *request) error {
	form, err := r.form()
	if err != nil {
		return err
	}
	item := gormstore.Item{Key: gormstore.Key{Kind: gormstore.KindDefaultTier}, Version: form.Get("version"), DefaultTier: form.Get("tier")}
	_, putErr := s.store.Put(r.ctx, item)
	if putErr == nil {
		s.written(r)
		return redirect(r, link{page: "plans"}.after(outcomeSaved))
	}
	page, err := s.plansPage(r)
	if err != nil {
		return err
	}
	failed := explainError(r, putErr)
	page.Alert = failed.detail
	if errors.Is(putErr, gormstore.ErrConflict) {
		page.Alert = "Someone else made " + page.Default.Value + " the default tier while you had the page open. Save again to replace that."
	}
	page.Default.Value = item.DefaultTier
	return s.render(r, failed.status, "plans", page)
}
