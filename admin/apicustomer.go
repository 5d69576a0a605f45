package admin

import (
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/tiers"
)

type standingBody struct {
	customerBody
	Address      string              `json:"address,omitempty"`
	ClaimedTier  string              `json:"claimed_tier,omitempty"`
	LastSeen     time.Time           `json:"last_seen,omitzero"`
	Summary      string              `json:"summary"`
	Tier         string              `json:"tier"`
	TierReason   engine.TierReason   `json:"tier_reason"`
	TierOverride *originBody         `json:"tier_override,omitempty"`
	Limits       []limitStandingBody `json:"limits"`
}

// An originBody names the override that something came from.
type originBody struct {
	customerBody
	Expires time.Time `json:"expires,omitzero"`
	Note    string    `json:"note,omitempty"`
}

type limitStandingBody struct {
	Name           string      `json:"name"`
	Definition     limitBody   `json:"definition"`
	Source         string      `json:"source"`
	Override       *originBody `json:"override,omitempty"`
	Use            *useBody    `json:"use,omitempty"`
	Refusing       bool        `json:"refusing"`
	RecentRefusals int64       `json:"recent_refusals"`
}

type useBody struct {
	Counter   string    `json:"counter"`
	Used      int64     `json:"used"`
	Remaining int64     `json:"remaining"`
	ResetAt   time.Time `json:"reset_at,omitzero"`
}

var counterNames = map[count.OwnerKind]string{
	count.Subject: "subject", count.Account: "account", count.Address: "address", count.Everyone: "all",
}

func newOriginBody(o *tiers.Override) *originBody {
	if o == nil {
		return nil
	}
	return &originBody{newCustomerBody(o.Subject, o.Account), o.Expires, o.Note}
}

// resetAt is zero for an unused counter. Rounding keeps a period's end on the
// hour, though two clocks were read.
func (l *limitStanding) resetAt(now time.Time) time.Time {
	if l.Status.Reset == 0 {
		return time.Time{}
	}
	return now.Add(l.Status.Reset).Round(time.Second)
}

func (l *limitStanding) body(now time.Time) limitStandingBody {
	body := limitStandingBody{
		Name: l.Limit.Name, Definition: newLimitBody(l.Limit), Source: "tier", Override: newOriginBody(l.Override),
		Refusing: l.Refusing(), RecentRefusals: l.Refusals.Count,
	}
	if l.Override != nil {
		body.Source = "override"
	} else if l.Policy != "" {
		body.Source = "policy"
	}
	if l.Known {
		body.Use = &useBody{counterNames[l.Owner.Kind], l.Status.Used, l.Status.Remaining, l.resetAt(now)}
	}
	return body
}

func (s *server) getCustomer(r *request) error {
	st, err := s.standing(r)
	if err != nil {
		return err
	}
	v := st.verdict(r.now)
	r.gin.JSON(http.StatusOK, standingBody{
		customerBody: newCustomerBody(st.Caller.Subject, st.Caller.Account),
		Address:      st.Caller.Address, ClaimedTier: st.Caller.Claim, LastSeen: st.Seen,
		Summary: v.Headline + " " + v.Detail, Tier: st.Tier, TierReason: st.Reason, TierOverride: newOriginBody(st.TierSetBy),
		Limits: convert(st.Limits, func(l *limitStanding) limitStandingBody { return l.body(r.now) }),
	})
	return nil
}

func (s *server) resetUsage(r *request) error {
	customer, err := r.customer()
	if err != nil {
		return err
	}
	if err := s.store.ResetUsage(r.ctx, customer); err != nil {
		return err
	}
	s.written(r)
	return nil
}

func (s *server) postReset(r *request) error {
	err := s.resetUsage(r)
	if err == nil {
		r.gin.Status(http.StatusNoContent)
	}
	return err
}
