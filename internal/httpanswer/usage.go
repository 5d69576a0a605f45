package httpanswer

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

type usageBody struct {
	Subject string       `json:"subject,omitempty"`
	Account string       `json:"account,omitempty"`
	Tier    string       `json:"tier"`
	Denied  bool         `json:"denied,omitempty"`
	Seats   int64        `json:"seats,omitempty"`
	Next    usageNext    `json:"next,omitzero"`
	Limits  []usageLimit `json:"limits"`
}

type usageNext struct {
	At    time.Time `json:"at"`
	Tier  string    `json:"tier,omitempty"`
	Seats int64     `json:"seats,omitempty"`
}

// usageParts is a [limiter.QuotaParts].
type usageParts struct {
	Allowance     int64 `json:"allowance"`
	CreditsLeft   int64 `json:"credits_left"`
	MaxOverage    int64 `json:"max_overage"`
	FromAllowance int64 `json:"from_allowance"`
	FromCredits   int64 `json:"from_credits"`
	Overage       int64 `json:"overage"`
	Excess        int64 `json:"excess"`
}

type usageLimit struct {
	Name         string     `json:"name"`
	Limit        int64      `json:"limit"`
	Used         int64      `json:"used"`
	Remaining    int64      `json:"remaining"`
	ResetSeconds int64      `json:"reset_seconds"`
	ResetAt      string     `json:"reset_at,omitempty"`
	Parts        usageParts `json:"parts,omitzero"`
}

// Usage answers with a caller's usage, as it stood at the given time, in JSON.
func Usage(w http.ResponseWriter, usage limiter.Usage, now time.Time) {
	body := usageBody{Subject: usage.Subject, Account: usage.Account, Tier: usage.Tier, Denied: usage.Denied, Limits: []usageLimit{}}
	body.Seats, body.Next = usage.Seats, usageNext{usage.NextAt.UTC(), usage.NextTier, usage.NextSeats}
	for _, s := range usage.Limits {
		l := usageLimit{Name: s.Name, Limit: s.Amount, Used: s.Used, Remaining: s.Remaining, ResetSeconds: count.Seconds(s.Reset.Microseconds())}
		if l.Parts = usageParts(s.Parts); s.Reset > 0 {
			// Rounding keeps a period's end on the hour, though two clocks were read.
			l.ResetAt = now.Add(s.Reset).Round(time.Second).UTC().Format(time.RFC3339)
		}
		body.Limits = append(body.Limits, l)
	}
	text, _ := json.Marshal(body) // strings and numbers cannot fail
	writeBody(w, http.StatusOK, "application/json; charset=utf-8", text)
}
