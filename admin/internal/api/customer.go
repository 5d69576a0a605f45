package api

import (
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit/admin/internal/customer"
	"github.com/ratelimit/ratelimit/admin/internal/lists"
	"github.com/ratelimit/ratelimit/admin/internal/web"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

// A reportBody is the answer of GET /customer, which openapi.yaml calls Standing.
type reportBody struct {
	customerBody
	Address        string            `json:"address,omitempty"`
	ClaimedTier    string            `json:"claimed_tier,omitempty"`
	LastSeen       time.Time         `json:"last_seen,omitzero"`
	Guessed        bool              `json:"guessed,omitempty"`
	Scope          string            `json:"scope"`
	Summary        string            `json:"summary"`
	Tier           string            `json:"tier"`
	TierReason     engine.TierReason `json:"tier_reason"`
	TierOverride   *originBody       `json:"tier_override,omitempty"`
	Seats          int64             `json:"seats,omitempty"`
	Denied         bool              `json:"denied,omitempty"`
	DeniedPolicies []string          `json:"denied_policies,omitempty"`
	Limits         []limitReportBody `json:"limits"`
}

// An originBody names the override that something came from.
type originBody struct {
	customerBody
	Expires time.Time `json:"expires,omitzero"`
	Note    string    `json:"note,omitempty"`
}

type limitReportBody struct {
	Name           string      `json:"name"`
	Definition     limitBody   `json:"definition"`
	Source         string      `json:"source"`
	Override       *originBody `json:"override,omitempty"`
	Use            *useBody    `json:"use,omitempty"`
	Refusing       bool        `json:"refusing"`
	Waiting        bool        `json:"waiting,omitempty"`
	RecentRefusals int64       `json:"recent_refusals"`
}

type useBody struct {
	Counter   string    `json:"counter"`
	Used      int64     `json:"used"`
	Remaining int64     `json:"remaining"`
	ResetAt   time.Time `json:"reset_at,omitzero"`
	Parts     partsBody `json:"parts,omitzero"`
}

type partsBody struct {
	Allowance     int64 `json:"allowance"`
	CreditsLeft   int64 `json:"credits_left"`
	MaxOverage    int64 `json:"max_overage"`
	FromAllowance int64 `json:"from_allowance"`
	FromCredits   int64 `json:"from_credits"`
	Overage       int64 `json:"overage"`
	Excess        int64 `json:"excess"`
}

func newOriginBody(o *tiers.Override) *originBody {
	if o == nil {
		return nil
	}
	return &originBody{newCustomerBody(o.Subject, o.Account), o.Expires, o.Note}
}

func newLimitReportBody(l *customer.LimitReport, now time.Time) limitReportBody {
	body := limitReportBody{
		Name: l.Limit.Name, Definition: newLimitBody(l.Limit), Source: "tier", Override: newOriginBody(l.Override),
		Refusing: l.Refusing(), Waiting: l.Waiting(), RecentRefusals: l.Refusals.Count,
	}
	if l.Override != nil {
		body.Source = "override"
	} else if l.Policy != "" {
		body.Source = "policy"
	}
	if l.Known {
		body.Use = &useBody{feed.OwnerName(l.Owner.Kind), l.Status.Used, l.Status.Remaining, l.ResetAt(now), partsBody(l.Status.Parts)}
	}
	return body
}

func (s *server) getCustomer(r *web.Request) error {
	q, err := r.CallerQuery()
	if err != nil {
		return err
	}
	report, err := s.customers.Report(r.Ctx, q, r.Now)
	if err != nil {
		return err
	}
	summary := report.Summary(r.Now)
	r.Gin.JSON(http.StatusOK, reportBody{
		customerBody: newCustomerBody(report.Caller.Subject, report.Caller.Account),
		Address:      report.Caller.Address, ClaimedTier: report.Caller.ClaimedTier, LastSeen: report.LastSeen,
		Summary: summary.Headline + " " + summary.Detail, Tier: report.Tier, TierReason: report.Reason, TierOverride: newOriginBody(report.TierSetBy),
		Guessed: report.Guessed(), Scope: scopeOf(r, report.Traffic), Seats: report.Seats,
		Denied: report.Denied, DeniedPolicies: report.DeniedPolicies,
		Limits: lists.Map(report.Limits, func(l *customer.LimitReport) limitReportBody { return newLimitReportBody(l, r.Now) }),
	})
	return nil
}

func (s *server) postReset(r *web.Request) error {
	c, err := r.Customer()
	if err != nil {
		return err
	}
	err = s.store.ResetUsage(r.Ctx, c)
	if err == nil {
		r.Gin.Status(http.StatusNoContent)
	}
	return err
}
