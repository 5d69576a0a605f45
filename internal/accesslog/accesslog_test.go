package accesslog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ratelimit/ratelimit/internal/receiptline"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".log"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func entries(t *testing.T, log string, options Options) (all []Entry, summary Summary) {
	t.Helper()
	summary, err := Read(t.Context(), strings.NewReader(log), options, func(e *Entry) error {
		all = append(all, *e)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all, summary
}

func described(t *testing.T, log string, options Options) (lines []string) {
	t.Helper()
	all, summary := entries(t, log, options)
	if summary.Skipped > 0 {
		t.Errorf("skipped %+v", summary.Skips)
	}
	for _, e := range all {
		duration := "?"
		if e.HasDuration {
			duration = e.Duration.String()
		}
		text := fmt.Sprintf("%s %s +%s %s %s %s %d <%s>",
			e.Format, e.Start.UTC().Format("Jan 2 15:04:05.999999"), duration, e.Address, e.Method, e.Path, e.Status, e.Agent)
		if e.HungUp {
			text += " hung up"
		}
		lines = append(lines, text)
	}
	return lines
}

var samples = map[string][]string{
	"nginx": {
		"combined Mar 4 09:00:00 +? 203.0.113.7 GET /v1/search 200 <curl/8.5.0>",
		`combined Mar 4 09:00:01 +? 203.0.113.7 POST /v1/café 201 <say "hi">`,
		"combined Mar 4 08:59:59 +? 2001:db8:1:2::9 GET /v1/items/7 499 <-> hung up",
	},
	"apache": {
		`combined Mar 4 09:00:00 +? 203.0.113.8 GET /a"b 404 <agent "quoted" \>`,
		"combined Mar 4 09:00:02 +? 203.0.113.9 HEAD /x 304 <>",
	},
	"gin": {
		"gin Mar 4 09:00:00.5 +1.5s 203.0.113.7 GET /v1/search 200 <>",
		`gin Mar 4 09:00:02.99975 +250µs ::1 POST /v1/100%25 "sure" 500 <>`,
	},
	"caddy": {
		"caddy Mar 4 09:00:00.5 +250ms 203.0.113.7 GET /v1/search 200 <curl/8.5.0>",
		"caddy Mar 4 09:00:01 +1s 2001:db8::1 PUT /v1/items/7 502 <>",
	},
	"traefik": {"traefik Mar 4 09:00:00.000123 +1.5ms 203.0.113.7 GET /v1/search 429 <curl/8.5.0>"},
	"alb": {
		"alb Mar 4 09:00:00 +1.25s 203.0.113.7 GET /v1/search 200 <curl/8.5.0>",
		"alb Mar 4 09:00:02 +1s 2001:db8::1 POST / 460 <-> hung up",
	},
	"receipts": {"receipts Mar 4 09:00:00.123456 +612ms    0 <>"},
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func TestEachFormatIsReadHoweverItWasSaved(t *testing.T) {
	ways := map[string]func(string) string{
		"as written":      func(s string) string { return s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"no last ending":  strings.TrimSpace,
		"blank lines":     func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", " \n\t\n") },
		"byte order mark": func(s string) string { return "\ufeff" + s },
		"truncated":       func(s string) string { return "\x00\x00\x00" + s },
		"gzip, joined":    func(s string) string { return zipped(s[:20]) + zipped(s[20:]) },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	}
	for name, want := range samples {
		for way, save := range ways {
			if got := described(t, save(sample(t, name)), Options{}); !slices.Equal(got, want) {
				t.Errorf("%s, %s:\ngot  %q\nwant %q", name, way, got, want)
			}
		}
	}
}

func TestAZoneMovesOnlyGinsTimes(t *testing.T) {
	got := described(t, sample(t, "gin")+sample(t, "nginx"), Options{Zone: time.FixedZone("", 2*3600)})
	if !strings.HasPrefix(got[0], "gin Mar 4 07:00:00.5 ") || got[2] != samples["nginx"][0] {
		t.Errorf("got %q", got)
	}
}

func TestFieldsAreFound(t *testing.T) {
	for _, tt := range []struct {
		sample string
		line   int
		fields Fields
		want   string
	}{
		{"nginx", 1, Fields{Subject: "user", Tier: "plan", Address: "10", Duration: "rt"}, "ann||gold plus|198.51.100.2|00.75|250ms"},
		{"nginx", 0, Fields{Subject: "user", Account: "query:q", Tier: "99", Address: "10"}, "|a b||203.0.113.7|00|0s"},
		{"apache", 0, Fields{Subject: "3"}, "bob smith|||203.0.113.8|00|0s"},
		{"gin", 0, Fields{Subject: "query:q", Tier: "user"}, "a|b|||203.0.113.7|00.5|1.5s"},
		{"caddy", 0, Fields{Subject: "user_id", Tier: "request.headers.X-Plan", Duration: "size"}, "ann||gold|203.0.113.7|00.5|250ms"},
		{"traefik", 0, Fields{Subject: "ClientUsername", Account: "DownstreamStatus"}, "|429||203.0.113.7|00.000123|1.5ms"},
		{"alb", 0, Fields{Account: "19", Subject: "user"}, "|api.example.com||203.0.113.7|00|1.25s"},
	} {
		all, _ := entries(t, sample(t, tt.sample), Options{Fields: tt.fields})
		e := all[tt.line]
		if got := strings.Join([]string{e.Subject, e.Account, e.Tier, e.Address, e.Start.Format("05.999999"), e.Duration.String()}, "|"); got != tt.want {
			t.Errorf("%s with %+v: got %s, want %s", tt.sample, tt.fields, got, tt.want)
		}
	}
}

func TestABadLineIsSkippedWithItsReason(t *testing.T) {
	good, _, _ := strings.Cut(sample(t, "nginx"), "\n")
	caddy, _, _ := strings.Cut(sample(t, "caddy"), "\n")
	receipt := strings.TrimSpace(sample(t, "receipts"))
	for _, tt := range [][2]string{
		{"[GIN-debug] GET /x --> main.f (3 handlers)", "no known format"},
		{good + "\r" + good, "end lines with LF or CRLF"},
		{good[:len(good)-4], "cut short"},
		{strings.Replace(good, "04/Mar", "31/Feb", 1), "is not a time such as 31/Jan/2027:09:00:00 +0000"},
		{strings.Replace(good, "2027", "9999", 1), "the year 9999"},
		{strings.Replace(good, " 200 ", " OK ", 1), "is not a status"},
		{`203.0.113.7 - - [04/Mar/2027:10:00:00 +0100] "\x16\x03\x01 x" 400 0 "-" "-"`, "no method and path"},
		{`203.0.113.7 - - [04/Mar/2027:10:00:00 +0100] "" 400 0 "-" "-"`, "no method and path"},
		{`{"level":"info","ts":1804150800,"logger":"tls","msg":"cleaning"}`, "neither a receipt nor"},
		{sample(t, "traefik")[:200], "not whole JSON"},
		{"{", "one object on a line of its own"},
		{"[", "starts a JSON array"},
		{"[" + receipt + "]", "starts a JSON array"},
		{strings.Replace(strings.TrimSpace(sample(t, "traefik")), "429", `"n/a"`, 1), `"n/a" is not a status`},
		{strings.Replace(caddy, `"status":200`, `"status":2000`, 1), `"2000" is not a status`},
		{sample(t, "alb")[:200], "cut short"},
		{receipt[:100], "not a whole receipt"},
		{strings.Replace(receipt, `"version":1`, `"version":2`, 1), "use a later release"},
		{strings.Replace(receipt, `"cost":3`, `"cost":-3`, 1), "negative amount"},
		{strings.Replace(receipt, "612000000", "-5", 1), "its duration is -5ns"},
		{strings.Replace(receipt, "allowed", "maybe", 1), `its outcome is "maybe"`},
		{good + strings.Repeat(" ", MaxLine-len(good)), "longer than 256 KiB"},
		{strings.Repeat("x", 3*MaxLine), "longer than 256 KiB"},
	} {
		longest := good + strings.Repeat(" ", MaxLine-len(good)-1)
		all, summary := entries(t, longest+"\n\n"+tt[0]+"\n"+good, Options{})
		if len(all) != 2 || summary.Skipped != 1 || summary.Skips[0].Line != 3 || !strings.Contains(summary.Skips[0].Reason, tt[1]) {
			t.Errorf("%.80q: read %d, and %+v; want line 3 skipped for %q", tt[0], len(all), summary, tt[1])
		}
	}
}

func TestAReceiptThatLacksAFieldIsNotReadAsZero(t *testing.T) {
	plain := strings.TrimSpace(sample(t, "receipts"))
	// The second goes to the standard decoder.
	for _, receipt := range []string{plain, strings.Replace(plain, "ann", "josé", 1)} {
		for _, name := range []string{"start", "duration_ns", "tier", "outcome", "status", "estimated_cost", "cost"} {
			for _, in := range []string{"", `"` + name + `":null,`} {
				line := regexp.MustCompile(`"`+name+`":[^,]*,`).ReplaceAllString(receipt, in)
				if all, summary := entries(t, receipt+"\n"+line, Options{}); len(all) != 1 || summary.Skipped != 1 {
					t.Errorf("%s was read", line)
				}
			}
		}
	}
}

func TestManyLinesKeepTheirOrder(t *testing.T) {
	const lines = 40 * batchLines
	var log strings.Builder
	for i := range lines {
		fmt.Fprintf(&log, "%d - - [04/Mar/2027:10:00:00 +0100] \"GET / HTTP/1.1\" 200 1\njunk\n", i)
	}
	all, summary := entries(t, log.String(), Options{})
	if len(all) != lines || summary.Skipped != lines || len(summary.Skips) != MaxSkips || summary.Skips[MaxSkips-1].Line != 2*MaxSkips {
		t.Fatalf("read %d, and %+v", len(all), summary)
	}
	for i, e := range all {
		if e.Address != fmt.Sprint(i) {
			t.Fatalf("line %s came as number %d", e.Address, i)
		}
	}
}

func TestAnUnreadableLogIsAnError(t *testing.T) {
	read := func(log string) error {
		_, err := Read(t.Context(), strings.NewReader(log), Options{}, func(*Entry) error { return nil })
		return err
	}
	if err := read("time,address\n1,2\n"); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), FormatNames) {
		t.Errorf("got %v, want the formats listed", err)
	}
	if whole := zipped(sample(t, "nginx")); !errors.Is(read(whole[:len(whole)-10]), io.ErrUnexpectedEOF) {
		t.Error("a gzip file that was cut short passed")
	}
	if err := read(""); err != nil {
		t.Errorf("an empty log, as rotation leaves: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for name := range samples {
		for line := range strings.Lines(sample(f, name)) {
			f.Add(strings.TrimSpace(line), "user")
			f.Add(strings.TrimSpace(line), "11")
		}
	}
	f.Fuzz(func(t *testing.T, line, field string) {
		options := Options{Fields: Fields{Subject: field, Tier: "query:q", Duration: "rt"}}
		var e, again Entry
		p := parser{Options: options}
		if err := p.parse(line, &e); err != nil {
			if strings.ContainsAny(err.Error(), "\n\x1b") {
				t.Errorf("the reason %q has raw text", err)
			}
			return
		}
		if e.Format == "" || e.Duration < 0 || e.Start.UnixMicro() <= 0 || e.Receipt == nil && (e.Address == "" || e.Method == "") {
			t.Errorf("got %+v", e)
		}
		// Nothing of one line may reach the next.
		p = parser{Options: options}
		_ = p.parse(`203.0.113.7 - ann [04/Mar/2027:10:00:01 +0100] "POST /a?q=b HTTP/2.0" 201 0 "-" "-" rt=1`, &again)
		err := p.parse(line, &again)
		if again.Receipt, again.Start = e.Receipt, again.Start.In(e.Start.Location()); err != nil || fmt.Sprint(again) != fmt.Sprint(e) {
			t.Errorf("got %+v, and after another line %+v, %v", e, again, err)
		}
	})
}

func FuzzBothDecodersOfReceiptsAgree(f *testing.F) {
	f.Add(sample(f, "receipts"))
	f.Add(`{"version":1,"start":"2027-03-04T10:00:00+01:00","duration_ns":9,"waited_ns":2,"account":"w6k=","base64":true,"hung_up":true,` +
		`"violated":["a"],"estimated_meters":{"m":3},"meters":{"m":4},"quotas":null,"later":[{"cost":1}]}`)
	f.Add(`{"version":1,"cost":9223372036854775807,"estimated_cost":-9223372036854775808}`)
	f.Add(`{"version":1,"cost":9223372036854775808}`)
	f.Add(strings.Replace(sample(f, "receipts"), `"duration_ns":`, `"duRation_ns" :`, 1))
	f.Add(`{"version":1,"cost":1.5,"status":2e2}`)
	f.Fuzz(func(t *testing.T, line string) {
		got, err := decodeReceipt(line)
		want, wantErr := receiptline.Decode([]byte(line))
		if (err == nil) != (wantErr == nil) || fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}
