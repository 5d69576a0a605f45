package catalogtext

import (
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func wantRefused[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func wantRead[T comparable](t *testing.T, parse func(string) (T, error), cases map[string]T) {
	t.Helper()
	for text, want := range cases {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	wantRead(t, ParseDuration, map[string]time.Duration{
		"10s": 10 * time.Second, " 10 S ": 10 * time.Second, "1 minute": time.Minute, "2 Mins": 2 * time.Minute,
		"1\u00a0hour": time.Hour, "1 hour 30 minutes": 90 * time.Minute, "1.5h": 90 * time.Minute, ".5s": 500 * time.Millisecond,
		"1d12h": 36 * time.Hour, "0.1d": 144 * time.Minute, "3650d": 3650 * day, "1_500ms": 1500 * time.Millisecond,
		"010s": 10 * time.Second, "5\u00b5s": 5 * time.Microsecond, "+1ns": 1, "0s": 0,
	})
	wantRefused(t, ParseDuration, map[string]string{
		"60": "write 60s for seconds", "0": "ambiguous", "1.5": "ambiguous", "1M": "minutes or months",
		"1 month": "quota", "2w": "7d", "-1s": "negative", "": "not a duration", "s": "not a duration",
		"1h30": "not a duration", "00:01:00": "not a duration", "1,5s": "not a duration", "1..5s": "not a duration",
		"0.5ns": "finer", "106752d": "too long", strings.Repeat("1s", 1000): "not a duration",
	})
}

func TestFormatDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", time.Minute: "1m", 90 * time.Second: "1m30s", 36 * time.Hour: "1d12h", 1500 * time.Millisecond: "1s500ms",
		-time.Hour: "-1h", math.MinInt64: "-106751d23h47m16s854ms775us808ns",
	} {
		if got := FormatDuration(d); got != want {
			t.Errorf("FormatDuration(%d) = %q, want %q", d, got, want)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for _, s := range []string{"10s", "1d12h", "1.5 minutes", "60", "1h0.000000001s", "9223372036854775807ns", "1_0ms"} {
		f.Add(s, int64(len(s))*1_234_567_891_234)
	}
	f.Fuzz(func(t *testing.T, s string, n int64) {
		want := time.Duration(n & math.MaxInt64)
		for _, text := range []string{FormatDuration(want), want.String()} {
			if got, err := ParseDuration(text); err != nil || got != want {
				t.Fatalf("ParseDuration(%q) = %d, %v; want %d", text, got, err, want)
			}
		}
		got, err := ParseDuration(s)
		if err != nil {
			return
		}
		// Package time reads each fraction through a float, so it can be 1ns short for each.
		slack := time.Duration(strings.Count(s, "."))
		if std, err := time.ParseDuration(s); got < 0 || err == nil && (got-std).Abs() > slack {
			t.Fatalf("ParseDuration(%q) = %d, and package time says %d", s, got, std)
		}
	})
}

func TestParseAmount(t *testing.T) {
	wantRead(t, ParseAmount, map[string]int64{
		"0": 0, " 100 ": 100, "+5": 5, "10_000": 10000, "10 000": 10000, "1\u202f000\u202f000": 1e6, "100.0": 100,
		"1e6": 1e6, "1.5E+03": 1500, "007": 7, "090": 90, "1000000000000": 1e12,
	})
	wantRefused(t, ParseAmount, map[string]string{
		"10,000": "write 10_000", "1.000": "ambiguous", "0100": "octal", "1.5": "not a whole", "1e-1": "not a whole",
		"": "not a whole", "10k": "not a whole", "0x10": "not a whole", "1/1": "not a whole", "NaN": "not a whole", "1 0": "not a whole",
		"1e999999999": "not a whole", "-1": "use 0 to 1,000,000,000,000", "1000000000001": "out of range",
		"18446744073709551617": "out of range",
	})
}

func TestParseTime(t *testing.T) {
	nine := time.Date(2027, 1, 8, 9, 0, 0, 0, time.UTC)
	wantRead(t, ParseTime, map[string]time.Time{
		"2027-01-08T09:00:00Z": nine, "2027-01-08t09:00:00z": nine, " 2027-01-08 09:00:00 ": nine, "2027-01-08T09:00": nine,
		"2027-1-8 9:00 UTC": nine, "2027-01-08T12:30:00+03:30": nine, "2027-01-08 04:00:00 -5": nine,
		"2027-01-08 10:00:00+01": nine, "2027-01-08 09:00:00 +0000 UTC": nine, "2027-01-08T14:30:00+0530": nine,
		"2027-01-08": nine.Add(-9 * time.Hour), "2027/01/08": nine.Add(-9 * time.Hour),
		"2027-01-08T09:00:00.123456789Z": nine.Add(123456 * time.Microsecond),
	})
	wantRefused(t, ParseTime, map[string]string{
		"01/02/2027": "year first", "1798171260": "year first", "friday": "year first", "2027-01-08-09": "year first",
		"2027-01-08 09:00 CST": "year first", "2027-02-29": "does not exist", "2027-31-01": "does not exist",
		"2027-01-08T25:00": "does not exist", "0001-01-01T00:00:00Z": "1970", "9999-12-31T23:00:00-05:00": "9999",
	})
}

func TestParseBool(t *testing.T) {
	wantRead(t, ParseBool, map[string]bool{"true": true, "Yes": true, "ON": true, "1": true, "False": false, "no": false, "off": false, "0": false})
	wantRefused(t, ParseBool, map[string]string{"": "true", "maybe": `"maybe"`})
}

func TestNames(t *testing.T) {
	if got := Name("\u200b Gold-2\u00a0\n"); got != "gold-2" {
		t.Errorf("Name = %q, want gold-2", got)
	}
	check := func(s string) (string, error) { return s, CheckName(s) }
	longest := strings.Repeat("a", 64)
	wantRead(t, check, map[string]string{"a_0-z": "a_0-z", longest: longest})
	wantRefused(t, check, map[string]string{"": "missing", "Gold": `write "gold"`, "a.b": "not a valid", "é": "not a valid", longest + "a": "up to 64"})
}

func TestQuoteCutsLongValuesBetweenCharacters(t *testing.T) {
	got := Quote(strings.Repeat("語", 1000))
	if utf8.RuneCountInString(got) > 40 || strings.Contains(got, `\x`) || !strings.HasSuffix(got, "...") {
		t.Errorf("Quote = %s", got)
	}
}
