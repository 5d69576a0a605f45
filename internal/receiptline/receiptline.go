// Package receiptline turns a receipt into one line of JSON, and back. The format
// is stored data, which docs/meters.md describes: fields may be added, and any
// other change needs a new version.
package receiptline

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit/limiter"
)

const version = 1

type line struct {
	Version    int           `json:"version"`
	Start      time.Time     `json:"start"`
	DurationNS time.Duration `json:"duration_ns"`
	WaitedNS   time.Duration `json:"waited_ns,omitempty"`

	Subject     string `json:"subject,omitempty"`
	Account     string `json:"account,omitempty"`
	Address     string `json:"address,omitempty"`
	ClaimedTier string `json:"claimed_tier,omitempty"`
	// Base64 is set if the four above are in base64, because one of them is not UTF-8.
	Base64 bool   `json:"base64,omitempty"`
	Tier   string `json:"tier"`
	Policy string `json:"policy,omitempty"`

	Outcome  limiter.Outcome `json:"outcome"`
	Violated []string        `json:"violated,omitempty"`
	Status   int             `json:"status"`
	HungUp   bool            `json:"hung_up,omitempty"`
	Instant  bool            `json:"instant,omitempty"`

	EstimatedCost   int64            `json:"estimated_cost"`
	EstimatedMeters map[string]int64 `json:"estimated_meters,omitempty"`
	Cost            int64            `json:"cost"`
	Meters          map[string]int64 `json:"meters,omitempty"`
	Settled         []limiter.Unit   `json:"settled,omitempty"`
	Quotas          map[string]int64 `json:"quotas,omitempty"`
}

// callerFields returns the fields that may hold any bytes. The rest are names that the limiter has checked.
func (l *line) callerFields() []*string {
	return []*string{&l.Subject, &l.Account, &l.Address, &l.ClaimedTier}
}

// These stand for a field that a line lacks. Pointers would cost a replay an allocation for each.
const (
	absent       = math.MinInt64
	absentStatus = math.MinInt
	absentText   = "\x00"
)

// missingField names a field whose zero value would pass for a real one, if the line lacks any.
func (l *line) missingField() string {
	switch {
	case l.DurationNS == absent:
		return "duration_ns"
	case l.Tier == absentText:
		return "tier"
	case l.Status == absentStatus:
		return "status"
	case l.EstimatedCost == absent:
		return "estimated_cost"
	case l.Cost == absent:
		return "cost"
	}
	return ""
}

// explain puts a decoder's error in the words of the format, without the names of Go's types.
func explain(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		want := map[reflect.Kind]string{
			reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.String: "a string",
			reflect.Bool: "true or false", reflect.Slice: "an array", reflect.Map: "an object",
		}[wrong.Type.Kind()]
		return fmt.Errorf("the receipt's %q has the JSON %.40s, in place of %s", wrong.Field, wrong.Value, want)
	}
	if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf(`the receipt's "start", %.40q, is not a time such as 2027-01-31T09:00:00Z`, wrong.Value)
	}
	return fmt.Errorf("the line is not a whole receipt: %w", err)
}

// Encode returns a receipt's line, which ends in its only newline. It fails
// only for a start that is outside the years 0 to 9999.
func Encode(r limiter.Receipt) ([]byte, error) {
	l := line{
		Version: version, Start: r.Start.UTC(), DurationNS: r.Duration, WaitedNS: r.Waited,
		Subject: r.Subject, Account: r.Account, Address: r.Address, ClaimedTier: r.ClaimedTier, Tier: r.Tier, Policy: r.Policy,
		Outcome: r.Outcome, Violated: r.Violated, Status: r.Status, HungUp: r.HungUp, Instant: r.Instant,
		EstimatedCost: r.EstimatedCost, EstimatedMeters: r.EstimatedMeters,
		Cost: r.Cost, Meters: r.Meters, Settled: r.Settled, Quotas: r.Quotas,
	}
	fields := l.callerFields()
	if l.Base64 = slices.ContainsFunc(fields, func(field *string) bool { return !utf8.ValidString(*field) }); l.Base64 {
		for _, field := range fields {
			*field = base64.StdEncoding.EncodeToString([]byte(*field))
		}
	}
	text, err := json.Marshal(&l)
	if err != nil {
		return nil, fmt.Errorf("encoding a receipt: %w", err)
	}
	return append(text, '\n'), nil
}

// Decode reads one line, with or without its newline. It ignores fields that it does not know.
func Decode(text []byte) (limiter.Receipt, error) { return DecodeWith(json.Unmarshal, text) }

// DecodeWith is Decode with another implementation of [json.Unmarshal].
func DecodeWith(unmarshal func([]byte, any) error, text []byte) (limiter.Receipt, error) {
	// A field that is missing or null keeps the value that it starts with.
	l := line{DurationNS: absent, Tier: absentText, Status: absentStatus, EstimatedCost: absent, Cost: absent}
	// A field of the wrong type leaves the others decoded, so a later version is still recognised.
	switch err := unmarshal(text, &l); {
	case l.Version > version:
		return limiter.Receipt{}, fmt.Errorf("the receipt is of version %d, and this release reads version %d; use a later release", l.Version, version)
	case err != nil:
		return limiter.Receipt{}, explain(err)
	case l.Version != version:
		return limiter.Receipt{}, fmt.Errorf(`the line is not a receipt: it lacks "version":%d`, version)
	}
	if name := l.missingField(); name != "" {
		return limiter.Receipt{}, fmt.Errorf("the receipt has no %q, which every line must have", name)
	}
	if l.Base64 {
		for _, field := range l.callerFields() {
			decoded, err := base64.StdEncoding.DecodeString(*field)
			if err != nil {
				return limiter.Receipt{}, fmt.Errorf("the receipt says that its caller is in base64, but %.40q is not: %w", *field, err)
			}
			*field = string(decoded)
		}
	}
	return limiter.Receipt{
		Start: l.Start, Duration: l.DurationNS, Waited: l.WaitedNS,
		Subject: l.Subject, Account: l.Account, Address: l.Address, ClaimedTier: l.ClaimedTier, Tier: l.Tier, Policy: l.Policy,
		Outcome: l.Outcome, Violated: l.Violated, Status: l.Status, HungUp: l.HungUp, Instant: l.Instant,
		EstimatedCost: l.EstimatedCost, EstimatedMeters: l.EstimatedMeters,
		Cost: l.Cost, Meters: l.Meters, Settled: l.Settled, Quotas: l.Quotas,
	}, nil
}
