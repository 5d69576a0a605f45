package admin

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

type listed interface {
	tierEntry | policyEntry | overrideEntry | usageBody | refusalBody | changeBody
}

type listBody[T listed] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
	// Invalid says what is wrong with tiers or policies edited in plain SQL.
	Invalid string `json:"invalid,omitempty"`
}

type tierEntry struct {
	Name string   `json:"name"`
	Tier tierBody `json:"tier"`
}

type policyEntry struct {
	Name   string     `json:"name"`
	Policy policyBody `json:"policy"`
}

type overrideEntry struct {
	customerBody
	Temporary bool         `json:"temporary"`
	ETag      string       `json:"etag"`
	Override  overrideBody `json:"override"`
	Invalid   string       `json:"invalid,omitempty"`
}

// pageOfNames takes sorted names.
func pageOfNames(names []string, page gormstore.Page) (part []string, next string) {
	names = slices.DeleteFunc(names, func(name string) bool { return name <= page.After })
	if len(names) > page.Size {
		return names[:page.Size], names[page.Size-1]
	}
	return names, ""
}

func (s *server) listTiers(r *request) error {
	page, err := r.page()
	if err != nil {
		return err
	}
	plans, invalid, err := s.plans(r)
	if err != nil {
		return err
	}
	names, next := pageOfNames(validNames(plans.Tiers), page)
	entries := convert(names, func(name string) tierEntry { return tierEntry{name, newTierBody(plans.Tiers[name])} })
	r.gin.JSON(http.StatusOK, listBody[tierEntry]{entries, next, invalid})
	return nil
}

func (s *server) listPolicies(r *request) error {
	page, err := r.page()
	if err != nil {
		return err
	}
	plans, invalid, err := s.plans(r)
	if err != nil {
		return err
	}
	names, next := pageOfNames(validNames(plans.Policies), page)
	entries := convert(names, func(name string) policyEntry { return policyEntry{name, newPolicyBody(plans.Policies[name])} })
	r.gin.JSON(http.StatusOK, listBody[policyEntry]{entries, next, invalid})
	return nil
}

func (s *server) listOverrides(r *request) error {
	customer, customerErr := r.filter()
	page, pageErr := r.page()
	if err := errors.Join(customerErr, pageErr); err != nil {
		return err
	}
	items, next, err := s.store.Overrides(r.ctx, gormstore.OverrideQuery{Customer: customer, Page: page})
	if err != nil {
		return listError(err)
	}
	r.gin.JSON(http.StatusOK, listBody[overrideEntry]{Items: convert(items, newOverrideEntry), Next: next})
	return nil
}

func newOverrideEntry(item gormstore.Item) overrideEntry {
	entry := overrideEntry{
		customerBody: newCustomerBody(item.Key.Customer.Subject, item.Key.Customer.Account),
		Temporary:    item.Key.Temporary, ETag: `"` + item.Version + `"`, Override: newOverrideBody(item.Override),
	}
	if item.Invalid != nil {
		entry.Invalid = item.Invalid.Error()
	}
	return entry
}

type usageBody struct {
	customerBody
	Name   string         `json:"name"`
	Period limiter.Period `json:"period"`
	Start  time.Time      `json:"start"`
	End    time.Time      `json:"end"`
	Used   int64          `json:"used"`
	Limit  int64          `json:"limit"`
	Shadow bool           `json:"shadow"`
}

func newUsageBody(u gormstore.Usage) usageBody {
	return usageBody{newCustomerBody(u.Customer.Subject, u.Customer.Account), u.Limit, u.Period, u.Start, u.End, u.Used, u.Amount, u.Shadow}
}

func (s *server) listUsage(r *request) error {
	customer, customerErr := r.filter()
	page, pageErr := r.page()
	from, fromErr := parameter(r, "from", catalogtext.ParseTime)
	to, toErr := parameter(r, "to", catalogtext.ParseTime)
	if err := errors.Join(customerErr, pageErr, fromErr, toErr); err != nil {
		return err
	}
	periods, next, err := s.store.Usage(r.ctx, gormstore.UsageQuery{Customer: customer, Limit: r.query.Get("limit"), From: from, To: to, Page: page})
	if err != nil {
		return listError(err)
	}
	r.gin.JSON(http.StatusOK, listBody[usageBody]{Items: convert(periods, newUsageBody), Next: next})
	return nil
}

func (s *server) listFullest(r *request) error {
	page, pageErr := r.page()
	shadow, shadowErr := parameter(r, "shadow", catalogtext.ParseBool)
	if err := errors.Join(pageErr, shadowErr); err != nil {
		return err
	}
	fullest := s.store.FullestQuotas
	if shadow {
		fullest = s.store.SpentShadowQuotas
	}
	periods, err := fullest(r.ctx, page.Size)
	if err == nil {
		r.gin.JSON(http.StatusOK, listBody[usageBody]{Items: convert(periods, newUsageBody)})
	}
	return err
}

type refusalBody struct {
	customerBody
	Address string    `json:"address,omitempty"`
	Tier    string    `json:"tier"`
	Name    string    `json:"name"`
	Count   int64     `json:"count"`
	Since   time.Time `json:"since"`
	Last    time.Time `json:"last"`
}

func (s *server) listRefusals(r *request) error {
	page, pageErr := r.page()
	shadow, shadowErr := parameter(r, "shadow", catalogtext.ParseBool)
	anonymous, anonymousErr := parameter(r, "anonymous", catalogtext.ParseBool)
	if err := errors.Join(pageErr, shadowErr, anonymousErr); err != nil {
		return err
	}
	tables := s.tally.enforced
	if shadow {
		tables = s.tally.shadow
	}
	bodies := convert(firstOf(refusalsIn(tables.of(anonymous), r.now), page.Size), func(f refusal) refusalBody {
		return refusalBody{newCustomerBody(f.Caller.Subject, f.Caller.Account), f.Caller.Address, f.Tier, f.Limit, f.Count, f.Since, f.Last}
	})
	r.gin.JSON(http.StatusOK, listBody[refusalBody]{Items: bodies})
	return nil
}

type changeBody struct {
	ID    int64          `json:"id"`
	Time  time.Time      `json:"time"`
	Actor string         `json:"actor"`
	Kind  gormstore.Kind `json:"kind"`
	Name  string         `json:"name,omitempty"`
	customerBody
	Temporary bool   `json:"temporary,omitempty"`
	Before    string `json:"before"`
	After     string `json:"after"`
	Undoes    int64  `json:"undoes,omitempty"`
	Others    int    `json:"others,omitempty"`
}

func newChangeBody(c gormstore.Change) changeBody {
	customer := newCustomerBody(c.Key.Customer.Subject, c.Key.Customer.Account)
	return changeBody{c.ID, c.Time, c.Actor, c.Key.Kind, c.Key.Name, customer, c.Key.Temporary, c.Before, c.After, c.Undoes, c.Others}
}

var historyKinds = []gormstore.Kind{
	gormstore.KindTier, gormstore.KindPolicy, gormstore.KindOverride, gormstore.KindDefaultTier, gormstore.KindUsage,
}

func historyQuery(r *request) (gormstore.HistoryQuery, error) {
	customer, customerErr := r.filter()
	page, pageErr := r.page()
	q := gormstore.HistoryQuery{Kind: gormstore.Kind(r.query.Get("kind")), Name: r.query.Get("name"), Customer: customer, Page: page}
	if q.Kind != "" && !slices.Contains(historyKinds, q.Kind) {
		return q, badRequest("There is no kind %s; use %s.", catalogtext.Quote(string(q.Kind)), catalogtext.OneOf(historyKinds))
	}
	return q, errors.Join(customerErr, pageErr)
}

func (s *server) listHistory(r *request) error {
	q, err := historyQuery(r)
	if err != nil {
		return err
	}
	changes, next, err := s.store.History(r.ctx, q)
	if err != nil {
		return listError(err)
	}
	r.gin.JSON(http.StatusOK, listBody[changeBody]{Items: convert(changes, newChangeBody), Next: next})
	return nil
}

func (s *server) undo(r *request, id string) ([]gormstore.Change, error) {
	n, err := strconv.ParseInt(id, 10, 64)
	if err != nil {
		return nil, badRequest("%s is not a change's id; take one from the history.", catalogtext.Quote(id))
	}
	whole, err := parameter(r, "whole", catalogtext.ParseBool)
	if err != nil {
		return nil, err
	}
	var made []gormstore.Change
	if whole {
		made, err = s.store.RollbackWrite(r.ctx, n)
	} else {
		made, err = s.store.Rollback(r.ctx, n)
	}
	if err == nil {
		s.written(r)
	}
	return made, err
}

func (s *server) postRollback(r *request) error {
	made, err := s.undo(r, r.gin.Param("id"))
	if err == nil {
		r.gin.JSON(http.StatusOK, listBody[changeBody]{Items: convert(made, newChangeBody)})
	}
	return err
}
