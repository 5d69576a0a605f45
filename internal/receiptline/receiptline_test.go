package receiptline

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
)

// stored is what testdata/v1.jsonl holds.
var stored = []limiter.Receipt{
	{
		Start: time.Date(2026, 12, 25, 9, 30, 0, 123456789, time.UTC), Duration: 2500*time.Millisecond + 1, Waited: time.Microsecond,
		Subject: "ann\n\"é\"", Account: "acme", Address: "2001:db8::/64", ClaimedTier: "free", Tier: "gold", Policy: "model-large",
		Outcome: limiter.Allowed, Status: 200, HungUp: true,
		EstimatedCost: 7, EstimatedMeters: map[string]int64{"input_tokens": 12, "output_tokens": 800},
		Cost: 1_000_000_000_001, Meters: map[string]int64{"input_tokens": 12, "output_tokens": 0},
		Settled: []limiter.Unit{limiter.UnitCost, "meter:output_tokens"}, Quotas: map[string]int64{"model-large.input": 12, "monthly": 1},
	},
	{
		Start: time.Date(2026, 12, 25, 9, 30, 1, 0, time.UTC), Subject: "\xff\x00", Account: "acme", ClaimedTier: "free", Tier: "free",
		Outcome: limiter.Refused, Violated: []string{"burst", "monthly"}, Status: 429, EstimatedCost: 1,
	},
	{
		Start: time.Date(2026, 12, 25, 9, 30, 2, 0, time.UTC), Duration: 4 * time.Microsecond,
		Address: "203.0.113.9", Tier: "anonymous", Policy: "export", Outcome: limiter.Denied, Status: 403,
	},
	{Start: time.Date(2026, 12, 25, 9, 30, 3, 0, time.UTC), Subject: "job", Tier: "free", Outcome: limiter.Allowed, Status: 200, Instant: true},
}

func TestVersion1OpensAndIsWhatIsWritten(t *testing.T) {
	file, err := os.ReadFile("testdata/v1.jsonl")
	lines := slices.Collect(bytes.Lines(bytes.ReplaceAll(file, []byte("\r"), nil)))
	if err != nil || len(lines) != len(stored) {
		t.Fatalf("got %d lines, %v", len(lines), err)
	}
	for i, want := range stored {
		if got, err := Decode(lines[i]); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
		}
		want.Start = want.Start.In(time.FixedZone("", 12600))
		if got, err := Encode(want); err != nil || !bytes.Equal(got, lines[i]) {
			t.Errorf("got  %s%v\nwant %s", got, err, lines[i])
		}
	}
}

func TestEveryFieldOfAReceiptIsTested(t *testing.T) {
	for field := range reflect.TypeFor[limiter.Receipt]().Fields() {
		if !slices.ContainsFunc(stored, func(r limiter.Receipt) bool { return !reflect.ValueOf(r).FieldByIndex(field.Index).IsZero() }) {
			t.Errorf("no fixture has %s; add it to the line, to docs/meters.md and to a new fixture", field.Name)
		}
	}
}

func TestAnyBytesOfACallerSurvive(t *testing.T) {
	for _, text := range []string{"\xff", "a\xc3", "\x00\r\n\u2028<>", "\ufffd", "YQ=="} {
		for _, want := range []limiter.Receipt{{Subject: text}, {Subject: "a", Account: text}, {Address: text}, {ClaimedTier: text}} {
			encoded, err := Encode(want)
			if err != nil || bytes.IndexByte(encoded, '\n') != len(encoded)-1 {
				t.Fatalf("got %q, %v", encoded, err)
			}
			if got, err := Decode(encoded); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %#v, %v, want %#v", got, err, want)
			}
		}
	}
}

func TestAnAddedFieldIsIgnored(t *testing.T) {
	if got, err := Decode([]byte(`{"version":1,"later":[1],"duration_ns":0,"tier":"","status":0,"estimated_cost":0,"cost":3}`)); err != nil || got.Cost != 3 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAWrongLineSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		``:                                         "not a whole receipt",
		`{"version":1,"cost":1`:                    "not a whole receipt",
		`{"version":1}{"version":1}`:               "not a whole receipt",
		`{"version":1,"cost":"many"}`:              `"cost" has the JSON string, in place of a whole number`,
		`{"version":1.0}`:                          `"version" has the JSON number 1.0, in place of a whole number`,
		`{"version":1,"hung_up":"yes"}`:            "in place of true or false",
		`{"version":1,"meters":[1]}`:               "in place of an object",
		`{"version":1,"start":"2027-01-31 09:00"}`: `"2027-01-31 09:00", is not a time such as 2027-01-31T09:00:00Z`,
		`null`:                        `lacks "version":1`,
		`{"cost":1}`:                  `lacks "version":1`,
		`{"version":2,"cost":"many"}`: "use a later release",
		`{"version":1,"duration_ns":0,"tier":"","status":0,"estimated_cost":0,"cost":0,"base64":true,"subject":"!"}`: `"!" is not`,
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
