package count

import (
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"
)

func micros(t *testing.T, instant string) int64 {
	t.Helper()
	if instant == "" {
		return 0
	}
	at, err := time.Parse(time.RFC3339, instant)
	if err != nil {
		t.Fatal(err)
	}
	return at.UnixMicro()
}

func calendar(t *testing.T, period, zone string) *Calendar {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	return NewCalendar(period, location)
}

func TestSpan(t *testing.T) {
	tests := []struct{ name, period, zone, anchor, start, end string }{
		{"a short day", "day", "Europe/Berlin", "", "2027-03-28T00:00:00+01:00", "2027-03-29T00:00:00+02:00"},
		{"a long day", "day", "Europe/Berlin", "", "2027-10-31T00:00:00+02:00", "2027-11-01T00:00:00+01:00"},
		{"midnight is skipped", "day", "America/Santiago", "", "2022-09-11T01:00:00-03:00", "2022-09-12T00:00:00-03:00"},
		{"midnight comes twice", "day", "America/Havana", "", "2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"},
		{"the next date is skipped", "day", "Pacific/Apia", "", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"a week across new year", "week", "UTC", "", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		{"a leap February", "month", "Asia/Tehran", "", "2028-02-01T00:00:00+03:30", "2028-03-01T00:00:00+03:30"},
		{"a year", "year", "Pacific/Kiritimati", "", "2027-01-01T00:00:00+14:00", "2028-01-01T00:00:00+14:00"},
		{"into a short month", "month", "Asia/Tokyo", "2027-01-31T09:00:00Z", "2027-01-31T09:00:00Z", "2027-02-28T09:00:00Z"},
		{"out of a short month", "month", "UTC", "2027-01-31T09:00:00Z", "2027-02-28T09:00:00Z", "2027-03-31T09:00:00Z"},
		{"into a leap day", "month", "UTC", "2027-01-31T09:00:00Z", "2028-01-31T09:00:00Z", "2028-02-29T09:00:00Z"},
		{"before the anchor", "month", "UTC", "2030-05-15T00:00:00Z", "2026-12-15T00:00:00Z", "2027-01-15T00:00:00Z"},
		{"a year from a leap day", "year", "UTC", "2024-02-29T00:00:00Z", "2027-02-28T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"a year before the anchor", "year", "UTC", "2030-06-01T00:00:00Z", "2026-06-01T00:00:00Z", "2027-06-01T00:00:00Z"},
		{"days ignore the anchor", "day", "UTC", "2027-01-31T09:00:00Z", "2027-02-01T00:00:00Z", "2027-02-02T00:00:00Z"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			want := Span{micros(t, tt.start), micros(t, tt.end)}
			for _, at := range []int64{want.Start, (want.Start + want.End) / 2, want.End - 1} {
				if got := calendar(t, tt.period, tt.zone).Span(at, micros(t, tt.anchor)); got != want {
					t.Errorf("at %v: from %v to %v", time.UnixMicro(at).UTC(), time.UnixMicro(got.Start).UTC(), time.UnixMicro(got.End).UTC())
				}
			}
		})
	}
}

func TestPeriodsFollowEachOtherWithoutGaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	first, last := micros(t, "2005-01-01T00:00:00Z"), micros(t, "2045-01-01T00:00:00Z")
	for _, zone := range []string{"UTC", "America/Sao_Paulo", "America/St_Johns", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia"} {
		for _, period := range []string{"day", "week", "month", "year"} {
			c := calendar(t, period, zone)
			for _, anchor := range []int64{0, first + random.Int64N(last-first)} {
				for s := c.Span(first, anchor); s.End < last; {
					next := c.Span(s.End, anchor)
					if next.Start != s.End || next.End <= next.Start || c.Span(s.End-1, anchor) != s {
						t.Fatalf("%s in %s, anchor %d: %v is followed by %v", period, zone, anchor, s, next)
					}
					s = next
				}
			}
		}
	}
}
